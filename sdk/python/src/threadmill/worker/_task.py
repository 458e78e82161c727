"""A task, as the function sees it, and its lines to the server."""

import binascii
import functools
import os
from collections.abc import Callable
from typing import Any, SupportsFloat

from threadmill._errors import ChildFailed
from threadmill.worker import _process
from threadmill.worker._children import Children, Update
from threadmill.worker._fork import Fork
from threadmill.worker._output import InvalidInput, PermanentError, Retry, base64_of
from threadmill.worker._replies import Replies, line_of

_LONGEST_UNLOGGED = 4096  # Characters. Printed text with no newline is logged once it is longer.


class Task:
    """`context` is what the set-up function returned. Long work should check `cancelled`."""

    _unlogged = ""  # Printed, with no newline yet.
    _is_line_ended = False  # A flush has logged the current line, and the server has ended it.
    _children: Children | None = None
    _has_ended = False
    _is_cancelled = False
    _read_cancels: Callable[["Task"], None] | None = None  # Set if no thread reads them meanwhile.
    _on_cancel: Callable[["Task"], None] | None = None  # It is called by the thread that reads one.

    def __init__(self, request: dict[str, Any], context: Any, replies: Replies) -> None:
        self.id: str = request["id"]
        self.payload = binascii.a2b_base64(request["payload"])
        self.params: dict[str, str] = request["params"]
        self.traceparent: str | None = request.get("traceparent")
        self.handler: str = request.get("handler", "")
        self.attempt: int = request.get("attempt", 1)
        self.max_attempts: int = request.get("max_attempts", 1)
        self.key: str = request.get("key", "")
        self.content_type: str = request.get("content_type", "")
        self.client: str = request.get("client", "")
        self.context = context
        self._results: list[dict[str, Any]] | None = request.get("results")
        self._replies = replies

    @functools.cached_property
    def results(self) -> list[bytes | ChildFailed] | None:
        """In the `then` of a fork: each child's output, in order. In any other task it is None."""
        if self._results is None:
            return None
        return [ChildFailed.from_json(each) if "error" in each
                else binascii.a2b_base64(each["output"]) for each in self._results]

    @property
    def cancelled(self) -> bool:
        if self._read_cancels and not self._is_cancelled:
            self._read_cancels(self)
        return self._is_cancelled

    def progress(self, fraction: SupportsFloat, message: str = "") -> None:
        self._send({"progress": min(1.0, max(0.0, float(fraction))), "message": str(message)})

    def log(self, text: str) -> None:
        """Once the task has ended, the text goes to the worker's standard error."""
        line = str(text).removesuffix("\n") + "\n"
        if not self._send({"log": line}):
            os.write(2, line.encode(errors="replace"))

    def _send(self, update: Update) -> bool:
        """False means that the task has ended. The server would take the line for another's."""
        if _process.is_forked_child:
            return self._children is not None and self._children.send(self.id, update)
        with self._replies.lock:
            if not self._has_ended:
                self._replies.send(line_of(id=self.id, **update))
            return not self._has_ended

    def _print(self, text: str) -> None:
        if text and self._is_line_ended:
            self._is_line_ended = False
            text = text.removeprefix("\n")
        lines, newline, self._unlogged = (self._unlogged + text).rpartition("\n")
        if newline:
            self.log(lines + newline)
        if len(self._unlogged) > _LONGEST_UNLOGGED:
            self._flush()

    def _flush(self) -> None:
        text, self._unlogged = self._unlogged, ""
        if text:
            self._is_line_ended = True
            self.log(text)

    def _write(self, chunk: object) -> None:
        if _process.is_forked_child:
            raise RuntimeError("a forked process cannot yield the task's output")
        self._send({"chunk": base64_of(chunk).decode()})

    def _end(self, outcome: object) -> bytes:
        """`outcome` is the output, a fork or an exception. Returns the last lines to send."""
        if self._children:
            self._children.close()
        if self._unlogged:
            self._flush()
        self._has_ended = True
        if isinstance(outcome, Fork):
            return b'{"id":"%b","fork":%b}\n' % (self.id.encode(), outcome._json)
        if not isinstance(outcome, BaseException):
            try:
                # Neither needs escaping, and `json.dumps` would take longer than all the rest.
                return b'{"id":"%b","output":"%b"}\n' % (self.id.encode(), base64_of(outcome))
            except Exception as error:
                outcome = error
        if isinstance(outcome, InvalidInput):
            return line_of(id=self.id, error=str(outcome) or "the input is invalid", invalid=True)
        report = _process.report_of(outcome)
        self._replies.has_retired |= isinstance(outcome, MemoryError)
        return line_of(id=self.id, log="".join(report.format())) + line_of(
            id=self.id, error=f"{type(outcome).__name__}: {report}",
            retryable=not isinstance(outcome, PermanentError),
            retry_after=outcome.after if isinstance(outcome, Retry) else None,
            retire=isinstance(outcome, MemoryError))


def listen_to_children(tasks: list[Task]) -> None:
    """Call it before a fork, with one task or the whole of a batch."""
    first = tasks[0]
    with first._replies.lock:
        if not first._children and not first._has_ended:
            children = Children({task.id: task._send for task in tasks})
            for task in tasks:
                task._children = children
