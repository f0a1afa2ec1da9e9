"""Where versions of the wire differ, a device says which side to upgrade, and loses nothing."""

import logging

import pytest
import urllib3

from edgewit.device_app import Device, EdgewitError
from edgewit.protocol.version import PROTOCOL, PROTOCOL_HEADER
from tests.faults.mock_server import answering
from tests.rig import rated, until

REQUESTS = [
    *(f"POST /v1/{route}" for route in ("enrol", "check-in", "heartbeat", "leave", "bench")),
    *(f"PUT /v1/{route}/{'1' * 32}?examples=1" for route in ("answers", "updates", "sums")),
    f"GET /v1/blobs/{'1' * 64}",
]


def ask(rig, request, token, headers):
    method, path = request.split()
    body = {"name": "new", "nonce": "1" * 32} if "enrol" in path else {}
    headers = {"Authorization": f"Bearer {token}", **headers}
    return urllib3.request(method, rig.url + path, json=body, headers=headers, retries=False)


@pytest.mark.by_hand
@pytest.mark.parametrize(
    ("stated", "remedy"),
    [
        (None, "Upgrade Edgewit on the device"),
        (PROTOCOL - 1, "Upgrade Edgewit on the device"),
        ("two", "Upgrade Edgewit on the device"),
        (PROTOCOL + 1, "Upgrade the coordinator"),
    ],
)
def test_another_version_is_refused_on_every_route_before_anything_is_written(rig, stated, remedy):
    [puppet] = rig.start().puppets("device")
    for request in REQUESTS:
        token = rig.keys.token if "enrol" in request else puppet.token
        answer = ask(rig, request, token, {PROTOCOL_HEADER: str(stated)} if stated else {})
        assert answer.status == 426 and remedy in answer.json()["error"], request
        assert answer.headers[PROTOCOL_HEADER] == str(PROTOCOL)
    assert rig.store.devices.count() == 1 and puppet.check_in().head == rig.run().head


def test_a_page_that_states_no_version_is_told_to_reload_with_a_status_that_it_shows(rig):
    answer = ask(rig.start(), "POST /v1/check-in", "", {"Sec-Fetch-Site": "same-origin"})
    assert answer.status == 400 and "Reload" in answer.json()["error"]


def test_the_operators_routes_need_no_version_and_state_it(rig):
    for request in ("GET /healthz", "GET /v1/operator/status"):
        answer = ask(rig.start() if "health" in request else rig, request, rig.keys.operator_token, {})
        assert (answer.status, answer.headers[PROTOCOL_HEADER]) == (200, str(PROTOCOL))


class Swap:
    """Stands before a real coordinator. From the first upload on, `stand_in` answers while it is set."""

    def __init__(self, rig, stand_in):
        self.port, self.stand_in, self.uploads = rig.port, stand_in, []
        self.url = rig.enter_context(answering(self))

    def __call__(self, request):
        if request.command == "PUT":
            self.uploads.append(request.body)
        if self.uploads and self.stand_in:
            return self.stand_in(request)
        request.answer(*request.passed_on(self.port))


@pytest.mark.by_hand
@pytest.mark.parametrize(
    ("status", "body", "protocol", "words"),
    [
        (404, b'{"error": "There is no such route."}', None, "upgrade the coordinator"),
        (200, b'{"status": "accepted"}', None, "upgrade the coordinator"),
        (426, b'{"error": "Upgrade."}', PROTOCOL - 1, "upgrade the coordinator"),
        (502, b'{"error": "Bad gateway."}', None, "busy or unwell"),
        (200, b"<html>Sign in to this network</html>", None, "did not answer as a coordinator"),
    ],
    ids=["no-route", "no-header", "lower", "proxy", "portal"],
)
def test_an_agent_keeps_its_upload_and_tells_an_older_coordinator_from_a_proxy(
    rig, caplog, status, body, protocol, words
):
    caplog.set_level(logging.INFO, "edgewit")
    swap = Swap(
        rig.start(min_devices=1, rounds=1, evaluate_every=0),
        lambda request: request.answer(body, status, protocol),
    )
    device = rig.device(examples=rated(count=20), url=swap.url)
    agent = rig.agent(device)
    until(lambda: len(swap.uploads) >= 3)
    assert words in device.status().reason and caplog.text.count(words) == 1
    assert device.predict("It still predicts.").label
    swap.stand_in = None
    until(lambda: not agent.is_alive())
    assert rig.store.rounds()[0].accepted == 1 and len(set(swap.uploads)) == 1


@pytest.mark.by_hand
def test_an_agent_ends_at_a_newer_coordinators_refusal_and_keeps_its_upload(rig):
    def refuse(request):
        request.answer(b'{"error": "Upgrade Edgewit on the device."}', 426, PROTOCOL + 1)

    swap = Swap(rig.start(min_devices=1, rounds=1, evaluate_every=0), refuse)
    device = rig.device(examples=rated(count=20), url=swap.url)
    with pytest.raises(EdgewitError, match="Upgrade Edgewit on the device"):
        device.run(until_done=True)
    assert "Upgrade Edgewit" in device.status().reason and device.predict("It still predicts.").label
    swap.stand_in = None
    rig.train(device)
    assert swap.uploads == 2 * swap.uploads[:1]


def test_joining_an_older_coordinator_fails_at_once(tmp_path):
    asked = []

    def admit(request):
        asked.append(request.path)
        request.answer(b'{"token": "ew_mock"}', protocol=None)

    with answering(admit) as url, pytest.raises(EdgewitError, match="upgrade the coordinator"):
        Device.join(url, "ew_mock", home=tmp_path / "home")
    assert asked == ["/v1/enrol"]
