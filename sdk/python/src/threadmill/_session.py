"""Which replica a client talks to, and when a call may be made again."""

import asyncio
import contextlib
import ctypes
import itertools
import os
import random
import time
import uuid
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from typing import Any, TypeVar

from threadmill._connection import Connection
from threadmill._errors import Error, OutputRestarted
from threadmill._runtime import cancel_all, spawn
from threadmill._types import Pool, Tls
from threadmill._wire import MESSAGES

T = TypeVar("T")

_FULL = {"POOL_FULL", "PENDING_LIMIT", "KEY_FULL", "QUEUE_DELAY"}
_AWAY = {"POOL_SHUT_DOWN", "STORE_UNAVAILABLE", "UNREACHABLE", "CONNECTION_LOST"}
_CANCEL_SECONDS = 10
_STEADY_SECONDS = 5  # A connection that lasted this long has ended the outage before it.

_sessions: "weakref.WeakSet[Session]" = weakref.WeakSet()
# Freeing a channel or a call in a forked child would act on its parent's connection.
os.register_at_fork(
    after_in_child=lambda: ctypes.pythonapi.Py_IncRef(ctypes.py_object(list(_sessions))))


class Submission:
    """A request, and what is known of its task."""

    def __init__(self, request: Any, task_id: str = "") -> None:
        self.request = request
        self.task_id = task_id
        self.is_durable = False
        self.has_ended = False

    def may_run_twice(self, error: Error) -> bool:
        """Whether the task may exist, with nothing by which a repeat would be sure to find it."""
        may_exist = error.task_id or error.reason in ("CONNECTION_LOST", "STORE_UNAVAILABLE")
        return bool(may_exist and self.request and not self.is_durable)


class Session:
    """For the runtime's thread alone."""

    def __init__(self, address: str | Sequence[str] | None, token: str | None, tls: Tls | None,
                 patience: float, wait_for_room: bool) -> None:
        address = address or os.environ.get("THREADMILL_ADDRESS") or "127.0.0.1:50051"
        addresses = itertools.cycle([address] if isinstance(address, str) else address)
        self._connections = map(lambda each: Connection(each, token, tls), addresses)
        self._patience = patience
        self._wait_for_room = wait_for_room
        self._connection: Connection | None = None
        self._reading_pools = asyncio.Lock()
        self._tasks: set[asyncio.Task[Any]] = set()
        _sessions.add(self)

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = spawn(work)
        self.track(task)
        return task

    def track(self, task: asyncio.Task[Any] | None) -> None:
        """Has `close` cancel it."""
        assert task
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def close(self) -> None:
        await cancel_all(set(self._tasks))
        if connection := self._connection:
            self._connection = None
            await connection.close()

    async def pool_of(self, connection: Connection, handler: str) -> Pool | None:
        async with self._reading_pools:
            if not connection.known_pool(handler):
                await connection.read_pools()
        return connection.known_pool(handler)

    async def call(self, method: str, **fields: Any) -> Any:
        """For a method that is safe to repeat."""
        request = MESSAGES[method + "Request"](**fields)
        return await self.repeat(lambda connection: connection.call(method, request))

    async def repeat(self, attempt: Callable[[Connection], Awaitable[T]],
                     submission: Submission | None = None) -> T:
        """Tries again while the server is full or away, unless a task might then run twice."""
        away_since = None
        pause = 0.01
        while True:
            connection = self._connection = self._connection or next(self._connections)
            began = time.monotonic()
            try:
                if submission and not submission.task_id:
                    await self._identify(connection, submission)
                return await attempt(connection)
            except Error as error:
                if error.reason in _AWAY:
                    if self._connection is connection:
                        self._connection = None
                    now = time.monotonic()
                    was_steady = error.reason != "UNREACHABLE" and now - began > _STEADY_SECONDS
                    away_since = now if away_since is None or was_steady else away_since
                    if submission:
                        error.task_id = error.task_id or submission.task_id
                    if now - away_since >= self._patience or (
                            submission and submission.may_run_twice(error)):
                        raise
                elif error.reason in _FULL and self._wait_for_room:
                    away_since = None
                else:
                    raise
            await asyncio.sleep(random.uniform(pause / 2, pause))
            pause = min(2 * pause, 1)

    async def _identify(self, connection: Connection, submission: Submission) -> None:
        request = submission.request
        pool = await self.pool_of(connection, request.handler)
        submission.is_durable = bool(pool and pool.durable)
        if submission.is_durable and not request.request_id:
            request.request_id = uuid.uuid4().hex

    @contextlib.asynccontextmanager
    async def cancelling(self, submission: Submission) -> AsyncIterator[None]:
        """If the caller gives up. The server does that only for a task with no request_id."""
        try:
            yield
        except (asyncio.CancelledError, OutputRestarted):
            if submission.request.request_id and not submission.has_ended:
                with contextlib.suppress(Error, TimeoutError):
                    cancel = asyncio.create_task(self._cancel(submission))
                    await asyncio.wait_for(cancel, _CANCEL_SECONDS)
            raise

    async def _cancel(self, submission: Submission) -> None:
        ids = [submission.task_id] if submission.task_id else []
        for pause in (0, 0.5):  # It may still be on its way in.
            if not ids:
                await asyncio.sleep(pause)
                found = await self.call(
                    "ListTasks", filter={"request_id": submission.request.request_id})
                ids = [task.id for task in found.tasks]
        for task_id in ids:
            await self.call("CancelTask", id=task_id)
