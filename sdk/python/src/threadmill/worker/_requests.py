"""The server's lines to the worker."""

import collections
import os
import select
from typing import Any

import msgspec

_PIECE = 64 << 10


class Requests:
    """For one thread at a time."""

    def __init__(self, path: str) -> None:
        self.descriptor = os.open(path, os.O_RDONLY)
        self._readable = select.poll()
        self._readable.register(self.descriptor, select.POLLIN)
        self._lines: collections.deque[bytes] = collections.deque()
        self._unfinished: list[bytes] = []

    def read(self, *, waits: bool = True) -> dict[str, Any] | None:
        """The next line. None at the end of file, or if it has not come and `waits` is false."""
        while not self._lines:
            if not waits and not self._readable.poll(0):
                return None
            if not (piece := os.read(self.descriptor, _PIECE)):
                return None
            *lines, rest = piece.split(b"\n")
            if lines and self._unfinished:
                lines[0] = b"".join([*self._unfinished, lines[0]])
                self._unfinished.clear()
            self._lines.extend(lines)
            if rest:
                self._unfinished.append(rest)
        line: dict[str, Any] = msgspec.json.decode(self._lines.popleft())
        return line
