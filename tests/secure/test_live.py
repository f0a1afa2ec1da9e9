"""Secure runs over HTTP, with real agents."""

import itertools
import json
import re
import threading
import time
from collections import Counter
from functools import partial

import numpy as np
import pytest
from playwright.sync_api import expect

from edgewit.coordinator.actions import add_rounds, roll_back
from edgewit.coordinator.fleet import Fleet
from edgewit.coordinator.labels import add_labels
from edgewit.coordinator.reconfigure import change_settings
from edgewit.coordinator.reports.status import all_devices, run_status
from edgewit.device_app import Device
from edgewit.device_app.label_means import unsurveyed
from edgewit.device_app.model import Model
from edgewit.device_app.store.facts import Keys
from edgewit.federation.ledger import Checkpoint
from edgewit.federation.secure import budget, masker, phases
from edgewit.federation.secure.forms import Form
from edgewit.models.encoder import Encoder
from edgewit.models.shard import Shard
from edgewit.protocol.errors import EdgewitError
from edgewit.protocol.tensors import pack, unpack
from edgewit.simulation.fleet import SimulatedFleet
from tests.coordinator.test_dashboard import go
from tests.coordinator.test_dashboard_truth import dashboard, main, reads
from tests.coordinator.test_operator import call, sheet
from tests.device_app.owner import opened
from tests.rig import Puppet, rated, until
from tests.test_privacy import ALLOWED_FIELDS, Recorder, leaves, requests_in

SECURE = {"secure_aggregation": True, "text_privacy": "off"}
IN_CHECK_INS = ALLOWED_FIELDS["POST /v1/check-in"] | {"report.declined"}


def team(rig, size=3, url=None):
    return [rig.device(f"d{n}", rated(0.5 + 0.4 * n, 100 * n, 100), url) for n in range(size)]


def simulated(rig, devices, settings, first):
    """The same fleet, from the features in its homes. Devices train one at a time, as agents do."""
    tables, shards = [], []
    for device in devices:
        shard = device._store.shards.whole(first)
        rows = sum(map(len, tables)) + np.arange(len(shard))
        tables.append(device._store.features.table(first.feature_id, shard.rows))
        shards.append(Shard(shard.device, rows, shard.labels, shard.validation))
    fleet = SimulatedFleet(np.concatenate(tables), shards, settings, cryptography=False)
    together = fleet.updates
    fleet.updates = lambda head, names, round: (each for n in names for each in together(head, [n], round))
    return list(fleet.run(Checkpoint(0, first)))


def test_a_team_of_three_sends_nothing_unmasked_and_ends_with_the_simulators_head(rig, tmp_path):
    rig.start(automatic=None, rounds=4, **SECURE)
    settings, first, recorder = rig.run().settings, rig.head(), Recorder(rig.port)
    devices = team(rig, url=f"http://127.0.0.1:{recorder.server_address[1]}")
    rig.train(*devices)
    recorder.shutdown()

    assert rig.run().served == simulated(rig, devices, settings, first)[-1].run.served != first.sha256
    sent = Counter()
    for line, _, body in (request for stream in recorder.streams for request in requests_in(stream)):
        if re.fullmatch(r"PUT /v1/answers/[0-9a-f]{32}", line):
            sent.update(list(unpack(body)))
        elif not line.startswith("GET"):
            assert leaves(json.loads(body)) <= (IN_CHECK_INS if "check-in" in line else ALLOWED_FIELDS[line])
    sums = 1 + 4 + 4
    for kind in ("sign", "unmask"):  # two members open a sum of three
        assert 2 * sums <= sent.pop(kind) <= 3 * sums
    assert sent == dict.fromkeys(("masked", "seal"), 3 * sums)
    assert {(d.accepted, d.examples, d.metrics) for d in all_devices(rig.store)} == {(4, None, None)}
    assert all(d.cost for d in all_devices(rig.store))
    assert not any(rig.store.value(f"SELECT count(*) FROM {table}") for table in ("uploads", "transcript"))

    row = sheet(call(rig, "rounds.csv").data)[-1]
    assert 0 < float(row["f1_mean"]) <= 100 and "f1_median" not in row
    with dashboard(rig) as page:
        reads(main(page), "secure", "Validation: mean over devices", without=["median"])
        for view in ("Rounds", "Costs", "Heads"):
            go(page, view)
            reads(main(page), "from masked sums", without=["median"])
    with opened(devices[0]) as page:
        page.get_by_role("link", name="What has left").click()
        expect(page.locator("#secure")).to_contain_text("no sum of fewer than 3 devices")
        expect(page.locator("#unmasked")).to_contain_text("can be read back")  # masks alone do not stop that
        expect(page.locator("#requests")).to_contain_text("Sent a masked input")


