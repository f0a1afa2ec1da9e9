"""A proxy that cuts an upload short costs the device a second try, and nothing else."""

import socket
from http.client import HTTPResponse

import pytest

from edgewit.coordinator.reports.status import all_devices
from tests.faults.mock_server import answering
from tests.rig import rated


def hang_up_early(request, port):
    headers = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
    with socket.create_connection(("127.0.0.1", port)) as link:
        link.sendall(f"PUT {request.path} HTTP/1.1\r\n{headers}\r\n".encode() + request.body[:200])
        link.shutdown(socket.SHUT_WR)
        with HTTPResponse(link) as response:
            response.begin()
            return response.read(), response.status


def keeping(count):
    def shorten(request, port):
        request.body = request.body[:count]
        request.headers.replace_header("Content-Length", str(len(request.body)))
        return request.passed_on(port)

    return shorten


CUTS = [hang_up_early, keeping(5), keeping(40), keeping(-1), keeping(0)]


def cutting_proxy(port, cuts, statuses):
    """Spoils one upload with each of `cuts`, and notes what the device was told."""

    def proxy(request):
        if request.command != "PUT" or len(statuses) == len(cuts):
            return request.answer(*request.passed_on(port))
        body, status = cuts[len(statuses)](request, port)
        statuses.append(status)
        request.answer(body, status)

    return answering(proxy)


@pytest.mark.parametrize("codec", ["float32", "int8"])
def test_an_upload_that_is_cut_short_is_sent_again(rig, codec):
    rig.start(min_devices=1, rounds=1, codec=codec)
    statuses = []
    url = rig.enter_context(cutting_proxy(rig.port, CUTS, statuses))
    rig.train(rig.device(examples=rated(), url=url))
    assert statuses == [408, 408, 408, 408, 400]
    assert [(device.accepted, device.refused) for device in all_devices(rig.store)] == [(1, 0)]
