"""Fetching the browser's libraries, and serving the page with them and without."""

import gzip
import hashlib
import io
import json
import re
import shutil
import tarfile
from urllib.parse import unquote

import pytest
import urllib3
from flask import Flask, request

from edgewit.browser import runtime as browser_runtime
from edgewit.protocol.errors import EdgewitError
from edgewit.web.server import listening
from tests.rig import edgewit, edgewit_json

SMALL = "idb/build/index.js"


def get(url, **headers):
    return urllib3.request("GET", url, headers=headers, decode_content=False)


def archive_of(folder, name):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz", compresslevel=0) as archive:
        package = browser_runtime.packages()[name]
        described = json.dumps({"name": name, "version": package.version}).encode()
        member = tarfile.TarInfo("package/package.json")
        member.size = len(described)
        archive.addfile(member, io.BytesIO(described))
        for path in package.files:
            archive.add(folder / name / path, f"package/{path}")
    return data.getvalue()


@pytest.fixture
def registry(data_with_runtime, tmp_path, monkeypatch):
    """An npm registry on loopback, and the copy of the libraries that it serves."""
    folder = shutil.copytree(data_with_runtime / browser_runtime.NAME, tmp_path / "served")
    app = Flask(__name__)

    @app.get("/<path:name>")
    def serve(name):
        name = unquote(name)
        if name.endswith(".tgz"):
            return archive_of(folder, name.removesuffix(".tgz"))
        version, dist = browser_runtime.packages()[name].version, {"tarball": f"{request.host_url}{name}.tgz"}
        return {"name": name, "versions": {version: {"name": name, "version": version, "dist": dist}}}

    with listening(app, "127.0.0.1", 0, 4) as address:
        for name, value in {
            "registry": address,
            "cache": tmp_path / "npm",
            "userconfig": tmp_path / "none",
        }.items():
            monkeypatch.delenv(f"NPM_CONFIG_{name.upper()}", raising=False)
            monkeypatch.setenv(f"npm_config_{name}", str(value))
        yield folder


def test_the_page_names_the_command_until_it_has_been_run(rig, registry):
    page = get(f"{rig.start().url}/join/")
    assert page.status == 200 and b"edgewit data fetch browser-runtime" in page.data
    assert edgewit_json("data", "fetch", "browser-runtime")["folder"].endswith("browser-runtime")
    assert b"Agree and join" in get(f"{rig.url}/join/").data


def test_a_library_that_is_not_the_pinned_one_is_refused(registry, tmp_path):
    (registry / SMALL).write_bytes(b"export const openDB = null;")
    for source in (None, registry):
        with pytest.raises(EdgewitError, match=f"{SMALL} from .* is not the file"):
            browser_runtime.fetch(tmp_path / "fetched", source)
    assert not (tmp_path / "fetched").exists()


def test_a_host_without_npm_takes_them_from_a_folder(data_with_runtime, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    refused = edgewit("data", "fetch", "browser-runtime")
    assert refused.returncode == 1 and "npm is not installed" in refused.stderr and "--from" in refused.stderr
    assert "is missing" in edgewit("data", "fetch", "browser-runtime", "--from", tmp_path).stderr
    edgewit_json("data", "fetch", "browser-runtime", "--from", data_with_runtime / browser_runtime.NAME)
    assert "lets browsers join, is here" in edgewit("data", "list").stdout


def test_code_is_served_packed_for_good_and_under_a_strict_policy(rig, runtime):
    page = get(f"{rig.start().url}/join/")
    base = f"{rig.url}/join/{re.search(r'(.{12})/page/main.js', page.data.decode())[1]}"
    name = next(name for name in browser_runtime.pinned() if name.endswith(".wasm"))
    wasm = get(f"{base}/runtime/{name}", **{"Accept-Encoding": "gzip"})
    assert hashlib.sha256(gzip.decompress(wasm.data)).hexdigest() == browser_runtime.pinned()[name]
    assert wasm.headers["Content-Type"] == "application/wasm" and "immutable" in wasm.headers["Cache-Control"]
    for response in (page, get(f"{base}/workers/device.js"), get(f"{rig.url}/join/service-worker.js")):
        policy = response.headers["Content-Security-Policy"]
        assert not re.search(r"'unsafe-|\*|https?:|data:|blob:", policy) and "default-src 'none'" in policy
    for path in (
        f"{base}/%2e%2e/__init__.py",
        f"{base}/runtime/idb/package.json",
        f"{rig.url}/join/0/join.css",
    ):
        assert get(path).status == 404


def test_init_and_token_show_the_link_and_its_code(bundle, tmp_path):
    made = edgewit(
        "coordinator",
        "init",
        tmp_path / "run",
        "--bundle",
        bundle.path,
        "--labels",
        "a,b",
        "--tls",
        "hub.test",
    )
    token = re.search(r"--token (\w+)", made.stdout)[1]
    assert f"https://hub.test:8470/join/#token={token}\n" in made.stdout and made.stdout.count("█") > 200
    assert "edgewit data fetch browser-runtime" in made.stderr
    later = edgewit_json("coordinator", "token", tmp_path / "run", "--address", "https://hub.test/fleet/")
    assert later["link"] == f"https://hub.test/fleet/join/#token={later['token']}"
    assert later["qr"].startswith("data:image/svg+xml")
