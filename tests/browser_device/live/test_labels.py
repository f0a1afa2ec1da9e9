"""A browser's examples keep their labels through renames, restored backups and other runs."""

import pytest

from tests.label_stories import STORIES, new_token, start, swap, teach
from tests.rig import until


class Owner:
    def __init__(self, rig, phone):
        self.rig, self.phone = rig, phone

    def rate(self, text, label):
        self.phone.call("rate", text, label)

    def leave(self):
        self.phone.call("leave")

    def join(self):
        joining = ("join", new_token(self.rig), "", False)
        if question := self.phone.call(*joining):
            self.phone.call(*joining, question["digest"])
        self.hear()

    def hear(self):
        def has_heard():
            self.phone.call("noteConditions", {})  # it cuts short a wait for the coordinator to come back
            return tuple(self.phone.call("status")["labels"]) == self.rig.run().labels

        until(has_heard, 8)

    def labelled(self):
        return {each["text"]: each["label"] for each in self.phone.call("list", "", 100)["found"]}


@pytest.fixture
def owner(rig, phones):
    start(rig)
    phone = phones().join("ann")
    phone.page.evaluate("navigator.serviceWorker.ready.then(() => {})")  # before the coordinator is stopped
    return Owner(rig, phone)


@pytest.mark.parametrize("story", STORIES)
def test_examples_keep_their_labels_when(rig, owner, story):
    story(rig, owner)


def test_undo_follows_labels_that_have_swapped_their_names(rig, owner):
    teach(owner, "x")
    page = owner.phone.page
    owner.phone.predict("was x")
    page.locator("#choices").get_by_role("button", name="y").click()
    page.locator("#saved").wait_for()
    swap(rig.store, "x", "y")
    owner.hear()
    assert owner.labelled() == {"was x": "x"}
    page.locator("#undo").click()
    page.locator("#saved").wait_for(state="hidden")
    assert owner.labelled() == {"was x": "y"}
