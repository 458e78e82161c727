"""Which replica a client talks to, and when a call may be made again."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any, TypeVar

from threadmill import _access, _cancelling
from threadmill._connection import Connection
from threadmill._errors import Error
from threadmill._runtime import cancel_all, sessions, spawn
from threadmill._submission import Submission
from threadmill._types import Pool, Tls
from threadmill._wire import MESSAGES

T = TypeVar("T")

_FULL = {"POOL_FULL", "PENDING_LIMIT", "KEY_FULL", "QUEUE_DELAY"}
_AWAY = {"POOL_SHUT_DOWN", "STORE_UNAVAILABLE", "UNREACHABLE", "CONNECTION_LOST"}
_STEADY_SECONDS = 5  # A connection that lasted this long has ended the outage before it.


class Session:
    """For the runtime's thread alone."""

    def __init__(self, address: str | Sequence[str] | None, token: str | None, tls: Tls | None,
                 patience: float, wait_for_room: bool) -> None:
        self._targets = _access.Targets(address, tls)
        self._token = _access.token_from_environment() if token is None else token
        self._patience = patience
        self._wait_for_room = wait_for_room
        self._connection: Connection | None = None
        self._reading_pools = asyncio.Lock()
        self._tasks: set[asyncio.Task[Any]] = set()
        self.canceller = _cancelling.Canceller(self._call_to_cancel)
        sessions.add(self)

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
                     submission: Submission | None = None, *, is_cancel: bool = False,
                     failed: tuple[Connection, Error] | None = None) -> T:
        """Tries again while the server is full or away, unless a task might then run twice.

        `failed` is the outcome of a first try, if the caller has made one itself.
        """
        patience = _cancelling.PATIENCE if is_cancel else self._patience
        away_since = None
        pause = 0.01
        while True:
            connection = failed[0] if failed else self._connect()
            began = time.monotonic()
            sends = submission.sends if submission and not failed else 0
            try:
                if failed:
                    raise failed[1]
                if submission and not submission.task_id:
                    submission.identify(await self.pool_of(connection, submission.request.handler))
                return await attempt(connection)
            except Error as error:
                failed = None
                if error.reason in _AWAY:
                    if self._connection is connection:
                        self._connection = None
                    now = time.monotonic()
                    was_steady = error.reason != "UNREACHABLE" and now - began > _STEADY_SECONDS
                    away_since = now if away_since is None or was_steady else away_since
                    if submission:
                        error.task_id = error.task_id or submission.task_id
                    if now - away_since >= patience or (
                            submission and submission.may_run_twice(error)):
                        raise
                elif error.reason in _FULL and (self._wait_for_room or is_cancel):
                    away_since = None
                    if submission and not error.task_id:
                        submission.sends = sends
                else:
                    raise
            await asyncio.sleep(random.uniform(pause / 2, pause))
            pause = min(2 * pause, 1)

    def _connect(self) -> Connection:
        if not self._connection:
            self._connection = Connection(self._targets.next(), self._token)
        return self._connection

    async def _call_to_cancel(self, method: str, **fields: Any) -> Any:
        request = MESSAGES[method + "Request"](**fields)
        return await self.repeat(lambda to: to.call(method, request), is_cancel=True)
