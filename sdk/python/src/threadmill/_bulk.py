"""Many tasks over SubmitStream."""

import asyncio
import collections
import functools
import itertools
from typing import Any

from threadmill._connection import Connection
from threadmill._errors import Disconnected, Error, Refused
from threadmill._follow import check_retained, check_succeeded, output_of, run
from threadmill._runtime import cancel_all
from threadmill._session import Session
from threadmill._submission import Submission
from threadmill._types import Options
from threadmill._wire import MESSAGES, request_of, task_of

_LARGEST_ITEM = 1 << 20  # A larger one goes through Run.
_LARGEST_WINDOW = 4096  # The server takes no more from one stream.

_Item = tuple[Submission, asyncio.Future[Any]]  # The future is for its result.


async def fitting_window(session: Session, handler: str) -> int:
    """Half of the queue is left for others, unless the pool grows only once that is full."""
    pool = await session.repeat(lambda to: session.pool_of(to, handler))
    if pool is None:
        return 1
    grows_late = pool.growth == "queue_first" and pool.core_size < pool.max_size
    share = pool.queue_capacity if grows_late else (pool.queue_capacity + 1) // 2
    return _LARGEST_WINDOW if pool.queue_capacity < 0 else min(pool.max_size + share,
                                                               _LARGEST_WINDOW)


class _Stream:
    def __init__(self, connection: Connection, traceparent: str | None) -> None:
        self.connection = connection
        self._call = connection.open("stream_stream", "SubmitStream", traceparent=traceparent)
        self._unsent: collections.deque[_Item] = collections.deque()
        self._sent: dict[int, _Item] = {}  # By index.
        self._indexes = itertools.count()
        self._is_ending = False
        self._has_news = asyncio.Event()
        self._writer = asyncio.create_task(self._write())
        self.reader = asyncio.create_task(self._read())

    async def submit(self, submission: Submission) -> Any:
        answer = asyncio.get_running_loop().create_future()
        self._unsent.append((submission, answer))
        self._has_news.set()
        return await answer

    def end(self) -> None:
        """The server still answers what it has."""
        self._is_ending = True
        self._has_news.set()

    async def _write(self) -> None:
        while self._unsent or not self._is_ending:
            if requests := self._take_batch():
                await self._call.write(MESSAGES["SubmitStreamRequest"](items=requests))
            elif not self._is_ending:
                self._has_news.clear()
                await self._has_news.wait()
        await self._call.write(None)

    def _take_batch(self) -> list[Any]:
        requests = []
        size = 0
        while self._unsent and size < _LARGEST_ITEM:
            submission, answer = item = self._unsent.popleft()
            if not answer.cancelled():
                self._sent[next(self._indexes)] = item
                submission.sends += 1
                submission.is_unanswered = True
                requests.append(submission.request)
                size += submission.request.ByteSize()
        return requests

    async def _read(self) -> None:
        failure: Error = Disconnected("CONNECTION_LOST", "the stream ended early")
        try:
            async for response in self._call:
                for result in response.results:
                    submission, answer = self._sent.pop(result.index)
                    submission.is_unanswered = False
                    if not answer.done():
                        answer.set_result(result)
        except Error as error:
            failure = error
        finally:
            self._call.close()
            self._writer.cancel()
            for submission, answer in self._sent.values():
                submission.is_unanswered = False
                if not answer.done():
                    answer.set_exception(type(failure)(*failure.args))
            is_lost = isinstance(failure, Disconnected)
            for _, answer in self._unsent:
                if not answer.done():  # What was never sent is safe to repeat.
                    answer.set_exception(Disconnected("UNREACHABLE", failure.message) if is_lost
                                         else type(failure)(*failure.args))


class Bulk:
    """The tasks of one `map`."""

    def __init__(self, session: Session, handler: str, options: Options) -> None:
        self._session = session
        self._handler = handler
        self._options = options
        self._streams: list[_Stream] = []
        self._items: set[asyncio.Task[Any]] = set()
        self._lifetime = session.spawn(self._clean_up_when_cancelled())

    async def run(self, payload: bytes) -> bytes:
        if self._lifetime.cancelling():
            raise asyncio.CancelledError
        item = asyncio.current_task()
        assert item
        self._items.add(item)
        item.add_done_callback(self._items.discard)
        through_run = functools.partial(run, self._session, self._handler, payload, self._options)
        if len(payload) > _LARGEST_ITEM:
            return await output_of(through_run)
        submission = Submission(request_of(self._handler, self._options))
        submission.request.payload = payload
        submission.request.wait = True

        async def attempt(connection: Connection) -> Any:
            result = await self._stream_on(connection).submit(submission)
            if result.HasField("refusal"):
                raise Refused(result.refusal.reason, result.refusal.message, result.refusal.task_id)
            return result.task
        async with self._session.canceller.if_abandoned(submission):
            task = await self._session.repeat(attempt, submission)
        check_retained(task)
        check_succeeded(task_of(task))
        return bytes(task.output)

    async def close(self) -> None:
        """Returns once the unfinished tasks are cancelled."""
        await cancel_all({self._lifetime})

    async def _clean_up_when_cancelled(self) -> None:
        """By `close`, the client's `close` or the program's exit."""
        try:
            await asyncio.Event().wait()
        finally:
            # The streams stay open meanwhile, to tell which requests may still become tasks.
            await cancel_all(set(self._items))
            await cancel_all({stream.reader for stream in self._streams})

    def _stream_on(self, connection: Connection) -> _Stream:
        last = self._streams[-1] if self._streams else None
        if last and last.connection is connection and not last.reader.done():
            return last
        if last:
            last.end()
        self._streams = [*(stream for stream in self._streams if not stream.reader.done()),
                         _Stream(connection, self._options.get("traceparent"))]
        return self._streams[-1]