@pytest.mark.by_hand
@pytest.mark.parametrize("secure", [False, True])
def test_a_coordinator_can_tell_who_holds_a_text_only_in_a_plain_run(rig, monkeypatch, secure):
    names, labels, bodies, upload = "abcd", list("uvwxyz"), {}, Fleet.upload

    def keep_upload(fleet, device, task, examples, body):
        if unpack(body).keys() & {"weight", "masked"}:
            bodies.setdefault(fleet.store.devices.name(device), []).append(body)
        return upload(fleet, device, task, examples, body)

    monkeypatch.setattr(Fleet, "upload", keep_upload)
    fixed = {"hold_out": False, "evaluate_every": 0, "weight_decay": 0, "adaptation": "none"}
    rig.start(labels, rounds=6, min_devices=4, secure_aggregation=secure, **fixed)
    held = {name: [text for text, _ in rated(start=50 * n, count=5)] for n, name in enumerate(names)}
    rig.train(*(rig.device(name, zip(texts, labels, strict=False)) for name, texts in held.items()))

    width = rig.bundle.manifest.width
    if secure:  # the bias comes first
        inputs = [(name, unpack(body)["masked"][0].view("<i4")) for name in names for body in bodies[name]]
        seen = [(name, words[6 : 6 + 6 * width].reshape(width, 6).astype(float)) for name, words in inputs]
    else:
        seen = [(name, unpack(body)["weight"]) for name in names for body in bodies[name]]
    right = []
    for owner, texts in held.items():
        features = Encoder(rig.bundle).encode(texts).T
        for round in range(6):  # a delta's columns span the features of its texts
            deltas = [[delta for name, delta in seen if name == each][round] for each in names]
            left = [np.linalg.norm(features - d @ np.linalg.lstsq(d, features)[0], axis=0) for d in deltas]
            right += [names[guess] == owner for guess in np.argmin(left, axis=0)]
    assert np.mean(right) == (pytest.approx(0.25, abs=0.22) if secure else pytest.approx(1, abs=0.05))


@pytest.mark.parametrize("kind", ["train", "sign", "unmask", "evaluate"])
def test_the_coordinator_restarts_in_any_phase_and_loses_nothing(rig, monkeypatch, kind):
    reached, restarted = threading.Event(), threading.Event()
    take = masker.answers

    def held_up(task, cohort):
        if task.kind == kind:
            reached.set()
            restarted.wait(60)
        return take(task, cohort)

    monkeypatch.setattr(masker, "answers", held_up)
    agents = [rig.agent(device) for device in team(rig.start(rounds=1, **SECURE))]
    assert reached.wait(120)
    rig.halt()
    rig.serve()
    restarted.set()
    until(lambda: not any(agent.is_alive() for agent in agents), 120)
    [closed] = rig.store.rounds()
    assert (closed.accepted, closed.validation.devices, rig.run().aggregation_state.begun) == (3, 3, 2)


