"""A task, as the function sees it, and its lines to the server."""

import binascii
import json
import os
import threading
import traceback
from typing import Any


class PermanentError(Exception):
    """Fails the task with no retry."""


class Replies:
    def __init__(self) -> None:
        self._file = open(os.environ["THREADMILL_REPLIES"], "wb")
        self._lock = threading.RLock()

    def send(self, **line: object) -> None:
        self.send_lines(_line(**line))

    def send_lines(self, lines: bytes) -> None:
        with self._lock:
            self._file.write(lines)
            self._file.flush()


def _line(**fields: object) -> bytes:
    return json.dumps(fields, ensure_ascii=False).encode(errors="replace") + b"\n"


def _encoded(value: object) -> bytes:
    if not isinstance(value, (bytes, bytearray, memoryview)):
        text = value if isinstance(value, str) else "" if value is None else json.dumps(value)
        value = text.encode()
    return binascii.b2a_base64(value, newline=False)


class Task:
    """`context` is what the set-up function returned. Long work should check `cancelled`."""

    def __init__(self, request: dict[str, Any], context: Any, replies: Replies) -> None:
        self.id: str = request["id"]
        self.payload = binascii.a2b_base64(request["payload"])
        self.params: dict[str, str] = request["params"]
        self.traceparent: str | None = request.get("traceparent")
        self.context = context
        self.cancelled = False
        self._replies = replies
        self._unlogged = ""  # Printed, with no newline yet.
        self._has_ended = False

    def progress(self, fraction: float, message: str = "") -> None:
        self._replies.send(id=self.id, progress=min(1.0, max(0.0, fraction)), message=message)

    def log(self, text: str) -> None:
        self._replies.send(id=self.id, log=text)

    def _print(self, text: str) -> None:
        lines, newline, self._unlogged = (self._unlogged + text).rpartition("\n")
        if newline:
            self.log(lines)
        if len(self._unlogged) > 4096:
            self._print("\n")

    def _write(self, chunk: object) -> None:
        self._replies.send(id=self.id, chunk=_encoded(chunk).decode())

    def _end(self, outcome: object) -> bytes:
        """`outcome` is the output, or an exception. Returns the last line to send."""
        if self._unlogged:
            self._print("\n")
        self._has_ended = True
        if not isinstance(outcome, BaseException):
            try:
                # Neither needs escaping, and `json.dumps` would take longer than all the rest.
                return b'{"id":"%b","output":"%b"}\n' % (self.id.encode(), _encoded(outcome))
            except (TypeError, ValueError) as error:
                outcome = PermanentError(f"the output is not bytes, text or fit for JSON: {error}")
        self.log("".join(traceback.format_exception(outcome)).rstrip())
        return _line(id=self.id, error=f"{type(outcome).__name__}: {outcome}",
                     retryable=not isinstance(outcome, PermanentError),
                     retire=isinstance(outcome, MemoryError))
