"""A self-made certificate that phones can trust, and that agents go on trusting when it is renewed."""

import shutil
import ssl
from datetime import timedelta

import pytest
import urllib3
from cryptography import x509

from edgewit import Device, EdgewitError
from edgewit.coordinator import tls


def served(rig):
    return x509.load_pem_x509_certificate(ssl.get_server_certificate(("127.0.0.1", rig.port)).encode())


def join(rig, name, pin):
    Device.join(rig.url, rig.keys.token, home=rig.root / name, name=name, fingerprint=pin).close()


def test_it_meets_apples_rules_and_a_renewal_strands_neither_agents_nor_phones(rig, monkeypatch):
    rig.create()
    with monkeypatch.context() as patch:
        patch.setattr(tls, "_LIFETIME", timedelta(days=30))
        tls.make_certificate(rig.folder, ["127.0.0.1", "hub.local"])
    pin, root = tls.fingerprint(rig.folder), tls.root_certificate(rig.folder)
    phone = ssl.create_default_context(cadata=root)
    phone.verify_flags |= ssl.VERIFY_X509_STRICT
    rig.serve()
    shown = served(rig)
    assert timedelta(days=700) < shown.not_valid_after_utc - shown.not_valid_before_utc <= timedelta(days=825)
    assert (
        x509.ExtendedKeyUsageOID.SERVER_AUTH
        in shown.extensions.get_extension_for_class(x509.ExtendedKeyUsage).value
    )
    assert urllib3.PoolManager(ssl_context=phone).request("GET", f"{rig.url}/root.crt").data == root
    limits = (
        x509.load_der_x509_certificate(root).extensions.get_extension_for_class(x509.NameConstraints).value
    )
    assert [str(each.value) for each in limits.permitted_subtrees] == ["hub.local", "127.0.0.1/32"]
    join(rig, "first", pin)

    rig.halt()
    tls.make_certificate(rig.folder, ["another.local"])
    rig.serve()
    assert served(rig) != shown and tls.fingerprint(rig.folder) == pin
    join(rig, "second", pin)


def test_a_copy_of_the_first_certificate_is_no_use_with_another_key(rig, tmp_path):
    rig.create()
    for folder in (tmp_path, rig.folder):
        tls.make_certificate(folder, ["127.0.0.1"])
    pin, theirs = tls.fingerprint(tmp_path), tls._chain(tmp_path)[0]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tls, "first_certificate", lambda _: theirs)
        tls.make_certificate(rig.folder, ["127.0.0.1"])
    rig.serve()
    with pytest.raises(EdgewitError, match="does not have the fingerprint"):
        join(rig, "device", pin)
    shutil.copy(tmp_path / tls.KEY, rig.folder)
    with pytest.raises(EdgewitError, match="the key is another's"):
        tls.make_certificate(rig.folder, ["127.0.0.1"])
