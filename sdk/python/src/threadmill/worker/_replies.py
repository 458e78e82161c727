"""The worker's lines to the server."""

import json
import threading
from typing import BinaryIO


class Replies:
    """`file` has no buffer."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.lock = threading.RLock()
        self.has_retired = False  # A failure has left the process unfit for another task.

    def send(self, lines: bytes) -> None:
        with self.lock:
            while lines:
                lines = lines[self._file.write(lines):]


def line_of(**fields: object) -> bytes:
    return json.dumps(fields, ensure_ascii=False).encode(errors="replace") + b"\n"
