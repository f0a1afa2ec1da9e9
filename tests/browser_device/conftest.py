import base64
import re
from pathlib import Path

import numpy as np
import pytest
import urllib3
from flask import Flask

from edgewit.browser import runtime as browser_runtime
from edgewit.coordinator.http.join_page import join_page
from edgewit.web.server import listening
from tests.browser import browsing

NODE_MODULES = Path(__file__).parents[2] / "node_modules"

_ARRAYS = {
    **{
        kind: f"{kind.capitalize()}Array"
        for kind in ("float32", "float64", "int8", "int32", "uint8", "uint32")
    },
    "int64": "BigInt64Array",
    "uint64": "BigUint64Array",
}

_CALL = """async ([base, given]) => {
  const map = (value, change) => {
    if (!value || typeof value !== "object") return value;
    if (Array.isArray(value)) return value.map(change);
    return Object.fromEntries(Object.entries(value).map(([key, each]) => [key, change(each)]));
  };
  const enter = (value) => {
    if (!value?.$array) return map(value, enter);
    return new globalThis[value.$array](Uint8Array.fromBase64(value.data).buffer);
  };
  const leave = (value) => {
    if (!ArrayBuffer.isView(value)) return map(value, leave);
    const data = new Uint8Array(value.buffer, value.byteOffset, value.byteLength).toBase64();
    return { $array: value.constructor.name, data };
  };
  return leave(await (FUNCTION)({ ...enter(given), base, load: (name) => import(base + name) }));
}"""


def _to_js(value):
    if isinstance(value, bytes):
        value = np.frombuffer(value, np.uint8)
    if isinstance(value, np.ndarray) and value.dtype != bool:
        return {"$array": _ARRAYS[value.dtype.name], "data": base64.b64encode(value.tobytes()).decode()}
    if isinstance(value, dict):
        return {key: _to_js(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_to_js(each) for each in value]
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def _from_js(value):
    if isinstance(value, dict) and "$array" in value:
        data, dtype = base64.b64decode(value["data"]), {v: k for k, v in _ARRAYS.items()}[value["$array"]]
        return data if dtype == "uint8" else np.frombuffer(data, dtype)
    if isinstance(value, dict):
        return {key: _from_js(each) for key, each in value.items()}
    return [_from_js(each) for each in value] if isinstance(value, list) else value


@pytest.fixture(scope="session")
def data_with_runtime(tmp_path_factory):
    if not NODE_MODULES.is_dir():
        pytest.skip("The browser's libraries are not here: run `npm install`")
    folder = tmp_path_factory.mktemp("data")
    browser_runtime.fetch(folder / browser_runtime.NAME, NODE_MODULES)
    return folder


@pytest.fixture
def runtime(data_with_runtime, private_folders, monkeypatch):
    monkeypatch.setenv("EDGEWIT_DATA", str(data_with_runtime))
    return browser_runtime.served_folder()


@pytest.fixture(scope="module")
def _script_page():
    app = Flask(__name__, static_folder=None)
    app.register_blueprint(join_page)
    app.add_url_rule("/favicon.ico", "icon", lambda: ("", 204))
    with listening(app, "127.0.0.1", 0, 4) as address, browsing() as page:
        version = re.search(r"(\w+)/base.css", urllib3.request("GET", f"{address}/join/").data.decode())[1]
        base = f"{address}/join/{version}/"
        page.goto(f"{base}join.css")  # any document will do that has the page's origin and policy
        yield page, base


@pytest.fixture
def js(_script_page, runtime):
    """Call a function in Chromium. It gets the keyword arguments, `load(module)` and the modules' `base`.

    Arrays cross as flat typed arrays and bytes as Uint8Array, both ways.
    """
    page, base = _script_page
    return lambda function, **given: _from_js(
        page.evaluate(_CALL.replace("FUNCTION", function), [base, _to_js(given)])
    )
