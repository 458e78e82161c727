"""Runs an app's tasks in a test's own process, with no server."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from threadmill._inline import InlineClient
from threadmill._types import Task

if TYPE_CHECKING:
    from threadmill._app import App

__all__ = ["Inline", "inline"]


class Inline:
    """`tasks` has each task that was made so far, in the order in which they ended."""

    def __init__(self) -> None:
        self.tasks: list[Task] = []
        self._clients: dict[App, InlineClient] = {}


_active: list[Inline] = []


@contextlib.contextmanager
def inline() -> Iterator[Inline]:
    """Meanwhile `run`, `start` and `map` call the function at once, on any thread of the process.

    Arguments and results pass through JSON, and attempts are repeated up to `max_attempts`, as on
    a server. There are no delays, time-outs, schedules or follow-ups, and a batch has one item.
    """
    _active.append(current := Inline())
    try:
        yield current
    finally:
        _active.remove(current)


def inline_client(app: "App") -> InlineClient | None:
    if not _active:
        return None
    current = _active[-1]
    return current._clients.setdefault(app, InlineClient(app, current.tasks))
