"""The worker's lines to the server."""

import json
import os
import threading


class Replies:
    def __init__(self) -> None:
        self._file = open(os.environ["THREADMILL_REPLIES"], "wb")
        self.lock = threading.RLock()

    def send(self, lines: bytes) -> None:
        with self.lock:
            self._file.write(lines)
            self._file.flush()


def line_of(**fields: object) -> bytes:
    return json.dumps(fields, ensure_ascii=False).encode(errors="replace") + b"\n"
