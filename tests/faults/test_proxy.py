"""A coordinator that only a proxy reaches. The proxy is on loopback, and alone knows the name."""

import base64
import select
import socket

import pytest

from edgewit.coordinator import tls
from edgewit.device_app import Device, EdgewitError
from edgewit.device_app.proxy import Proxy, proxy_for
from tests.faults.mock_server import Request, answering
from tests.rig import rated

URL = "https://coordinator.test:8470"


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in ("https_proxy", "HTTPS_PROXY", "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def tunnels(rig, monkeypatch):
    """What the proxy was asked for. It wants a password, and leads only to the rig's coordinator."""
    asked = []

    def tunnel(request):
        asked.append(request.path)
        if request.headers["Proxy-Authorization"] != f"Basic {base64.b64encode(b'me:s@fe').decode()}":
            return request.answer(b"", 407)
        with socket.create_connection(("127.0.0.1", rig.port)) as far:
            request.answer([])
            other = {far: request.connection, request.connection: far}
            while ready := select.select(other, [], [], 60)[0]:
                if not (data := ready[0].recv(65536)):
                    return
                other[ready[0]].sendall(data)

    tls.make_certificate(rig.create(min_devices=1, rounds=1).folder, ["127.0.0.1"])
    monkeypatch.setattr(Request, "do_CONNECT", Request.handle_any, raising=False)
    rig.proxy = rig.serve().enter_context(answering(tunnel))
    monkeypatch.setenv("HTTPS_PROXY", rig.proxy.replace("//", "//me:s%40fe@"))
    return asked


def join(rig, url, fingerprint=None):
    pinned = fingerprint or tls.fingerprint(rig.folder)
    return rig.enter_context(Device.join(url, rig.keys.token, home=rig.root / "home", fingerprint=pinned))


def test_a_device_joins_trains_and_leaves_through_the_proxy(rig, tunnels):
    device = join(rig, URL)
    device.add(rated())
    rig.train(device)
    assert device.leave().told and set(tunnels) == {"coordinator.test:8470"}


def test_the_certificate_stays_pinned_through_it(rig, tunnels):
    with pytest.raises(EdgewitError, match="does not have the fingerprint"):
        join(rig, URL, "0" * 64)
    assert tunnels and not rig.store.devices.count()


def test_loopback_never_goes_through_it(rig, tunnels):
    join(rig, rig.url)
    assert not tunnels


@pytest.mark.parametrize(
    ("scheme", "words"),
    [("http", r"through the proxy .*407"), ("socks5", "not the address of an HTTP proxy")],
)
def test_trouble_with_the_proxy_names_it_and_never_its_password(rig, tunnels, monkeypatch, scheme, words):
    monkeypatch.setenv("HTTPS_PROXY", rig.proxy.replace("http://", f"{scheme}://me:wrong@"))
    with pytest.raises(EdgewitError, match=words) as raised:
        join(rig, URL)
    assert "wrong" not in str(raised.value)


def test_which_addresses_have_a_proxy(monkeypatch):
    monkeypatch.setenv("https_proxy", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", "near.test, .office.test,192.0.2.0/24")
    hosts = "near.test:8470", "a.office.test", "192.0.2.7", "localhost", "127.8.0.1", "[::1]", "a.localhost"
    assert not any(proxy_for(f"https://{host}") for host in hosts) and not proxy_for("http://far.test")
    for host in ("far.test", "notnear.test", "198.51.100.7"):
        assert proxy_for(f"https://{host}") == Proxy("http://proxy.test:3128", None)
