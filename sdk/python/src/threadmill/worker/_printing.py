"""Sends what a task prints to that task's log alone, though others run beside it."""

import contextvars
import io
import os
import sys
from collections.abc import Iterable
from typing import Any, TextIO, cast

from threadmill.worker import _process
from threadmill.worker._task import Task, listen_to_children

Work = Task | list[Task]  # A list is a batch.

current_work: contextvars.ContextVar[Work | None] = contextvars.ContextVar("work", default=None)


class _TaskStream:
    """A batch prints to the real stream, which the server adds to each held task's log."""

    def __init__(self, stream: TextIO) -> None:
        cast(io.TextIOWrapper, stream).reconfigure(line_buffering=True, errors="backslashreplace")
        self._stream = stream

    def write(self, text: str) -> int:
        task = current_work.get()
        if not isinstance(task, Task) or task._has_ended:
            return self._stream.write(text)
        task._print(text)
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def flush(self) -> None:
        if isinstance(task := current_work.get(), Task):
            task._flush()
        self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _before_fork() -> None:
    if (work := current_work.get()) and not _process.is_forked_child:
        listen_to_children([work] if isinstance(work, Task) else work)


def _after_fork_in_child() -> None:
    if isinstance(task := current_work.get(), Task):
        task._unlogged = ""  # The parent logs it.


def redirect() -> None:
    sys.stdout = cast(TextIO, _TaskStream(sys.stdout))
    sys.stderr = cast(TextIO, _TaskStream(sys.stderr))
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork_in_child)
