"""The clients that `testing.inline` puts in place of the real ones."""

import asyncio
import contextvars
import functools
import inspect
from collections.abc import AsyncIterable, AsyncIterator, Callable, Coroutine, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, TypeVar

from threadmill._errors import Refused, TaskFailed
from threadmill._inline_task import Attempt, InlineHandler, InlineTask
from threadmill._inline_tree import InlineTree
from threadmill._types import Task

if TYPE_CHECKING:
    from threadmill._app import App

T = TypeVar("T")


def _finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """On a thread of its own, since the caller's may be running an event loop."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, coroutine).result()


def _call(attempt: Attempt) -> None:
    handler, calls, work = attempt
    if handler.is_async:
        _finish(calls.call_async(handler.serve, work))
    else:
        contextvars.copy_context().run(calls.call, handler.serve, work)


class InlineClient:
    """It adds each task that ends to `ended`. `find_other` gives a handler that the app lacks."""

    def __init__(self, app: "App", ended: list[Task],
                 find_other: Callable[[str], InlineHandler | None]) -> None:
        self._app = app
        self._ended = ended
        self._tree = InlineTree(lambda name: self.find(name) or find_other(name), self._conclude)
        self._results: dict[str, tuple[Task, bytes]] = {}
        self._by_request_id: dict[str, InlineTask] = {}
        self.aio = _AsyncInlineClient(self)

    def find(self, name: str) -> InlineHandler | None:
        if not (definition := self._app._definitions.get(name)):
            return None
        most = definition.settings.get("retry", {}).get("max_attempts", 1)
        return InlineHandler(name, definition.serve, definition.is_async, True, most,
                             lambda: self._context)

    def start(self, handler: str, payload: bytes, **options: Any) -> Task:
        task, attempts = self._admit(handler, payload, options)
        for attempt in attempts:
            _call(attempt)
        return self._status_of(task)

    def run(self, handler: str, payload: bytes, **options: Any) -> bytes:
        return self.result(self.start(handler, payload, **options).id)

    def map(self, handler: str, payloads: Iterable[bytes], *, window: int | None,
            **options: Any) -> Iterator[bytes]:
        for payload in payloads:
            yield self.run(handler, payload, **options)

    def result(self, task_id: str, *, deadline: float | None = None) -> bytes:
        if (task := self.get(task_id)).state != "succeeded":
            raise TaskFailed(task)
        return self._results[task_id][1]

    def get(self, task_id: str) -> Task:
        if task_id not in self._results:
            raise Refused("UNKNOWN_TASK", f"there is no task {task_id!r}")
        return self._results[task_id][0]

    cancel = get  # Each task has ended already.

    @functools.cached_property
    def _context(self) -> Any:
        made = self._app._setup() if self._app._setup else None
        return _finish(made) if inspect.iscoroutine(made) else made

    def _admit(self, name: str, payload: bytes,
               options: dict[str, Any]) -> tuple[InlineTask, Iterable[Attempt]]:
        """Gives the task, and the attempts to make for it. A repeat has none."""
        handler = self.find(name)
        assert handler
        task = new = InlineTask(handler, payload, options)
        if request_id := options.get("request_id"):
            task = self._by_request_id.setdefault(request_id, new)
        if (task.handler.name, task.payload) != (name, payload):
            raise Refused("REQUEST_ID_REUSED", "request_id belongs to a different request")
        return task, self._tree.attempts(task) if task is new else ()

    def _status_of(self, task: InlineTask) -> Task:
        """A repeat from another thread may find the task still running."""
        return self._results[task.id][0] if task.id in self._results else task.record()

    def _conclude(self, task: InlineTask) -> None:
        self._results[task.id] = (record := task.record()), task.output
        self._ended.append(record)


class _AsyncInlineClient:
    """An `async` function runs on the caller's own event loop."""

    def __init__(self, plain: InlineClient) -> None:
        self._plain = plain

    async def start(self, handler: str, payload: bytes, **options: Any) -> Task:
        task, attempts = self._plain._admit(handler, payload, options)
        for attempt in attempts:
            served, calls, work = attempt
            await (asyncio.create_task(calls.call_async(served.serve, work)) if served.is_async
                   else asyncio.to_thread(_call, attempt))
        return self._plain._status_of(task)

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
