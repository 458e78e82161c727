"""Running or watching one task, through lost connections."""

import contextlib
from collections.abc import Awaitable, Callable
from typing import Any

from threadmill._connection import Connection, MessageCall
from threadmill._errors import Disconnected, Error, TaskFailed
from threadmill._session import Session
from threadmill._source import upload_of
from threadmill._submission import Submission
from threadmill._types import Event, Log, Options, Output, Progress, Source, Task
from threadmill._wire import MESSAGES, request_of, task_of

Listener = Callable[[Event], Awaitable[None]]

_KEPT_LOG = 64 << 10


class _Follower:
    def __init__(self, submission: Submission, listener: Listener) -> None:
        self._submission = submission
        self._listener = listener
        self._place = {"attempt": 0, "output_offset": 0, "log_offset": 0}
        self._log = b""

    async def watch(self, connection: Connection) -> Task:
        request = MESSAGES["WatchTaskRequest"](id=self._submission.task_id, **self._place)
        with contextlib.closing(connection.open("unary_stream", "WatchTask", request)) as call:
            return await self.read(call)

    async def read(self, call: MessageCall) -> Task:
        last = None
        async for response in call:
            event = self._note(response.event)
            last = response.event.task if isinstance(event, Task) else None
            if event:
                await self._listener(event)
        if last is None or not self._submission.has_ended:
            raise Disconnected("CONNECTION_LOST", "the task's events broke off")
        check_retained(last)
        return task_of(last, self._log)

    def _note(self, event: Any) -> Event | None:
        match event.WhichOneof("kind"):
            case "task":
                task = task_of(event.task, self._log)
                self._submission.task_id = task.id
                self._submission.is_running = task.state == "running"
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

    async def attempt(connection: Connection) -> Task:
        if submission.task_id:
            return await follower.watch(connection)
        upload.rewind()
        call = connection.open("stream_stream", "Run", traceparent=options.get("traceparent"))
        first = {"request": submission.request}
        is_sent = True
        # If a read fails there is no half-close, and so no task with half its payload.
        with contextlib.closing(call):
            while is_sent and ((piece := await upload.read()) or first):
                is_sent = await call.write(message(payload=piece, **first))
                first = {}
            if is_sent:
                submission.sends += 1
                await call.write(None)
            try:
                return await follower.read(call)
            except Disconnected as error:
                # An upload that broke off made no task, so it is safe to repeat.
                raise error if is_sent else Disconnected("UNREACHABLE", error.message) from None

    async with upload_of(source) as upload, session.canceller.if_abandoned(submission):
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
