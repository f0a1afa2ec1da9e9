"""Firefox and WebKit, driven by WebDriver's commands. Playwright drives only builds of its own."""

import json
import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import urllib3

PROGRAMS = {"firefox": ("firefox-esr",), "webkit": ("WebKitWebDriver", "xvfb-run")}

_TIMEOUT_S = 90
_IN_PAGE = """const done = arguments[arguments.length - 1];
  const part = (id) => document.getElementById(id);
  (async (given) => { BODY })(arguments[0])
    .then((value) => done({ value }), (error) => done({ error: `${error}` }));"""
_T = TypeVar("_T")


class Tab:
    def __init__(self, send: Callable[[str, dict[str, Any]], Any]) -> None:
        self._send = send

    def open(self, url: str) -> None:
        self._send("Navigate", {"url": url})

    def back(self) -> None:
        self._send("Back", {})

    def run(self, body: str, given: object = None) -> Any:
        """The body of an async function in the page, which has `given` and `part(id)`."""
        result = self._send("ExecuteAsyncScript", {"script": _IN_PAGE.replace("BODY", body), "args": [given]})
        if "error" in result:
            raise RuntimeError(result["error"])
        return result.get("value")

    def wait_for(self, expression: str, timeout_s: float = _TIMEOUT_S) -> Any:
        end = time.monotonic() + timeout_s
        while time.monotonic() < end:
            with suppress(RuntimeError):  # the page may be loading
                if value := self.run(f"return {expression};"):
                    return value
            time.sleep(0.1)
        raise TimeoutError(
            f"{expression}, in a page that says: {self.run('return document.body.innerText;')}"
        )


def missing(engine: str) -> list[str]:
    return [name for name in PROGRAMS[engine] if not shutil.which(name)]


@contextmanager
def firefox(profile: Path) -> Iterator[Tab]:
    """By Marionette. All hosts but this one go to a proxy on a port that is held closed."""
    with socket.socket() as closed, ExitStack() as stack:
        closed.bind(("127.0.0.1", 0))
        port, proxy = _free_port(), closed.getsockname()[1]
        settings = {"marionette.port": port, "network.proxy.type": 1, "network.proxy.failover_direct": False}
        for scheme in ("http", "ssl"):
            settings |= {f"network.proxy.{scheme}": "127.0.0.1", f"network.proxy.{scheme}_port": proxy}
        (profile / "user.js").write_text(
            "".join(f'user_pref("{k}", {json.dumps(v)});\n' for k, v in settings.items())
        )
        stack.enter_context(
            _running(["firefox-esr", "--headless", "--marionette", "--profile", profile], profile)
        )
        link = stack.enter_context(
            _patiently(lambda: socket.create_connection(("127.0.0.1", port), _TIMEOUT_S))
        )
        stream = stack.enter_context(link.makefile("rb"))

        def receive() -> Any:
            return json.loads(stream.read(int(b"".join(iter(lambda: stream.read(1) or b":", b":")))))

        def send(command: str, parameters: dict[str, Any]) -> Any:
            message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
            link.sendall(b"%d:%s" % (len(message), message))
            _, _, error, result = receive()
            if error:
                raise RuntimeError(error["message"])
            return result.get("value")

        receive()
        send("NewSession", {})
        yield Tab(send)


@contextmanager
def webkit(profile: Path) -> Iterator[Tab]:
    """WebKitGTK's MiniBrowser on a virtual screen."""
    port = _free_port()
    routes = {"Navigate": "url", "Back": "back", "ExecuteAsyncScript": "execute/async"}

    def post(route: str, body: dict[str, Any]) -> Any:
        url = f"http://127.0.0.1:{port}/session{route}"
        response = urllib3.request("POST", url, json=body, timeout=_TIMEOUT_S, retries=False)
        if response.status != 200:
            raise RuntimeError(response.data.decode())
        return response.json()["value"]

    with _running(["xvfb-run", "--auto-servernum", "WebKitWebDriver", f"--port={port}"], profile):
        _patiently(lambda: socket.create_connection(("127.0.0.1", port))).close()
        session = post("", {"capabilities": {}})["sessionId"]
        yield Tab(lambda command, parameters: post(f"/{session}/{routes[command]}", parameters))


@contextmanager
def _running(command: list[Any], home: Path) -> Iterator[None]:
    quiet, environment = subprocess.DEVNULL, os.environ | {"HOME": str(home), "TMPDIR": str(home)}
    with subprocess.Popen(
        command, stdout=quiet, stderr=quiet, env=environment, start_new_session=True
    ) as process:
        try:
            yield
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


def _patiently(connect: Callable[[], _T]) -> _T:
    end = time.monotonic() + _TIMEOUT_S
    while time.monotonic() < end:
        with suppress(ConnectionRefusedError):
            return connect()
        time.sleep(0.1)
    return connect()
