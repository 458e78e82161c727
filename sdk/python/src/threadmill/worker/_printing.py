"""Sends what a task prints to that task's log alone, though others run beside it."""

import contextvars
import sys
from typing import Any, TextIO, cast

from threadmill.worker._task import Task

current_task: contextvars.ContextVar[Task | None] = contextvars.ContextVar("task", default=None)


class _TaskStream:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        task = current_task.get()
        if task is None or task._has_ended:
            return self._stream.write(text)
        task._print(text)
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def redirect() -> None:
    sys.stdout = cast(TextIO, _TaskStream(sys.stdout))
    sys.stderr = cast(TextIO, _TaskStream(sys.stderr))
