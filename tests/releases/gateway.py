"""One address for devices to keep, while the coordinators behind it come and go on ports of their own."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import urllib3

from benchmarks.harness.releases import TIMEOUT_S


class Gateway(ThreadingHTTPServer):
    """`uploads` has the path and body of each upload, also of those that `blocks_uploads` turned away."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.upstream, self.blocks_uploads, self.uploads = None, False, []
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @contextmanager
    def serve(self, code, run):
        with code.serve(run) as coordinator:
            self.upstream = coordinator.url
            try:
                yield coordinator
            finally:
                self.upstream = None


class _Forwarder(BaseHTTPRequestHandler):
    def forward(self):
        gateway, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        upstream, status, data = gateway.upstream, 502, b""
        if self.command == "PUT":
            gateway.uploads.append((self.path, body))
            upstream = None if gateway.blocks_uploads else upstream
        if upstream:
            with suppress(urllib3.exceptions.HTTPError):  # the coordinator was killed
                headers = {**self.headers, "Connection": "close"}
                options = {"body": body or None, "headers": headers, "retries": False, "timeout": TIMEOUT_S}
                response = urllib3.request(self.command, upstream + self.path, **options)
                status, data = response.status, response.data
        with suppress(OSError):  # the device has hung up
            self.send_response(status)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

    do_GET = do_POST = do_PUT = forward

    def log_message(self, *_):
        pass
