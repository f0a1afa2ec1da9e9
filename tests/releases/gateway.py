"""One address for devices to keep, while the coordinators behind it come and go on ports of their own."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import urllib3

from benchmarks.harness.releases import TIMEOUT_S

_OF_ONE_HOP = ("connection", "content-length", "transfer-encoding")


class Gateway(ThreadingHTTPServer):
    """It can hold back the answers of a release's devices, whose wire will never change.

    `held` has the ids of the tasks whose answers are waiting here.
    """

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.upstream, self.held, self.pools = None, set(), urllib3.PoolManager(maxsize=16)
        self._tasks, self._picks, self._changed = {}, None, threading.Condition()
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def __exit__(self, *_):
        self.hold(None)
        self.shutdown()
        self.server_close()
        self.pools.clear()

    @contextmanager
    def serve(self, code, run):
        with code.serve(run) as coordinator:
            self.upstream = coordinator.url
            try:
                yield coordinator
            finally:
                self.upstream = None

    def hold(self, picks):
        """From now on, hold the answer to each task that `picks` chooses, and let all the others go."""
        with self._changed:
            self._picks, self.held = picks, set()
            self._changed.notify_all()

    def note_task(self, path, data):
        if self._picks and path == "/v1/check-in" and (task := json.loads(data).get("task")):
            self._tasks[task["id"]] = task

    def wait_while_held(self, path, body):
        """An answer names its task in its path, or in the report of a check-in."""
        request = path.encode() + body
        task = next((task for name, task in self._tasks.copy().items() if name.encode() in request), None)
        with self._changed:
            while task and path != "/v1/heartbeat" and self._picks and self._picks(task):
                self.held.add(task["id"])
                self._changed.wait()


class _Forwarder(BaseHTTPRequestHandler):
    def forward(self):
        gateway, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        upstream, status, headers, data = gateway.upstream, 502, {}, b""
        gateway.wait_while_held(self.path, body)
        if upstream:
            with suppress(urllib3.exceptions.HTTPError):  # the coordinator was killed
                response = gateway.pools.request(
                    self.command,
                    upstream + self.path,
                    body=body or None,
                    headers={**self.headers, "Connection": "close"},
                    decode_content=False,
                    retries=False,
                    timeout=TIMEOUT_S,
                )
                status, headers, data = response.status, response.headers, response.data
        if status == 200:
            gateway.note_task(self.path, data)
        with suppress(OSError):  # the device has hung up
            self.send_response_only(status)
            for name, value in headers.items():
                if name.lower() not in _OF_ONE_HOP:
                    self.send_header(name, value)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

    do_GET = do_POST = do_PUT = forward

    def log_message(self, *_):
        pass
