"""A device's examples keep their labels through renames, restored backups and other runs."""

import threading

import pytest

from edgewit.device_app import Device
from tests.device_app.owner import labelled, page_of
from tests.label_stories import STORIES, new_token, start, swap, teach
from tests.rig import until


class Owner:
    def __init__(self, rig):
        self.rig, self.device = rig, rig.device()
        self.rate, self.leave = self.device.feedback, self.device.leave

    def join(self):
        Device.join(self.rig.url, new_token(self.rig), home=self.rig.root / "device").close()

    def hear(self):
        stop = threading.Event()
        agent = threading.Thread(target=self.device.run, kwargs={"stop": stop})
        agent.start()
        try:
            until(lambda: self.device.labels == self.rig.run().labels, 8)
        finally:
            stop.set()
            agent.join()

    def labelled(self):
        return dict(labelled(self.device))


@pytest.fixture
def owner(rig):
    start(rig)
    return Owner(rig)


@pytest.mark.parametrize("story", STORIES)
def test_examples_keep_their_labels_when(rig, owner, story):
    story(rig, owner)


def test_undo_on_the_owners_page_follows_labels_that_have_swapped_their_names(rig, owner):
    teach(owner, "x")
    with page_of(owner.device) as (_, api):
        api("/api/ratings", {"text": "was x", "label": "y"})
        swap(rig.store, "x", "y")
        owner.hear()
        rating = api("/api/state").json()["undoable"]
        assert rating == {"text": "was x", "label": "x"}
        assert api("/api/undo", rating).status == 200
    assert owner.labelled() == {"was x": "y"}