def test_agents_that_are_never_on_together_train_with_masks_and_then_renew_their_keys(rig):
    devices = team(rig.start(rounds=1, schedule="buffered", **SECURE))
    published = set()

    def is_idle(device):
        phase, tasks = rig.run().phase, "SELECT 1 FROM tasks JOIN devices ON devices.id = device"
        asked = rig.store.value(f"{tasks} WHERE name = ? AND status = 'pending'", device.status().name)
        return rig.run().done or (not (phase and asked) and device.status().state != "never run")

    for device in devices * 8:
        if rig.run().done:
            break
        stop, before = threading.Event(), time.time()
        agent = threading.Thread(target=device.run, kwargs={"stop": stop})
        agent.start()
        until(
            lambda before=before: rig.store.value(
                "SELECT 1 FROM devices WHERE keys > '' AND seen_at > ?", before
            )
        )
        time.sleep(0.3)
        until(partial(is_idle, device))
        stop.set()
        agent.join()
        published |= {row[0] for row in rig.store.rows("SELECT keys FROM devices")}
    [closed] = rig.store.rounds()
    assert (closed.accepted, closed.validation.devices, rig.run().aggregation_state.begun) == (3, 3, 2)
    rig.train(devices[0])
    keyring = devices[0]._store.fact(Keys).keyring
    assert keyring.public not in published
    rig.train(devices[0])
    assert devices[0]._store.fact(Keys).keyring.sealing == keyring.sealing[:1]
    devices[0].leave()
    assert not devices[0]._store.fact(Keys).keyring.sealing


@pytest.mark.by_hand
@pytest.mark.both_databases
def test_a_sum_waits_for_its_inputs_and_is_dropped_for_new_labels_and_the_status_says_why(rig):
    rig.start(**SECURE)
    puppets = [Puppet(rig, name) for name in "abc"]
    for puppet in puppets[:2]:
        puppet.check_in()
    assert "needs 3 ready devices (secure_aggregation), and has 2" in run_status(rig.store).why
    told = puppets[2].task().sum
    assert {puppet.keyring.public for puppet in puppets} == set(told.committee)
    for puppet in puppets:
        assert "It needs 3, and waits for them" in run_status(rig.store).why
        body = pack(masker.masked(np.zeros(told.shape[1], int), told, puppet.keyring))
        assert puppet.client.upload(puppet.task().id, None, body).status == "accepted"
    assert "has signatures from 0 of its committee of 3. It needs 2." in run_status(rig.store).why
    listed = b"".join(puppets[0].client.download(puppets[0].task().sum.inputs, 10_000))
    assert listed == phases.listed_in(rig.store.sums.transcript())

    add_labels(rig.store, ["rude"])
    assert "because the labels changed" in rig.store.events.latest(1, ("sum",))[0].text
    with pytest.raises(EdgewitError, match="secure_aggregation cannot change"):
        change_settings(rig.store, {"secure_aggregation": False})


@pytest.mark.by_hand
def test_no_unmasked_upload_is_taken(rig):
    first, *_ = rig.start(**SECURE).puppets("a", "b", "c")
    receipt = first.train()
    assert receipt.status == "refused" and "only masked answers" in receipt.reason
    assert not rig.store.value("SELECT count(*) FROM uploads")


@pytest.mark.by_hand
def test_a_run_may_become_secure_before_it_begins_and_its_devices_then_hold_it_to_that(rig):
    devices = team(rig.start(rounds=1))
    assert devices[0].status().secure is None
    change_settings(rig.store, SECURE)
    rig.train(*devices)
    assert rig.store.rounds()[0].validation.averaged and devices[0].status().secure.floor == 3


