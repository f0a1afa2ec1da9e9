"""Proxies and broken downloads, between a real device and a real coordinator."""

import pytest

from edgewit.coordinator.reports.status import all_devices
from edgewit.models.bundle import GRAPH, Bundle
from tests.faults.mock_server import answering
from tests.rig import rated, until


def test_a_proxy_with_a_path_prefix_may_answer_any_request_with_a_502_page(rig):
    rig.start(min_devices=1, rounds=2)
    failed = set()

    def proxy(request):
        assert request.path.startswith("/apps/edgewit/v1/")
        answer = request.passed_on(rig.port, request.path.removeprefix("/apps/edgewit"))
        route = request.path.split("/")[4]
        if route in failed:
            return request.answer(*answer)
        failed.add(route)  # the coordinator has acted, and only its answer is lost
        request.answer(b"<html><h1>502 Bad Gateway</h1></html>", 502, Content_Type="text/html")

    rig.train(rig.device(examples=rated(), url=rig.enter_context(answering(proxy)) + "/apps/edgewit/"))
    assert failed == {"enrol", "check-in", "blobs", "answers"}
    assert [(device.name, device.accepted) for device in all_devices(rig.store)] == [("device", 2)]


@pytest.mark.parametrize("fault", ["cut", "cut-with-no-length", "cut-and-range-ignored", "corrupt"])
def test_a_cut_download_resumes_and_a_corrupt_one_is_fetched_again(rig, fault):
    rig.start()
    graph, ranges = rig.bundle.manifest.files[GRAPH], []

    def proxy(request):
        if not request.path.endswith(graph.sha256):
            return request.answer(*request.passed_on(rig.port))
        ranges.append(request.headers["Range"])
        if fault == "cut-and-range-ignored":
            del request.headers["Range"]
        body, status = request.passed_on(rig.port)
        if len(ranges) > 1:
            request.answer(body, status)
        elif fault == "corrupt":
            request.answer(body[::-1])
        elif fault == "cut-with-no-length":
            request.answer([body[:5000]])
        else:
            request.answer(body[:5000], Content_Length=len(body))

    rig.device(url=rig.enter_context(answering(proxy)))
    assert ranges == [None, None if fault == "corrupt" else "bytes=5000-"]
    assert Bundle.open(rig.root / "device" / "bundles" / rig.run().bundle).manifest == rig.bundle.manifest


def test_a_bundle_that_rots_on_a_device_is_fetched_again_by_its_agent(rig):
    device = rig.start().device()
    graph = rig.root / "device" / "bundles" / rig.run().bundle / GRAPH
    sound = graph.read_bytes()
    graph.write_bytes(sound[::-1])
    rig.agent(device)
    until(lambda: device.status().state == "no_examples")
    assert graph.read_bytes() == sound
