"""The clients that `testing.inline` puts in place of the real ones."""

import asyncio
import binascii
import contextvars
import functools
import inspect
import io
import json
import uuid
from collections.abc import AsyncIterable, AsyncIterator, Coroutine, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, TypeVar

from threadmill._definition import Definition
from threadmill._errors import Refused, TaskFailed
from threadmill._types import Progress, Task
from threadmill.worker._calls import Calls
from threadmill.worker._replies import Replies

if TYPE_CHECKING:
    from threadmill._app import App

T = TypeVar("T")


def _finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """On a thread of its own, since the caller's may be running an event loop."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, coroutine).result()


class _InlineTask:
    """It plays the server's part for one task, so that the worker's own code runs each attempt."""

    def __init__(self, definition: Definition, payload: bytes, options: dict[str, Any]) -> None:
        self.id = "inline-" + uuid.uuid4().hex
        self.definition = definition
        self.payload = payload
        self.output = b""
        self._options = options
        self._create_time = datetime.now(UTC)
        self._attempt = 0
        self._log = ""
        self._progress: Progress | None = None
        self._last_line: dict[str, Any] = {}

    def attempts(self, context: Any) -> Iterator[tuple[Calls, Any]]:
        """The caller makes the call that each stands for, before it asks for the next."""
        most = self.definition.settings.get("retry", {}).get("max_attempts", 1)
        while self._attempt == 0 or (self._last_line.get("retryable") and self._attempt < most):
            self._attempt += 1
            lines = io.BytesIO()
            calls = Calls(context, Replies(lines))
            yield calls, calls.take({
                "params": {}, **self._options, "id": self.id, "handler": self.definition.name,
                "payload": binascii.b2a_base64(self.payload), "attempt": self._attempt,
                "max_attempts": most})
            self.output = b""
            for line in map(json.loads, lines.getvalue().splitlines()):
                self._read(line)

    def _read(self, line: dict[str, Any]) -> None:
        self._last_line = line
        self._log += line.get("log", "")
        self.output += binascii.a2b_base64(line.get("chunk") or line.get("output") or "")
        if "progress" in line:
            self._progress = Progress(line["progress"], line["message"])

    @functools.cached_property
    def ended(self) -> Task:
        message = self._last_line.get("error", "")
        reason = "INVALID_INPUT" if self._last_line.get("invalid") else "WORKER_ERROR"
        return Task(self.id, self.definition.name, "", "failed" if message else "succeeded",
                    reason if message else "", message, 0, self._attempt,
                    self._options.get("request_id", ""), self._options.get("key", ""),
                    self._create_time, datetime.now(UTC), self._log.encode(), self._progress)


class InlineClient:
    """It adds each task that ends to `ended`."""

    def __init__(self, app: "App", ended: list[Task]) -> None:
        self._app = app
        self._ended = ended
        self._tasks: dict[str, _InlineTask] = {}
        self._by_request_id: dict[str, _InlineTask] = {}
        self.aio = _AsyncInlineClient(self)

    def start(self, handler: str, payload: bytes, **options: Any) -> Task:
        task, is_new = self._admit(handler, payload, options)
        for calls, work in task.attempts(self._context) if is_new else ():
            if task.definition.is_async:
                _finish(calls.call_async(task.definition.serve, work))
            else:
                contextvars.copy_context().run(calls.call, task.definition.serve, work)
        return self._conclude(task, is_new)

    def run(self, handler: str, payload: bytes, **options: Any) -> bytes:
        return self.result(self.start(handler, payload, **options).id)

    def map(self, handler: str, payloads: Iterable[bytes], *, window: int | None,
            **options: Any) -> Iterator[bytes]:
        for payload in payloads:
            yield self.run(handler, payload, **options)

    def result(self, task_id: str, *, deadline: float | None = None) -> bytes:
        if (task := self.get(task_id)).state != "succeeded":
            raise TaskFailed(task)
        return self._tasks[task_id].output

    def get(self, task_id: str) -> Task:
        if task_id not in self._tasks:
            raise Refused("UNKNOWN_TASK", f"there is no task {task_id!r}")
        return self._tasks[task_id].ended

    cancel = get  # Each task has ended already.

    @functools.cached_property
    def _context(self) -> Any:
        made = self._app._setup() if self._app._setup else None
        return _finish(made) if inspect.iscoroutine(made) else made

    def _admit(self, handler: str, payload: bytes,
               options: dict[str, Any]) -> tuple[_InlineTask, bool]:
        task = new = _InlineTask(self._app._definitions[handler], payload, options)
        if request_id := options.get("request_id"):
            task = self._by_request_id.setdefault(request_id, new)
        if (task.definition, task.payload) != (new.definition, new.payload):
            raise Refused("REQUEST_ID_REUSED", "request_id belongs to a different request")
        return task, task is new

    def _conclude(self, task: _InlineTask, is_new: bool) -> Task:
        if is_new:
            self._tasks[task.id] = task
            self._ended.append(task.ended)
        return task.ended


class _AsyncInlineClient:
    """An `async` function runs on the caller's own event loop."""

    def __init__(self, plain: InlineClient) -> None:
        self._plain = plain

    async def start(self, handler: str, payload: bytes, **options: Any) -> Task:
        plain = self._plain
        if not plain._app._definitions[handler].is_async:
            return await asyncio.to_thread(plain.start, handler, payload, **options)
        task, is_new = plain._admit(handler, payload, options)
        for calls, work in task.attempts(plain._context) if is_new else ():
            await asyncio.create_task(calls.call_async(task.definition.serve, work))
        return plain._conclude(task, is_new)

    async def run(self, handler: str, payload: bytes, **options: Any) -> bytes:
        return self._plain.result((await self.start(handler, payload, **options)).id)

    async def map(self, handler: str, payloads: AsyncIterable[bytes], *, window: int | None,
                  **options: Any) -> AsyncIterator[bytes]:
        async for payload in payloads:
            yield await self.run(handler, payload, **options)

    async def result(self, task_id: str, *, deadline: float | None = None) -> bytes:
        return self._plain.result(task_id)

    async def get(self, task_id: str) -> Task:
        return self._plain.get(task_id)

    cancel = get
