"""A device holds a coordinator to the terms that it joined on, whatever that later says."""

import msgspec
import pytest

from edgewit.device_app import Device
from edgewit.federation.secure.forms import form_for
from edgewit.federation.secure.keyring import Keyring
from edgewit.federation.secure.seals import terms_of
from edgewit.protocol.errors import EdgewitError
from edgewit.protocol.messages import Task
from edgewit.protocol.tensors import unpack
from tests.faults.mock_coordinator import Coordinator
from tests.faults.mock_server import answering
from tests.rig import edgewit, edgewit_json, rated, until

SECURE = {"secure": {"run": "2" * 32}}
NOISY = {"secure": {"run": "2" * 32, "epsilon": 4}}
SUM = {"number": 1, "purpose": "train", "cohort": 5, "least": 3}


@pytest.fixture
def mock(rig):
    coordinator = Coordinator(rig.bundle)
    coordinator.url = rig.enter_context(answering(coordinator))
    return coordinator


def join(rig, mock, terms, **asked):
    mock.reply = mock.honest | terms
    return rig.enter_context(Device.join(mock.url, "ew_mock", home=rig.root / "home", **asked))


def with_sum(mock, least=3, **fields):
    """A task of a sum that is in order."""
    task = msgspec.convert(
        mock.with_task(kind="train", sum=SUM | {"cohort": 64, "least": least}, **fields)["task"], Task
    )
    shape, committee = (
        form_for(task.sum, task.settings, mock.head).shape,
        [Keyring.new().public for _ in "abc"],
    )
    told = msgspec.structs.replace(task.sum, terms=terms_of(task), shape=shape, committee=tuple(committee))
    return mock.with_task(kind="train", sum=msgspec.to_builtins(told), **fields)


@pytest.mark.parametrize(
    ("terms", "later", "task", "reason"),
    [
        (SECURE, {}, {"kind": "train"}, "unmasked"),
        (SECURE, SECURE, {"kind": "survey"}, "unmasked"),
        (SECURE, {}, {"kind": "evaluate", "run": "3" * 32}, "unmasked"),
        (NOISY, SECURE, {"kind": "train", "sum": SUM}, "without"),
        (
            NOISY,
            {"secure": {"run": "3" * 32, "epsilon": 1000}},
            {"kind": "train", "sum": SUM, "settings": {"dp_noise": 0.5, "quorum": 0, "keep_best": False}},
            "budget, epsilon 4",
        ),
    ],
)
def test_a_device_sits_out_rather_than_give_more_than_it_joined_for(rig, mock, terms, later, task, reason):
    device = join(rig, mock, terms)
    device.add(rated(count=40))
    mock.reply = mock.honest | later | mock.with_task(**task)
    rig.agent(device)
    until(lambda: reason in mock.check_ins[-1].get("reason", ""))
    assert device.status().state == "sitting_out"
    assert not mock.uploads and not any("report" in message for message in mock.check_ins)


def test_a_device_declines_a_sum_under_its_floor_and_is_ready_for_the_next(rig, mock):
    device = join(rig, mock, SECURE)
    device.add(rated(count=40))
    mock.reply |= mock.with_task(kind="train", sum=SUM | {"least": 2})
    rig.agent(device)
    assert "fewer than 3" in until(lambda: mock.check_ins[-1].get("report"))["declined"]
    assert mock.check_ins[-1]["state"] == "ready" and not mock.check_ins[-1].get("news")
    until(lambda: "fewer than 3" in device.status().reason)
    mock.reply |= with_sum(mock, id="4" * 32)
    assert unpack(until(lambda: mock.uploads)[0]).keys() == {"masked", "seal"}


@pytest.mark.parametrize(
    "told", [{"settings": {"weight_decay": 100, "text_privacy": 6}}, {"round": 2}, {"resets": 1}]
)
def test_a_device_that_is_told_other_terms_than_the_sum_has_stays_out_of_it(rig, mock, told):
    device = join(rig, mock, SECURE)
    device.add(rated(count=40))
    mock.reply |= {"task": with_sum(mock)["task"] | told}
    rig.agent(device)
    assert "other terms" in until(lambda: mock.check_ins[-1].get("report"))["declined"]
    assert not mock.uploads


def test_an_owner_can_insist_and_a_secure_device_joins_a_plain_run_only_when_told_to(rig, mock):
    with pytest.raises(EdgewitError, match="has no secure aggregation"):
        join(rig, mock, {}, secure=True)
    with pytest.raises(EdgewitError, match="adds no noise"):
        join(rig, mock, SECURE, epsilon=2)
    assert join(rig, mock, SECURE).status().secure.floor == 3
    with pytest.raises(EdgewitError, match="--no-secure"):
        join(rig, mock, {})
    assert join(rig, mock, {}, secure=False).status().secure is None


def test_the_commands_fix_a_floor_and_a_budget_and_show_them(rig, mock):
    mock.reply, home = mock.honest | NOISY, ("--home", rig.root / "home")
    command = ("device", "join", mock.url, "--token", "ew_mock", *home)
    assert "from 3 to 64" in edgewit(*command, "--floor", 2).stderr
    assert "sums of 5 devices or more" in edgewit(*command, "--floor", 5, "--epsilon", 2).stdout
    shown = edgewit_json("device", "status", *home)["secure"]
    assert shown == {"floor": 5, "budget": 2, "spent": 0, "delta": 1e-5}
