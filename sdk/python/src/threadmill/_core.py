"""Each operation, once for both clients. All of it runs on the runtime's thread."""

import asyncio
import contextlib
import functools
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from typing import Any, Generic, TypeVar

from threadmill import _follow
from threadmill._bulk import Bulk, fitting_window
from threadmill._errors import DeadlineExceeded, OutputRestarted
from threadmill._runtime import cancel_all
from threadmill._session import Session
from threadmill._submission import Submission
from threadmill._types import Event, Options, Output, Payload, Pool, Source, Task, TaskFilter
from threadmill._wire import MESSAGES, duration, filter_of, pool_of, request_of, task_of

T = TypeVar("T")

_PAGE_SIZE = 1000


@contextlib.asynccontextmanager
async def _within(deadline: float | None, goal: str, task_id: str = "") -> AsyncIterator[None]:
    if deadline is not None and math.isnan(deadline):
        raise ValueError("deadline must be a number of seconds, not NaN")
    try:
        async with asyncio.timeout(deadline):
            yield
    except TimeoutError:
        message = f"the task was not {goal} within the deadline of {deadline:g} s"
        raise DeadlineExceeded("DEADLINE_EXCEEDED", message, task_id) from None


class Feed(Generic[T]):
    """What a task gives, for a reader that sets the pace."""

    def __init__(self, session: Session,
                 produce: Callable[[Callable[[T], Awaitable[None]]], Coroutine[Any, Any, Any]]):
        self._items: asyncio.Queue[T] = asyncio.Queue(8)
        self._producer = session.spawn(produce(self._items.put))

    async def next(self) -> T | None:
        getter = asyncio.ensure_future(self._items.get())
        try:
            await asyncio.wait([getter, self._producer], return_when=asyncio.FIRST_COMPLETED)
            if getter.done() or not self._items.empty():
                return await getter
        finally:
            getter.cancel()
        self._producer.result()
        return None

    async def close(self) -> None:
        await cancel_all({self._producer})


class Core(Session):
    async def run(self, handler: str, payload: Source, options: Options) -> bytes:
        return await _follow.output_of(
            functools.partial(_follow.run, self, handler, payload, options))

    async def start(self, handler: str, payload: Payload, deadline: float | None,
                    options: Options) -> Task:
        submission = Submission(request_of(handler, options), is_awaited=False)
        submission.request.payload = payload.encode() if isinstance(payload, str) else payload
        async with _within(deadline, "admitted"):
            reply = await self.repeat(
                lambda to: to.call("Submit", submission.request, options.get("traceparent")),
                submission)
        return task_of(reply.task)

    async def result(self, task_id: str, deadline: float | None) -> bytes:
        async with _within(deadline, "finished", task_id):
            return await _follow.output_of(functools.partial(_follow.watch, self, task_id))

    async def get(self, task_id: str) -> Task:
        return task_of((await self.call("GetTask", id=task_id)).task)

    async def cancel(self, task_id: str) -> Task:
        return task_of((await self.call("CancelTask", id=task_id)).task)

    async def tasks(self, fields: TaskFilter) -> Feed[Task]:
        async def produce(give: Callable[[Task], Awaitable[None]]) -> None:
            token = None
            while token != "":
                page = await self.call("ListTasks", filter=wanted, page_token=token,
                                       page_size=_PAGE_SIZE)
                for task in page.tasks:
                    await give(task_of(task))
                token = page.next_page_token
        wanted = filter_of(fields)
        return Feed(self, produce)

    async def stats(self) -> dict[str, Pool]:
        return {pool.name: pool_of(pool) for pool in (await self.call("Stats")).pools}

    async def shutdown(self, pool: str, now: bool, wait: float, exit: bool) -> dict[str, Pool]:
        request = MESSAGES["ShutdownRequest"](
            pool=pool, mode="SHUTDOWN_MODE_NOW" if now else "SHUTDOWN_MODE_DRAIN",
            wait_timeout=duration(wait), exit_process=exit)

        async def reach(connection: Any) -> Any:
            await connection.read_pools()
            return connection
        # It is sent once, since a repeat could stop another replica.
        reply = await (await self.repeat(reach)).call("Shutdown", request)
        return {each.name: pool_of(each) for each in reply.pools}

    async def watch(self, task_id: str) -> Feed[Event]:
        return Feed(self, functools.partial(_follow.watch, self, task_id))

    async def stream(self, handler: str, source: Source, options: Options) -> Feed[bytes]:
        async def produce(give: Callable[[bytes], Awaitable[None]]) -> None:
            given = 0

            async def listen(event: Event) -> None:
                nonlocal given
                if isinstance(event, Output) and event.offset < given:
                    raise OutputRestarted("OUTPUT_RESTARTED", "a retry began the output again")
                if isinstance(event, Output) and event.data:
                    given += len(event.data)
                    await give(event.data)
            _follow.check_succeeded(await _follow.run(self, handler, source, options, listen))
        return Feed(self, produce)

    async def bulk(self, handler: str, options: Options) -> tuple[Bulk, int]:
        if "request_id" in options:
            raise ValueError("map takes no request_id, since each task would need its own")
        window = await fitting_window(self, handler)
        return Bulk(self, handler, options), window
