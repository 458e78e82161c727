"""Requests that the server may send while a task runs, and may take back until they are read."""

import os
import select
from collections.abc import Iterator

from threadmill.worker._replies import Replies
from threadmill.worker._task import Task

_LENGTH_DIGITS = 10
_SHORTEST_LINE = 256

_cancels = os.environ.get("THREADMILL_CANCELS", "")


def is_offered() -> bool:
    """Whether the server can send requests ahead. The worker must run one task at a time."""
    return bool(_cancels) and os.environ.get("THREADMILL_CONCURRENCY") == "1"


def read_lines(descriptor: int, replies: Replies) -> Iterator[bytes]:
    """Gives each line's JSON. To read any of a line is to begin its task, so none is buffered."""
    while not replies.has_retired and (line := os.read(descriptor, _SHORTEST_LINE)):
        if len(line) < _SHORTEST_LINE:
            line = _read_rest(descriptor, line, _SHORTEST_LINE)
        if (size := int(line[:_LENGTH_DIGITS])) > _SHORTEST_LINE:
            line = _read_rest(descriptor, line, size)
        yield line[_LENGTH_DIGITS:]
    # The server takes back what is unread, and then closes the FIFO.
    closing = select.poll()
    closing.register(descriptor, select.POLLHUP)
    closing.poll()


def _read_rest(descriptor: int, start: bytes, size: int) -> bytes:
    pieces, missing = [start], size - len(start)
    while missing:
        if not (piece := os.read(descriptor, min(missing, 64 << 10))):
            raise SystemExit()  # The server has closed the FIFO, as it does to end a worker.
        pieces.append(piece)
        missing -= len(piece)
    return b"".join(pieces)


def read_cancel(task: Task) -> None:
    if os.path.exists(f"{_cancels}/{task.id}"):
        task._is_cancelled = True
