"""A set of functions that one worker program serves."""

import functools
import re
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from datetime import timedelta
from typing import Any, ParamSpec, TypedDict, TypeVar, Unpack, overload

from threadmill import aio, testing
from threadmill._callers import BatchFunction, Function
from threadmill._client import Client
from threadmill._decorators import Arguments, Awaited, BatchDecorator, Decorator, Returning
from threadmill._definition import Definition
from threadmill._types import Options, Tls
from threadmill.worker._fork import Fork

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")
Setup = TypeVar("Setup", bound=Callable[[], Any])

Seconds = float | timedelta

_NAME = re.compile(r"\w[\w.-]{0,62}", re.ASCII)


class Settings(TypedDict, total=False):
    """What `@app.task` takes. The server's configuration prevails over these."""

    name: str
    timeout: Seconds
    max_attempts: int
    initial_backoff: Seconds
    max_backoff: Seconds
    breaker: int  # So many failures in a row open it.
    probe_every: Seconds
    redeliver: bool
    on_end: str
    batch_wait: Seconds
    cron: str
    time_zone: str
    every: Seconds


# Where each setting goes, among the keys of a handler or of a schedule.
_HANDLER_KEYS = {
    "timeout": "timeout", "max_attempts": "retry.max_attempts",
    "initial_backoff": "retry.initial_backoff", "max_backoff": "retry.max_backoff",
    "breaker": "breaker.failures", "probe_every": "breaker.probe_every", "redeliver": "redeliver",
    "on_end": "on_end", "batch": "batch.size", "batch_wait": "batch.wait"}
_SCHEDULE_KEYS = {"cron": "cron", "time_zone": "time_zone", "every": "every"}
_DURATIONS = {"timeout", "initial_backoff", "max_backoff", "probe_every", "batch_wait", "every"}


class App:
    """`concurrency` is how many tasks one worker process runs at once. The rest is as in `Client`.

    It connects at the first call.
    """

    def __init__(self, address: str | Sequence[str] | None = None, *, concurrency: int = 1,
                 token: str | None = None, tls: Tls | None = None, patience: float = 60,
                 wait_for_room: bool = True) -> None:
        self.concurrency = concurrency
        self._definitions: dict[str, Definition] = {}
        self._setup: Callable[[], Any] | None = None
        self._clients = _Clients(self, address, token=token, tls=tls, patience=patience,
                                 wait_for_room=wait_for_room)
        testing.known_apps.add(self)

    @overload
    def task(self, function: Callable[P, Awaited[Fork[R]]], /
             ) -> Function[P, R, Arguments, Awaited[Fork[R]]]: ...

    @overload
    def task(self,  # type: ignore[overload-overlap]
             function: Returning[P, Awaited[R | Fork[R]], T], /
             ) -> Function[P, R, Arguments, T]: ...

    @overload
    def task(self, function: Callable[P, Iterator[R]], /
             ) -> Function[P, list[R], Arguments, Iterator[R]]: ...

    @overload
    def task(self, function: Callable[P, AsyncIterator[R]], /
             ) -> Function[P, list[R], Arguments, AsyncIterator[R]]: ...

    @overload
    def task(self, function: Callable[P, Fork[R]], /) -> Function[P, R, Arguments, Fork[R]]: ...

    @overload
    def task(self, function: Returning[P, R | Fork[R], T], /) -> Function[P, R, Arguments, T]: ...

    @overload
    def task(self, /, *, batch: int, **settings: Unpack[Settings]) -> BatchDecorator: ...

    @overload
    def task(self, /, **settings: Unpack[Settings]) -> Decorator: ...

    def task(self, function: Any = None, /, **settings: Any) -> Any:
        """Makes a function a handler. With `batch` it takes a list of up to so many items."""
        if function is None:
            return lambda given: self.task(given, **settings)
        if not callable(function):
            raise TypeError(f"@app.task takes settings by name, as in name={function!r}")
        definition = _define(function, settings)
        if earlier := self._definitions.get(definition.name):
            raise ValueError(f"{_place_of(earlier.function)} and {_place_of(function)} are both "
                             f"named {definition.name}; give one another with name=")
        self._definitions[definition.name] = definition
        kind: Any = BatchFunction if definition.is_batch else Function
        made = kind(definition, self._clients, Options(content_type="application/json"))
        return functools.update_wrapper(made, function, updated=())

    def setup(self, function: Setup) -> Setup:
        """Each worker calls it once, before it takes a task. Its result is a task's `context`."""
        if self._setup:
            raise ValueError(f"the app has a set-up function already: {_place_of(self._setup)}")
        self._setup = function
        return function

    def _declaration(self) -> dict[str, Any]:
        definitions = self._definitions.values()
        return {"handlers": [each.declaration() for each in definitions],
                "schedules": [{"name": each.name, "handler": each.name, **each.schedule}
                              for each in definitions if each.schedule],
                "concurrency": self.concurrency}


class _Clients:
    def __init__(self, app: App, address: Any, **settings: Any) -> None:
        self._app = app
        self._plain = Client(address, **settings)
        self._aio = aio.Client(address, **settings)

    def plain(self) -> Any:
        return testing.inline_client(self._app) or self._plain

    def aio(self) -> Any:
        return inline.aio if (inline := testing.inline_client(self._app)) else self._aio


def _define(function: Callable[..., Any], settings: dict[str, Any]) -> Definition:
    name: Any = settings.get("name") or getattr(function, "__name__", "")
    if not _NAME.fullmatch(name):
        raise ValueError(f"{name!r} is not a handler's name; give name= up to 63 ASCII letters, "
                         "digits, _, . or -")
    if unknown := settings.keys() - {"name", *_HANDLER_KEYS, *_SCHEDULE_KEYS}:
        raise TypeError(f"@app.task has no setting {min(unknown)}; it has name, "
                        + ", ".join([*_HANDLER_KEYS, *_SCHEDULE_KEYS]))
    return Definition(name, function, _as_keys(settings, _HANDLER_KEYS),
                      _as_keys(settings, _SCHEDULE_KEYS))


def _as_keys(settings: dict[str, Any], paths: dict[str, str]) -> dict[str, Any]:
    keys: dict[str, Any] = {}
    for name, path in paths.items():
        if (value := settings.get(name)) is None:
            continue
        if isinstance(value, timedelta):
            value = value.total_seconds()
        if name in _DURATIONS:
            if not isinstance(value, int | float):
                raise TypeError(f"{name} must be seconds or a timedelta, not {value!r}")
            value = f"{value:f}s"
        section, _, key = path.rpartition(".")
        (keys.setdefault(section, {}) if section else keys)[key] = value
    return keys


def _place_of(function: Any) -> str:
    return f"{function.__module__}.{getattr(function, '__qualname__', function)}"
