"""Running or watching one task, through lost connections."""

import asyncio
import contextlib
import io
import shutil
import tempfile
from collections.abc import Awaitable, Callable, Iterator
from typing import IO, Any, cast

from threadmill._connection import Connection, refusal_of
from threadmill._errors import Disconnected, Error, TaskFailed
from threadmill._session import Session, Submission
from threadmill._types import Event, Log, Options, Output, Progress, Source, Task
from threadmill._wire import MESSAGES, request_of, task_of

Listener = Callable[[Event], Awaitable[None]]

_PIECE = 1 << 20
_KEPT_LOG = 64 << 10


@contextlib.contextmanager
def _rereadable(source: Source) -> Iterator[IO[bytes]]:
    """A refused payload must be sent again, so what cannot seek is first copied."""
    if isinstance(source, str | bytes | bytearray | memoryview):
        yield io.BytesIO(source.encode() if isinstance(source, str) else source)
    elif isinstance(source, io.IOBase) and source.seekable():
        yield cast(IO[bytes], source)
    else:
        with tempfile.SpooledTemporaryFile(_PIECE) as copy:
            if hasattr(source, "read"):
                shutil.copyfileobj(cast(IO[bytes], source), copy)
            else:
                for piece in source:
                    copy.write(piece)
            copy.seek(0)
            yield copy


class _Follower:
    def __init__(self, submission: Submission, listener: Listener) -> None:
        self._submission = submission
        self._listener = listener
        self._place = {"attempt": 0, "output_offset": 0, "log_offset": 0}
        self._log = b""

    async def watch(self, connection: Connection) -> Task:
        request = MESSAGES["WatchTaskRequest"](id=self._submission.task_id, **self._place)
        return await self.read(connection, connection.open("unary_stream", "WatchTask", request))

    async def read(self, connection: Connection, call: Any) -> Task:
        last = None
        try:
            with connection.translating():
                async for response in call:
                    event = self._note(response.event)
                    last = response.event.task if isinstance(event, Task) else None
                    if event:
                        await self._listener(event)
        finally:
            call.cancel()
        if last is None or not self._submission.has_ended:
            raise Disconnected("CONNECTION_LOST", "the task's events broke off")
        check_retained(last)
        return task_of(last, self._log)

    def _note(self, event: Any) -> Event | None:
        match event.WhichOneof("kind"):
            case "task":
                task = task_of(event.task, self._log)
                self._submission.task_id = task.id
                self._submission.has_ended = task.end_time is not None
                return task
            case "output":
                chunk = event.output
                piece = Output(chunk.offset, chunk.data)
                self._place |= {"attempt": chunk.attempt,
                                "output_offset": piece.offset + len(piece.data)}
                return piece
            case "log":
                self._place["log_offset"] = event.log_end
                self._log = (self._log + event.log)[-_KEPT_LOG:]
                return Log(event.log)
            case "progress":
                return Progress(event.progress.fraction, event.progress.message)
        return None


async def watch(session: Session, task_id: str, listener: Listener) -> Task:
    submission = Submission(None, task_id)
    return await session.repeat(_Follower(submission, listener).watch, submission)


async def run(session: Session, handler: str, source: Source, options: Options,
              listener: Listener) -> Task:
    submission = Submission(request_of(handler, options))
    follower = _Follower(submission, listener)
    message = MESSAGES["RunRequest"]

    async def off_loop(read: Callable[..., Any], *arguments: Any) -> Any:
        is_in_memory = isinstance(source, str | bytes)
        return read(*arguments) if is_in_memory else await asyncio.to_thread(read, *arguments)

    async def attempt(connection: Connection) -> Task:
        if submission.task_id:
            return await follower.watch(connection)
        file.seek(start)
        call = connection.open("stream_stream", "Run", traceparent=options.get("traceparent"))
        first = {"request": submission.request}
        refusal = asyncio.create_task(refusal_of(call))
        is_sent = True
        try:
            while is_sent and ((piece := await off_loop(file.read, _PIECE)) or first):
                is_sent = await connection.write(call, message(payload=piece, **first))
                first = {}
            await connection.write(call, None)
        except BaseException:
            call.cancel()  # No half-close, so no task with half its payload.
            raise
        try:
            return await follower.read(connection, call)
        except Disconnected as error:
            # An upload that broke off made no task, so it is safe to repeat.
            unsent = Disconnected("UNREACHABLE", error.message)
            raise await refusal or (error if is_sent else unsent) from None

    with contextlib.ExitStack() as stack:
        file = await off_loop(stack.enter_context, _rereadable(source))
        start = file.tell()
        async with session.cancelling(submission):
            return await session.repeat(attempt, submission)


def check_retained(task: Any) -> None:
    if task.evicted:
        raise Error("EVICTED", "the task ran earlier, and its result is gone", task.id)


def check_succeeded(task: Task) -> None:
    if task.state != "succeeded":
        raise TaskFailed(task)


async def output_of(follow: Callable[[Listener], Awaitable[Task]]) -> bytes:
    pieces: list[bytes] = []

    async def gather(event: Event) -> None:
        if isinstance(event, Output):
            if event.offset == 0:
                pieces.clear()
            pieces.append(event.data)
    check_succeeded(await follow(gather))
    return b"".join(pieces)
