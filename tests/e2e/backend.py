"""An HTTP backend on loopback that records its calls."""

import http.server
import threading
from urllib.parse import parse_qsl, urlsplit


class Call(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while "Transfer-Encoding" in self.headers:
            size = int(self.rfile.readline(), 16)
            self.body += self.rfile.read(size + 2)[:size]
            if not size:
                break
        self.query = dict(parse_qsl(urlsplit(self.path).query, keep_blank_values=True))
        self.server.calls.append((self.command, self.headers, self.query, self.client_address))
        self.server.respond(self)

    do_GET = do_HEAD = do_PUT = do_POST

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Backend(http.server.ThreadingHTTPServer):
    """`respond` takes a `Call`, and by default echoes it. `tls` is an `ssl.SSLContext`."""

    def __init__(self, respond=lambda call: call.answer(200, call.body), tls=None):
        super().__init__(("127.0.0.1", 0), Call)
        self.respond = respond
        self.calls = []
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}/"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.005]).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
