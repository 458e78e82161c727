"""The worker's lines to the server."""

import json
import threading
from typing import BinaryIO


class Replies:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.lock = threading.RLock()

    def send(self, lines: bytes) -> None:
        with self.lock:
            self._file.write(lines)
            self._file.flush()


def line_of(**fields: object) -> bytes:
    return json.dumps(fields, ensure_ascii=False).encode(errors="replace") + b"\n"
