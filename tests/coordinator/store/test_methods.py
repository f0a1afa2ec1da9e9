"""The store's methods, which must do the same on SQLite and on PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from edgewit.coordinator.store import Store
from edgewit.coordinator.store.devices import Presence
from edgewit.coordinator.store.scores import FinalScores
from edgewit.coordinator.store.tokens import StoredToken
from edgewit.federation.history import Round, Validation
from edgewit.federation.ledger import Invitation, Tally
from edgewit.federation.run import Phase
from edgewit.protocol.messages import CheckIn, Cost, Hardware, Receipt
from edgewit.protocol.tensors import pack
from tests.rig import metrics

pytestmark = pytest.mark.both_databases

NOW = 1_800_000_000.125
HERE = Presence(NOW, NOW, NOW + 10)


@pytest.fixture
def store(rig):
    return rig.create(keep_rounds=2).store


def enrol(store, *names):
    return [store.devices.enrol(name, "nonce", NOW).id for name in names]


def ask(store, *names):
    """The first round's phase, and each device's task in it."""
    devices, settings = enrol(store, *names), store.run().settings
    phase = Phase(
        kind="train", round=1, settings=settings, invited=3, wanted=3, started_at=NOW, deadline_at=NOW + 9
    )
    store.tasks.issue(Invitation(phase, names), NOW)
    return phase, [store.tasks.pending_for(device, 0)["train"] for device in devices]


def closed(number, validation=None):
    figures = {"invited": 3, "accepted": 2, "refused": 1, "late": 0, "examples": 20}
    return Round(number=number, head="", started_at=NOW, closed_at=NOW, validation=validation, **figures)


def test_a_transaction_is_all_or_nothing_and_leaves_no_gap_in_the_ids(store):
    enrol(store, "a")
    with pytest.raises(KeyError), store.transaction():
        with store.transaction():
            enrol(store, "b")
        assert store.roster.count_by_state(NOW) == {"enrolled": 2}
        raise KeyError
    assert store.roster.count_by_state(NOW) == {"enrolled": 1}
    assert enrol(store, "a", "c") == [1, 2] and store.devices.count() == 2


def test_writers_on_other_connections_take_turns(store):
    def count_up(durable):
        with Store(store.folder) as own:
            for _ in range(25):
                with own.transaction(durable=durable):
                    run = own.run()
                    own.save_run(run, resets=run.resets + 1)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count_up, [True, False] * 2))
    assert store.run().resets == 100


def test_a_snapshot_sees_one_moment_and_holds_up_no_writer(store):
    with Store(store.folder) as other:
        with store.snapshot():
            assert store.devices.count() == 0
            enrol(other, "a")
            assert store.devices.count() == 0
        assert store.devices.count() == 1


def test_devices_are_listed_by_code_point_and_one_that_left_frees_its_name(store):
    _, gone, _, _ = enrol(store, "é?", "b", "Z", "a'%s $1")
    store.devices.note_departure(gone)
    assert enrol(store, "b") == [5] and store.devices.count_staying(up_to=5) == 4
    assert store.devices.revoke("Z") == 3 and store.devices.revoke("z") is None
    assert [(each.name, each.state) for each in store.devices.statuses(NOW)] == [
        ("Z", "revoked"),
        ("a'%s $1", "enrolled"),
        ("b", "enrolled"),
        ("b (left, #2)", "left"),
        ("é?", "enrolled"),
    ]


def test_a_check_in_keeps_its_times_exactly_and_a_nul_fails_no_one(store):
    _, (task, _) = ask(store, "a", "b")
    hardware = Hardware("Linux", "x86_64", "Chip", 4, 8000, "pi")
    said = CheckIn("sitting_out", reason="low\0battery", hardware=hardware)
    store.devices.note_check_ins([(1, said, "", HERE), (2, CheckIn("ready"), "", HERE)])
    first = store.devices.status(1, NOW)
    assert (first.state, first.seen_at, first.reason[-7:]) == ("sitting_out", NOW, "battery")
    assert store.tasks.record(task).emulated == "pi"
    store.devices.note_training(2, NOW, 20)
    assert [store.devices.status(2, NOW + later).state for later in (19, 20)] == ["training", "away"]


def test_tasks_are_tallied_and_their_uploads_go_with_the_phase(store):
    phase, (good, bad, slow) = ask(store, "a", "b", "c")
    store.tasks.save_upload(
        good, Receipt("accepted"), 2**40, pack({"all": np.arange(256, dtype=np.uint8)}), NOW + 1
    )
    store.tasks.save_upload(bad, Receipt("refused", "NaN"), None, b"", NOW + 2)
    assert store.tasks.tally(phase) == Tally(accepted=1, refused=1, pending=1)
    [answer] = store.tasks.answers(phase)
    assert (answer.device, answer.examples, answer.tensors["all"].tobytes()) == (
        "a",
        2**40,
        bytes(range(256)),
    )
    assert [each.id for each in store.tasks.timings(1, NOW)] == [slow, bad, good]
    assert store.tasks.state(good, 2) is None and store.tasks.a_refusal(1) == "NaN"
    assert not store.tasks.decline(3, 0, "No.", NOW, good)
    store.tasks.end(phase)
    assert store.tasks.state(slow, 3).status == "late" and not store.tasks.answers(phase)


def test_a_cost_counts_once_and_rounds_are_summed_up(store):
    _, (first, second) = ask(store, "a", "b")
    times = {"encode_s": 0, "train_s": 1, "transfer_s": 0, "peak_rss_mb": 1}
    cost = Cost(cpu_s=0.25, bytes_up=2**33, bytes_down=7, **times)
    for task, device in ((first, 1), (first, 1), (second, 2)):
        assert store.tasks.save_cost(task, device, cost)
    checked = Validation.of([metrics()])
    for record in (closed(1), closed(2), closed(3), closed(2, checked)):
        store.save_round(record)
    last = store.costs.by_round()[-1]
    assert (last.updates, last.reports, last.bytes_up, last.cpu_s, last.measured_j) == (
        9,
        2,
        2**34,
        0.5,
        None,
    )
    assert [(each.round, each.validation) for each in store.costs.sampled(5)] == [(2, checked), (3, None)]
    assert store.last_validated(1, 3) == closed(2, checked) and store.rounds(3) == [closed(3)]


def test_heads_keep_their_order_and_old_ones_are_pruned(store):
    run = store.run()
    first = store.head(run.head)
    heads = [
        replace(first, round=number, parent=digit * 64)
        for number, digit in zip((1, 4, 4), "abc", strict=True)
    ]
    for head in (*heads, heads[1]):
        store.add_head(head, run.bundle)
    old, earlier, latest = (head.sha256 for head in heads)
    assert store.heads_of_round(4) == [latest, earlier] and store.heads_starting(old[:9]) == [old]
    assert store.heads_starting("%") == []
    store.prune(store.save_run(run, round=4, head=latest))
    assert [each.sha256 for each in store.head_summaries(earlier)] == [earlier, first.sha256]  # one a round
    assert [each.sha256 for each in store.head_summaries(latest)] == [latest, first.sha256]
    assert store.head_summaries(earlier)[0].size_bytes == len(heads[1].data)


def test_a_table_of_one_row_keeps_the_latest(store):
    for number in (1, 2):
        store.save_strategy_state("fedavgm", {"velocity": np.full(2, number, np.float32)})
        rows = dict.fromkeys(("macro_f1", "pooled", "personal", "shared"))
        store.scores.save(FinalScores(data="d", split="test", round=number, **rows))
    assert store.checkpoint(store.run(), "fedavgm").strategy_state["velocity"].tolist() == [2, 2]
    assert not store.checkpoint(store.run(), "fedadam").strategy_state and store.scores.find().round == 2


def test_tokens_and_events_come_in_the_order_that_they_were_made(store):
    made = [StoredToken(name, "enrol", "hash", 4e9, None, None, NOW) for name in "zay"]
    for token in made:
        store.tokens.add(token)
    store.tokens.extend("z", 5e9)
    assert store.tokens.find("a") == made[1] and store.tokens.delete("a") and not store.tokens.delete("a")
    assert [each.id for each in store.tokens.working(3.9e9)] == ["z", "y"]
    for kind in ("rest", "rollout", "wake"):
        store.events.add(kind, 0, "It happened.", NOW)
    assert [each.id for each in store.events.latest(2, skip=1)] == [2, 1]
    assert (store.events.count(), store.events.count(("rest", "wake")), store.events.count(())) == (3, 2, 0)
