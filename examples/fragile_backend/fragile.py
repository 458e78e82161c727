"""A backend that falls over above eight calls at once. Usage: fragile.py PORT

A call's body is how many seconds it takes. The answer is the most calls seen at once.
"""

import os
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

lock = threading.Lock()
calls = most = 0


def count(change: int) -> None:
    global calls, most
    with lock:
        calls += change
        most = max(most, calls)
        if calls > 8:
            print("fell over", flush=True)
            os._exit(1)


class Call(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        seconds = float(self.rfile.read(int(self.headers["Content-Length"])))
        count(+1)
        time.sleep(seconds)
        count(-1)
        self.send_response(200)
        self.send_header("Content-Length", "1")
        self.end_headers()
        self.wfile.write(b"%d" % most)


ThreadingHTTPServer.request_queue_size = 64
server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Call)
print(f"http://127.0.0.1:{server.server_port}/", flush=True)
server.serve_forever()
