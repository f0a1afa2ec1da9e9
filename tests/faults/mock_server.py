"""An HTTP server on loopback that answers as a test tells it to."""

import threading
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from edgewit.protocol.version import PROTOCOL, PROTOCOL_HEADER


class Request(BaseHTTPRequestHandler):
    def handle_any(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with suppress(OSError):  # the device hung up
            self.server.respond(self)

    do_GET = do_POST = do_PUT = handle_any

    def answer(self, body, status=200, protocol=PROTOCOL, **headers):
        """`body` is bytes, or blocks of them with no stated length."""
        self.send_response(status)
        if protocol:
            self.send_header(PROTOCOL_HEADER, str(protocol))
        if isinstance(body, bytes):
            body, headers = [body], {"Content_Length": len(body), **headers}
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        for block in body:
            self.wfile.write(block)

    def passed_on(self, port, path=None):
        """The body and status that the real coordinator gives this request."""
        with closing(HTTPConnection("127.0.0.1", port)) as real:
            real.request(self.command, path or self.path, self.body or None, dict(self.headers))
            response = real.getresponse()
            return response.read(), response.status

    def log_message(self, *_):
        pass


@contextmanager
def answering(respond):
    """Yield the address of a server that hands each `Request` to `respond`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Request) as server:
        server.respond = respond
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
