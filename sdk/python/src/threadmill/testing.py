"""Runs an app's tasks in a test's own process, with no server."""

import contextlib
import inspect
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from threadmill._inline import InlineClient
from threadmill._inline_task import InlineHandler
from threadmill._types import Task

if TYPE_CHECKING:
    from threadmill._app import App

__all__ = ["Inline", "inline"]

known_apps: "weakref.WeakSet[App]" = weakref.WeakSet()  # A fork may call a function of any app.


class Inline:
    """`tasks` has each task that was made so far, in the order in which they ended."""

    def __init__(self, stand_ins: Mapping[str, Callable[[Any], Any]]) -> None:
        self.tasks: list[Task] = []
        self._clients: dict[App, InlineClient] = {}
        self._stand_ins = stand_ins

    def _client_of(self, app: "App") -> InlineClient:
        return self._clients.setdefault(app, InlineClient(app, self.tasks, self._find))

    def _find(self, name: str) -> InlineHandler | None:
        if function := self._stand_ins.get(name):
            is_async = inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
            return InlineHandler(name, function, is_async)
        app = next((each for each in known_apps if name in each._definitions), None)
        return self._client_of(app).find(name) if app else None


_active: list[Inline] = []


@contextlib.contextmanager
def inline(handlers: Mapping[str, Callable[[Any], Any]] | None = None) -> Iterator[Inline]:
    """Meanwhile `run`, `start` and `map` call the function at once, on any thread of the process.

    Arguments and results pass through JSON, and attempts are repeated up to `max_attempts`, as on
    a server. There are no delays, time-outs, schedules or follow-ups, and a batch has one item.

    A fork's children run one after another. `handlers` has a stand-in for each handler that a fork
    names and no app has, such as a command. It takes a task, as the function of a worker does.
    """
    _active.append(current := Inline(handlers or {}))
    try:
        yield current
    finally:
        _active.remove(current)


def inline_client(app: "App") -> InlineClient | None:
    return _active[-1]._client_of(app) if _active else None
