"""The tasks of one `map`, over SubmitStream."""

import asyncio
import collections
import functools
from collections.abc import Coroutine
from typing import Any

from threadmill import _runtime
from threadmill._connection import Connection
from threadmill._errors import Error, TaskFailed
from threadmill._follow import check_retained, output_of, run
from threadmill._session import Session
from threadmill._stream import LARGEST_ITEM, Stream
from threadmill._submission import Submission
from threadmill._types import Options, Pool
from threadmill._wire import MESSAGES, request_of, task_of

_LARGEST_WINDOW = 4096  # The server takes no more from one stream.
# A message costs both sides more than a quick task does. So after each send, new items gather for
# this long, unless the caller waits while the server is about to run out of items.
_GATHER_SECONDS = 0.01
_MANY_IN_FLIGHT = 64
_REQUEST = MESSAGES["SubmitRequest"]
_SUCCEEDED = MESSAGES["Task"](state="TASK_STATE_SUCCEEDED").state


async def fitting_window(session: Session, handler: str) -> int:
    """Half of the queue is left for others, unless the pool grows only once that is full."""
    pool = await session.repeat(lambda to: session.pool_of(to, handler))
    if pool is None:
        return 1
    grows_late = pool.growth == "queue_first" and pool.core_size < pool.max_size
    share = pool.queue_capacity if grows_late else (pool.queue_capacity + 1) // 2
    return _LARGEST_WINDOW if pool.queue_capacity < 0 else min(pool.max_size + share,
                                                               _LARGEST_WINDOW)


class Item(Submission):
    """`outcome` is None until the task has ended. Then it is the output, or what to raise."""

    size = 0
    outcome: bytes | BaseException | None = None


def _output_in(task: Any) -> bytes:
    check_retained(task)
    if task.state != _SUCCEEDED:
        raise TaskFailed(task_of(task))
    output: bytes = task.output
    return output


class Bulk:
    """All but `add` is for the runtime's thread.

    An item costs no coroutine and no future, unless it is large or its first send fails.
    """

    def __init__(self, session: Session, handler: str, options: Options) -> None:
        self._session = session
        self._handler = handler
        self._options = options
        self._template = request_of(handler, options)
        self._template.wait = True
        self._added: collections.deque[Item] = collections.deque()
        self._is_woken = False
        self._has_added = asyncio.Event()
        self._has_gathered = asyncio.Event()
        self._has_outcome = asyncio.Event()
        self._streams: list[Stream] = []
        self._first_sends: dict[Item, Connection] = {}
        self._coroutines: set[asyncio.Task[None]] = set()
        self._lifetime = session.spawn(self._send_until_cancelled())

    def add(self, payload: bytes) -> Item:
        item = Item(_REQUEST())
        item.request.CopyFrom(self._template)
        item.request.payload = payload
        item.size = len(payload)
        self._added.append(item)
        if not self._is_woken:
            self._is_woken = True
            _runtime.call_soon(self._has_added.set)
        return item

    async def wait(self, item: Item) -> None:
        """It is cancelled if the client is closed."""
        if len(self._first_sends) < max(len(self._added), _MANY_IN_FLIGHT):
            self._has_gathered.set()
        while item.outcome is None:
            if self._lifetime.done() or self._lifetime.cancelling():
                raise asyncio.CancelledError
            self._has_outcome.clear()
            await self._has_outcome.wait()

    async def close(self) -> None:
        """Returns once the unfinished tasks are cancelled."""
        await _runtime.cancel_all({self._lifetime})

    async def _send_until_cancelled(self) -> None:
        """By `close`, the client's `close` or the program's exit."""
        try:
            while True:
                await self._has_added.wait()
                self._has_added.clear()
                self._is_woken = False
                await self._send([self._added.popleft() for _ in range(len(self._added))])
                self._has_gathered.clear()
                timer = asyncio.get_running_loop().call_later(_GATHER_SECONDS,
                                                              self._has_gathered.set)
                await self._has_gathered.wait()
                timer.cancel()
        finally:
            self._has_outcome.set()
            # The streams stay open meanwhile, to tell which requests may still become tasks.
            await asyncio.gather(_runtime.cancel_all(set(self._coroutines)),
                                 self._session.canceller.abandon(list(self._first_sends)))
            await _runtime.cancel_all({stream.reader for stream in self._streams})

    async def _send(self, items: list[Item]) -> None:
        async def open_stream(connection: Connection) -> tuple[Stream, Pool | None]:
            pool = await self._session.pool_of(connection, self._handler)
            return self._stream_on(connection), pool
        try:
            stream, pool = await self._session.repeat(open_stream)
        except Exception as error:
            for item in items:
                self._settle(item, error)
            return
        for item in items:
            if item.size > LARGEST_ITEM:
                self._settle_later(item, output_of(functools.partial(
                    run, self._session, self._handler, item.request.payload, self._options)))
            else:
                item.identify(pool)
                self._first_sends[item] = stream.connection
                stream.add(item, self._on_first_answer)

    def _on_first_answer(self, item: Item, answer: Any) -> None:
        connection = self._first_sends.pop(item)
        if not isinstance(answer, Error):
            try:
                self._settle(item, _output_in(answer))
            except Error as error:
                self._settle(item, error)
        elif not self._lifetime.cancelling():
            self._settle_later(item, self._send_again(item, (connection, answer)))

    async def _send_again(self, item: Item, failed: tuple[Connection, Error]) -> bytes:
        async with self._session.canceller.if_abandoned(item):
            return _output_in(await self._session.repeat(
                lambda connection: self._stream_on(connection).submit(item), item, failed=failed))

    def _settle(self, item: Item, outcome: bytes | BaseException) -> None:
        item.outcome = outcome
        self._has_outcome.set()

    def _settle_later(self, item: Item, output: Coroutine[Any, Any, bytes]) -> None:
        def on_done(done: asyncio.Task[Any]) -> None:
            self._coroutines.discard(done)
            if not done.cancelled():
                self._settle(item, done.exception() or done.result())
        task: asyncio.Task[Any] = asyncio.create_task(output)
        self._coroutines.add(task)
        task.add_done_callback(on_done)

    def _stream_on(self, connection: Connection) -> Stream:
        last = self._streams[-1] if self._streams else None
        if last and last.connection is connection and not last.reader.done():
            return last
        if last:
            last.end()
        self._streams = [*(stream for stream in self._streams if not stream.reader.done()),
                         Stream(connection, self._options.get("traceparent"))]
        return self._streams[-1]
