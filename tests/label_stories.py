"""What can happen to a run's labels, and what each example must be called afterwards.

Both kinds of device live through these. An `owner` can `rate`, `leave` and `join`, waits with `hear` until
its device has the run's labels, and lists each text's label with `labelled`.
"""

from edgewit.coordinator import actions, tokens
from edgewit.coordinator.folder import back_up
from edgewit.coordinator.labels import add_labels, rename_label, retire_label
from edgewit.coordinator.store import Store

LABELS = ("x", "y")


def backup(rig, name):
    back_up(rig.folder, rig.root / name)
    return rig.root / name


def switch_to(rig, folder):
    """Stop the coordinator, and turn to another folder, which `rig.serve` serves at the same address."""
    rig.halt()
    rig.folder, rig.store = folder, rig.enter_context(Store(folder))


def new_token(rig):
    with rig.store.transaction():
        return tokens.issue(rig.store, "enrol")


def start(rig, labels=LABELS):
    """A paused run, so that nothing changes but its labels."""
    actions.pause(rig.start(labels).store)


def swap(store, one, other):
    for old, new in ((one, "spare"), (other, one), ("spare", other)):
        rename_label(store, old, new)


def teach(owner, *labels):
    """Rate one text for each label, which says what it was first rated as."""
    owner.hear()
    for label in labels:
        owner.rate(f"was {label}", label)


def a_restore_takes_a_label_away_and_it_comes_back_in_another_place(rig, owner):
    before = backup(rig, "before")
    add_labels(rig.store, ["B"])
    teach(owner, "x", "y", "B")
    switch_to(rig, before)
    rig.serve()
    for added in ([], ["A"], ["B"]):
        if added:
            add_labels(rig.store, added)
        owner.hear()
        assert owner.labelled() == {"was x": "x", "was y": "y", "was B": "B"}
    rename_label(rig.store, "B", "C")
    owner.hear()
    assert owner.labelled() == {"was x": "x", "was y": "y", "was B": "C"}


def the_device_is_off_through_a_restore_and_several_changes(rig, owner):
    before = backup(rig, "before")
    add_labels(rig.store, ["B"])
    rename_label(rig.store, "y", "undone")
    teach(owner, "x", "undone", "B")
    switch_to(rig, before)
    add_labels(rig.store, ["A", "B"])
    rename_label(rig.store, "B", "C")
    swap(rig.store, "x", "y")
    rig.serve()
    owner.hear()
    assert owner.labelled() == {"was x": "y", "was undone": "x", "was B": "C"}


def another_label_takes_the_name_of_one_that_is_gone(rig, owner):
    before = backup(rig, "before")
    add_labels(rig.store, ["B"])
    teach(owner, "y", "B")
    first = rig.folder
    switch_to(rig, before)
    rename_label(rig.store, "y", "B")
    rig.serve()
    owner.hear()
    assert owner.labelled() == {"was y": "B", "was B": "B (earlier)"}
    switch_to(rig, first)
    rig.serve()
    owner.hear()
    assert owner.labelled() == {"was y": "y", "was B": "B"}


def labels_are_renamed_while_the_device_has_left(rig, owner):
    teach(owner, "x", "y")
    owner.leave()
    rename_label(rig.store, "y", "z")
    rename_label(rig.store, "x", "y")
    owner.join()
    assert owner.labelled() == {"was x": "y", "was y": "z"}


def the_device_visits_another_run_with_the_same_ids(rig, owner):
    rename_label(rig.store, "x", "z")
    teach(owner, "z", "y")
    first = rig.folder
    owner.leave()
    rig.halt()
    rig.folder = rig.root / "second"
    start(rig, ("Y", "x"))
    owner.join()
    assert owner.labelled() == {"was z": "z", "was y": "Y"}
    owner.leave()
    switch_to(rig, first)
    swap(rig.store, "z", "y")
    rig.serve()
    owner.join()
    assert owner.labelled() == {"was z": "y", "was y": "z"}


def labels_are_merged_and_removed_and_a_backup_brings_them_back(rig, owner):
    add_labels(rig.store, ["a", "b", "c"])
    teach(owner, "x", "y", "a", "b", "c")
    before = backup(rig, "before")
    retire_label(rig.store, "b", "a")
    retire_label(rig.store, "a", "y")
    retire_label(rig.store, "x")
    rename_label(rig.store, "c", "x")
    owner.hear()
    expected = {"was x": "x (earlier)", "was y": "y", "was a": "y", "was b": "y", "was c": "x"}
    assert owner.labelled() == expected
    switch_to(rig, before)
    rig.serve()
    owner.hear()
    assert owner.labelled() == expected | {"was x": "x", "was c": "c"}


STORIES = (
    labels_are_merged_and_removed_and_a_backup_brings_them_back,
    a_restore_takes_a_label_away_and_it_comes_back_in_another_place,
    the_device_is_off_through_a_restore_and_several_changes,
    another_label_takes_the_name_of_one_that_is_gone,
    labels_are_renamed_while_the_device_has_left,
    the_device_visits_another_run_with_the_same_ids,
)
