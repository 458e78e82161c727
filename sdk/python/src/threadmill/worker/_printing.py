"""Sends what a task prints to that task's log alone, though others run beside it."""

import io
import os
import sys
from collections.abc import Iterable
from typing import Any, TextIO, cast

from threadmill.worker import _process
from threadmill.worker._current import current_batch
from threadmill.worker._task import listen_to_children


class _TaskStream:
    """What a batch prints goes to the log of each of its tasks."""

    def __init__(self, stream: TextIO) -> None:
        cast(io.TextIOWrapper, stream).reconfigure(line_buffering=True, errors="backslashreplace")
        self._stream = stream

    def write(self, text: str) -> int:
        tasks = [task for task in current_batch() if not task._has_ended]
        if not tasks:
            return self._stream.write(text)
        for task in tasks:
            task._print(text)
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def flush(self) -> None:
        for task in current_batch():
            task._flush()
        self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def flush() -> None:
    """For when a task has ended, and so has logged what it printed."""
    for stream in sys.stdout, sys.stderr:
        (stream._stream if isinstance(stream, _TaskStream) else stream).flush()


def _before_fork() -> None:
    if (tasks := current_batch()) and not _process.is_forked_child:
        listen_to_children(tasks)


def _after_fork_in_child() -> None:
    for task in current_batch():
        task._unlogged = ""  # The parent logs it.


def redirect() -> None:
    sys.stdout = cast(TextIO, _TaskStream(sys.stdout))
    sys.stderr = cast(TextIO, _TaskStream(sys.stderr))
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork_in_child)
