"""One task under `testing.inline`."""

import binascii
import io
import json
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from threadmill._types import Children, Progress, Task
from threadmill.worker._calls import Calls, Function
from threadmill.worker._replies import Replies


@dataclass(frozen=True)
class InlineHandler:
    """A function of an app, or a test's stand-in for another handler."""

    name: str
    serve: Function
    is_async: bool
    is_json: bool = False
    max_attempts: int = 1
    context: Callable[[], Any] = lambda: None


Attempt = tuple[InlineHandler, Calls, Any]  # The last is the work that `Calls` holds.


class InlineTask:
    """It plays the server's part for one task, so that the worker's own code runs each attempt."""

    def __init__(self, handler: InlineHandler, payload: bytes, options: dict[str, Any],
                 parent_id: str = "") -> None:
        self.id = "inline-" + uuid.uuid4().hex
        self.handler = handler
        self.payload = payload
        self.options = options
        self.output = b""
        self.fork: dict[str, Any] | None = None
        self.state, self.reason, self.message = "running", "", ""
        self.progress: Progress | None = None
        self.children: Children | None = None
        self.level = 0  # How many of its ancestors, itself included, are children.
        self.then_count = 0  # How many are a `then`.
        self._parent_id = parent_id
        self._create_time = datetime.now(UTC)
        self._attempt = 0
        self._log = ""

    def attempts(self) -> Iterator[Attempt]:
        """The caller makes the call that each stands for, before it asks for the next."""
        most = self.handler.max_attempts
        last: dict[str, Any] = {"retryable": True}
        while last.get("retryable") and self._attempt < most:
            self._attempt += 1
            lines = io.BytesIO()
            calls = Calls(self.handler.context(), Replies(lines))
            yield self.handler, calls, calls.take({
                "params": {}, **self.options, "id": self.id, "handler": self.handler.name,
                "payload": binascii.b2a_base64(self.payload), "attempt": self._attempt,
                "max_attempts": most})
            self.output = b""
            for last in map(json.loads, lines.getvalue().splitlines()):
                self._read(last)
        if "error" in last:
            self.fail("INVALID_INPUT" if last.get("invalid") else "WORKER_ERROR", last["error"])
        elif "fork" in last:
            self.fork = last["fork"]
        else:
            self.state = "succeeded"

    def fail(self, reason: str, message: str) -> None:
        self.state, self.reason, self.message = "failed", reason, message

    def record(self) -> Task:
        """For when it has ended."""
        return Task(self.id, self.handler.name, "", self.state, self.reason, self.message, 0,
                    self._attempt, self.options.get("request_id", ""), self.options.get("key", ""),
                    self._create_time, datetime.now(UTC), self._log.encode(), self.progress,
                    self._parent_id, self.children)

    def _read(self, line: dict[str, Any]) -> None:
        self._log += line.get("log", "")
        self.output += binascii.a2b_base64(line.get("chunk") or line.get("output") or "")
        if "progress" in line:
            self.progress = Progress(line["progress"], line["message"])
