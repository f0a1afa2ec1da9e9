"""`coordinator set`, and the run's history."""

import codecs
import sqlite3
import tomllib

import pytest

from edgewit.coordinator import actions
from edgewit.coordinator.config import with_values
from edgewit.coordinator.reconfigure import change_settings
from edgewit.protocol.errors import EdgewitError
from tests.coordinator.test_operator import command
from tests.rig import edgewit, edgewit_json, metrics

PRIVATE = {"dp_noise": 3, "dp_population": 1, "min_devices": 1, "evaluate_every": 0}


def history(rig):
    return [(event["kind"], event["round"], event["text"]) for event in command(rig, "history", "--json")]


def everything(rig):
    return rig.run(), (rig.folder / "config.toml").read_bytes(), history(rig)


@pytest.mark.by_hand
def test_a_served_run_takes_a_setting_from_its_next_round_and_keeps_it(rig):
    [device] = rig.start(rounds=3, min_devices=1, evaluate_every=0).puppets("one")
    device.task()
    told = edgewit_json("coordinator", "set", rig.folder, "local-epochs=3", "deadline_s=90")
    assert told["changed"] == "Set deadline_s to 90 (was 120), local_epochs to 3 (was 1)."
    assert device.task().settings.local_epochs == 1
    device.train()
    assert device.task().settings.local_epochs == 3
    rig.halt()
    assert rig.serve().run().settings.local_epochs == 3
    assert history(rig) == [("settings", 0, told["changed"])]


def test_a_setting_that_the_run_chose_becomes_the_operators(rig):
    rig.create(automatic="rounds learning_rate")
    assert b"learning_rate to 0.5 (was the run's choice)" in command(rig, "set", "learning_rate=.5")
    assert b"has those settings already" in command(rig, "set", "learning_rate=0.5")
    assert rig.serve().run().settings.automatic == "rounds"
    assert len(history(rig)) == 1


@pytest.mark.parametrize(
    ("assignments", "reason"),
    [
        (["seed=1", "round=3"], "Did you mean rounds"),
        (["seed=1", "quorum=2"], "It takes: 0 to 1"),
        (["seed"], "KEY=VALUE"),
        (["cohort_size=1"], "below min_devices"),
        (["strategy=nonesuch"], "nonesuch"),
        (["taste_rank=4"], "fixed at `init`"),
        (["dp_noise=1"], "dp_population"),
    ],
)
def test_a_refusal_names_the_cause_and_changes_nothing(rig, assignments, reason):
    before = everything(rig.create())
    with pytest.raises(EdgewitError, match=reason):
        command(rig, "set", *assignments)
    assert everything(rig) == before


@pytest.mark.by_hand
def test_nothing_may_void_a_privacy_guarantee(rig):
    [device] = rig.start(rounds=2, **PRIVATE).puppets("one")
    device.train()
    device.train()
    before = everything(rig)
    voiding = ["dp_noise=0", "dp_noise=1", "dp_population=9", "dp_delta=0.01", "cohort_size=1", "quorum=0.5"]
    for assignment in [*voiding, "keep_best=true", "clip_norm=0", "dp_epsilon=0.1"]:
        with pytest.raises(EdgewitError, match=r"(privacy|dp_epsilon).*Nothing was changed"):
            command(rig, "set", assignment)
    assert everything(rig) == before
    assert command(rig, "set", "dp_epsilon=20", "--json")["privacy"]["budget"] == 20


def test_edits_of_the_file_show_in_the_history_and_a_bad_one_is_named(rig):
    config = rig.create().folder / "config.toml"
    config.write_text(config.read_text().replace("# seed = 0", "seed = 7"))
    rig.serve().halt()
    rig.serve().halt()
    assert history(rig) == [("settings", 0, "An edit of config.toml set seed to 7 (was 0).")]
    config.write_text(config.read_text().replace("seed = 7", "seed = -1"))
    done = edgewit("coordinator", "set", rig.folder, "mu=1")
    assert done.returncode and "That comes from an edit of" in done.stderr
    command(rig, "set", "seed=8")
    assert rig.run().settings.seed == 8


def test_the_file_is_put_back_when_the_store_cannot_commit(rig):
    before = everything(rig.create())

    def no_commit(action, what, *_):
        return sqlite3.SQLITE_DENY if (action, what) == (sqlite3.SQLITE_TRANSACTION, "COMMIT") else 0

    rig.store.database._connection.set_authorizer(no_commit)
    with pytest.raises(sqlite3.DatabaseError):
        change_settings(rig.store, {"seed": 5})
    rig.store.database._connection.set_authorizer(None)
    assert everything(rig) == before


def test_rounds_is_the_whole_plan_again(rig):
    actions.add_rounds(rig.create(rounds=10).store, 40)
    assert command(rig, "set", "rounds=30", "--json")["last_round"] == 30
    actions.add_rounds(rig.store, 5)
    assert command(rig, "set", "rounds=30", "--json")["last_round"] == 30


@pytest.mark.parametrize(
    ("mark", "encoding", "ending"),
    [
        (b"", "utf-8", "\n"),
        (b"", "cp1252", "\r\n"),
        (codecs.BOM_UTF8, "utf-8", "\r\n"),
        (codecs.BOM_UTF16_LE, "utf-16-le", "\r\n"),
    ],
)
def test_the_file_keeps_its_comments_its_order_and_its_encoding(mark, encoding, ending):
    def file(*lines):
        return mark + ending.join(lines).encode(encoding)

    old = file("# Zoë's run", "seed = 1  # lucky", "# rounds = 5 was too few", "# rounds = 20", "mu=1e-2")
    new = file("# Zoë's run", "seed = 2  # lucky", "# rounds = 5 was too few", "rounds = 9", "mu=1e-2")
    added = file("", "hold_out = false", "").removeprefix(mark)
    assert with_values(old, {"seed": 2, "rounds": 9, "hold_out": False}) == new + added


def test_any_text_is_written_so_that_it_reads_back():
    values = {"strategy_options": 'path=C:\\new "x" # y', "dp_delta": 1e-9}
    assert tomllib.loads(with_values(b"", values).decode()) == values


@pytest.mark.by_hand
def test_the_history_has_rollbacks_and_stays_short_however_long_it_grows(rig):
    [device] = rig.start(rounds=1, min_devices=1).puppets("one")
    first = rig.run().head
    device.train()
    device.evaluate(metrics())
    command(rig, "rollback", 0)
    rollback = ("rollback", 1, f"Rolled back to the head from before training, {first[:12]}.")
    assert history(rig) == [rollback]
    with rig.store.transaction():
        for _ in range(3000):
            rig.store.events.add("rest", 1, "It rests.", 0)
    assert len(history(rig)) == 50
    assert [event["text"] for event in command(rig, "history", "--changes", "--json")] == [rollback[2]]
