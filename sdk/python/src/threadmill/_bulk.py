"""Many tasks over SubmitStream."""

import asyncio
import functools
from typing import Any

from threadmill._connection import Connection
from threadmill._errors import Disconnected, Error, Refused
from threadmill._follow import check_retained, check_succeeded, output_of, run
from threadmill._session import Session, Submission
from threadmill._types import Options
from threadmill._wire import MESSAGES, request_of, task_of

_LARGEST_ITEM = 1 << 20  # A larger one goes through Run.
_LARGEST_WINDOW = 4096  # The server takes no more from one stream.


class _Stream:
    def __init__(self, session: Session, connection: Connection, traceparent: str | None) -> None:
        self.connection = connection
        self._call = connection.open("stream_stream", "SubmitStream", traceparent=traceparent)
        self._unsent: asyncio.Queue[Any] = asyncio.Queue()
        self._answers: dict[int, asyncio.Future[Any]] = {}
        self._count = 0
        self._writer = session.spawn(self._write())
        self.reader = session.spawn(self._read())

    async def submit(self, request: Any) -> Any:
        answer = self._answers[self._count] = asyncio.get_running_loop().create_future()
        self._count += 1
        self._unsent.put_nowait(request)
        return await answer

    def end(self) -> None:
        """The server still answers what it has."""
        self._unsent.put_nowait(None)

    async def _write(self) -> None:
        while True:
            items = [await self._unsent.get()]
            size = 0
            while not self._unsent.empty() and size < _LARGEST_ITEM:
                size += items[-1].ByteSize() if items[-1] else 0
                items.append(self._unsent.get_nowait())
            batch = MESSAGES["SubmitStreamRequest"](items=[item for item in items if item])
            await self.connection.write(self._call, batch)
            if items[-1] is None:
                await self.connection.write(self._call, None)

    async def _read(self) -> None:
        failure: Error = Disconnected("CONNECTION_LOST", "the stream ended early")
        try:
            with self.connection.translating():
                async for response in self._call:
                    for result in response.results:
                        if not (answer := self._answers.pop(result.index)).done():
                            answer.set_result(result)
        except Error as error:
            failure = error
        finally:
            self._call.cancel()
            self._writer.cancel()
            for answer in self._answers.values():
                if not answer.done():
                    answer.set_exception(type(failure)(*failure.args))


class Bulk:
    """The tasks of one `map`."""

    def __init__(self, session: Session, handler: str, options: Options) -> None:
        if "request_id" in options:
            raise ValueError("map takes no request_id, since each task would need its own")
        self._session = session
        self._handler = handler
        self._options = options
        self._streams: list[_Stream] = []

    async def window(self) -> int:
        """Half of the queue is left for others, unless the pool grows only once that is full."""
        pool = await self._session.repeat(lambda to: self._session.pool_of(to, self._handler))
        if pool is None:
            return 1
        grows_late = pool.growth == "queue_first" and pool.core_size < pool.max_size
        share = pool.queue_capacity if grows_late else (pool.queue_capacity + 1) // 2
        return _LARGEST_WINDOW if pool.queue_capacity < 0 else min(pool.max_size + share,
                                                                   _LARGEST_WINDOW)

    async def run(self, payload: bytes) -> bytes:
        through_run = functools.partial(run, self._session, self._handler, payload, self._options)
        if len(payload) > _LARGEST_ITEM:
            return await output_of(through_run)
        submission = Submission(request_of(self._handler, self._options))
        submission.request.payload = payload
        submission.request.wait = True

        async def attempt(connection: Connection) -> Any:
            result = await self._stream_on(connection).submit(submission.request)
            if result.HasField("refusal"):
                raise Refused(result.refusal.reason, result.refusal.message, result.refusal.task_id)
            return result.task
        async with self._session.cancelling(submission):
            task = await self._session.repeat(attempt, submission)
        check_retained(task)
        check_succeeded(task_of(task))
        return bytes(task.output)

    async def close(self) -> None:
        for stream in self._streams:
            stream.reader.cancel()

    def _stream_on(self, connection: Connection) -> _Stream:
        last = self._streams[-1] if self._streams else None
        if last and last.connection is connection and not last.reader.done():
            return last
        if last:
            last.end()
        self._streams = [*(stream for stream in self._streams if not stream.reader.done()),
                         _Stream(self._session, connection, self._options.get("traceparent"))]
        return self._streams[-1]