def test_a_device_counts_its_own_spend_and_stops_at_its_own_budget_while_the_others_go_on(rig):
    rig.start(rounds=4, dp_noise=4, evaluate_every=0, min_devices=4, min_updates=3, **SECURE)
    two_sums = budget.epsilon_of(2 * budget.rho_of(4), 1e-5)
    with Device.join(
        rig.url, rig.keys.token, home=rig.root / "d3", name="d3", epsilon=two_sums + 0.01, **rig.consent
    ):
        devices = team(rig, 4)  # joining again keeps what the owner asked for
    agents = [rig.agent(device) for device in devices]
    until(lambda: rig.run().round == 2 and "privacy budget" in devices[3].status().reason)
    change_settings(rig.store, {"min_devices": 3})
    until(lambda: not any(agent.is_alive() for agent in agents), 120)

    assert [closed.accepted for closed in rig.store.rounds()] == [4, 4, 3, 3]
    assert devices[3].status().secure.spent == pytest.approx(two_sums)
    assert devices[0].status().secure.spent == pytest.approx(run_status(rig.store).privacy.epsilon)
    assert Model(devices[3]._store).current().head.round == 4


def test_an_owners_floor_raises_the_least_of_a_sum_or_keeps_the_device_out(rig):
    rig.start(rounds=2, evaluate_every=0, **SECURE)
    for name, floor in (("d2", 4), ("d4", 9)):
        Device.join(
            rig.url, rig.keys.token, home=rig.root / name, name=name, floor=floor, **rig.consent
        ).close()
    devices = team(rig, 5)
    rig.train(*devices)
    assert [closed.accepted for closed in rig.store.rounds()] == [4, 4]
    assert devices[4].status().uploads == 0 and "fewer than 9 devices" in devices[4].status().reason


def test_a_device_whose_floor_is_above_the_cohort_is_passed_over(rig):
    rig.start(rounds=3, evaluate_every=0, cohort_size=3, dp_noise=4, **SECURE)
    Device.join(rig.url, rig.keys.token, home=rig.root / "d3", name="d3", floor=5, **rig.consent).close()
    devices = team(rig, 4)
    rig.train(*devices)
    assert [device.status().uploads for device in devices] == [3, 3, 3, 0]


def test_a_member_of_a_plain_run_that_asks_for_a_secure_one_keeps_its_enrolment(rig):
    rig.start()
    member = rig.device("member", rated(count=10))
    with pytest.raises(EdgewitError, match="only in secure runs"):
        Device.join(rig.url, rig.keys.token, home=rig.root / "member", secure=True, **rig.consent)
    assert member.leave().note.startswith("The coordinator has freed")


def test_a_join_that_the_owners_terms_refuse_leaves_no_enrolment_and_ends_none(rig):
    rig.start(**SECURE)
    member = rig.device("member", rated(count=10))
    alias = rig.url.replace("127.0.0.1", "localhost")
    for name, url in (("member", rig.url), ("stranger", rig.url), ("member", alias)):
        with pytest.raises(EdgewitError, match="adds no noise"):
            Device.join(url, rig.keys.token, home=rig.root / name, name=name, epsilon=2, **rig.consent)
    assert [device.name for device in all_devices(rig.store) if device.state != "left"] == ["member"]
    assert member.leave().note.startswith("The coordinator has freed")


def test_examples_that_go_into_a_sum_again_are_drawn_afresh(rig, monkeypatch):
    sums, decode = [], Form.decode
    monkeypatch.setattr(Form, "decode", lambda *given: sums.append(decode(*given)) or sums[-1])
    rig.start(rounds=1, evaluate_every=0, batch_size=128, **SECURE)
    devices, first = team(rig), rig.head()
    for _ in range(3):
        rig.train(*devices)
        roll_back(rig.store, "0")
        add_rounds(rig.store, 1)
    assert rig.head().sha256 == first.sha256
    for one, other in itertools.combinations([each["delta"] for each in sums], 2):
        assert 0.02 < np.linalg.norm(one - other) / np.linalg.norm(one) < 1.5

    store, settings = devices[0]._store, rig.run().settings
    whole, surveyed = unsurveyed(store, first, settings)
    store.save(surveyed)  # and the run has no label means, as after a rollout
    draws = [unsurveyed(store, first, settings)[0].rows.tolist() for _ in range(2)]
    assert whole.rows.tolist() != draws[0] != draws[1] and {*draws[0]} < {*whole.rows}
