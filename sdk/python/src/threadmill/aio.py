"""The client for asyncio."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Callable, Coroutine, Iterable
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack

from threadmill import _runtime
from threadmill._base import Base, Iteration, Window
from threadmill._types import Event, Options, Payload, Pool, Source, Task, TaskFilter

if TYPE_CHECKING:
    from threadmill._core import Core, Feed

T = TypeVar("T")


async def _each(items: Iterable[T] | AsyncIterable[T]) -> AsyncIterator[T]:
    if isinstance(items, AsyncIterable):
        async for item in items:
            yield item
    else:
        for item in items:
            yield item


class Client(Base):
    """As `threadmill.Client`. Cancelling a coroutine is giving up, and cancels its task."""

    async def run(self, handler: str, payload: Source = b"", **options: Unpack[Options]) -> bytes:
        return await self._call(lambda core: core.run(handler, payload, options))

    async def start(self, handler: str, payload: Payload = b"", *, deadline: float | None = None,
                    **options: Unpack[Options]) -> Task:
        return await self._call(lambda core: core.start(handler, payload, deadline, options))

    async def result(self, task_id: str, *, deadline: float | None = None) -> bytes:
        return await self._call(lambda core: core.result(task_id, deadline))

    async def get(self, task_id: str) -> Task:
        return await self._call(lambda core: core.get(task_id))

    async def cancel(self, task_id: str) -> Task:
        return await self._call(lambda core: core.cancel(task_id))

    def tasks(self, **filter: Unpack[TaskFilter]) -> AsyncIterator[Task]:
        return self._read(lambda core: core.tasks(filter))

    async def stats(self) -> dict[str, Pool]:
        return await self._call(lambda core: core.stats())

    async def shutdown(self, pool: str = "", *, now: bool = False, wait: float = 0,
                       exit: bool = False) -> dict[str, Pool]:
        return await self._call(lambda core: core.shutdown(pool, now, wait, exit))

    async def map(self, handler: str, payloads: Iterable[Payload] | AsyncIterable[Payload], *,
                  window: int | None = None, **options: Unpack[Options]) -> AsyncIterator[bytes]:
        bulk, fitting = await self._call(lambda core: core.bulk(handler, options))
        ahead = Window(bulk, window or fitting)

        async def take() -> bytes:
            if ended := ahead.wait():
                await asyncio.wrap_future(ended)
            return ahead.take()
        try:
            async for payload in _each(payloads):
                ahead.add(payload)
                while ahead.is_due():
                    yield await take()
            while ahead.items:
                yield await take()
        finally:
            if closed := ahead.close():
                await asyncio.shield(asyncio.wrap_future(closed))

    def stream(self, handler: str, source: Source = b"",
               **options: Unpack[Options]) -> AsyncIterator[bytes]:
        return self._read(lambda core: core.stream(handler, source, options))

    def watch(self, task_id: str) -> AsyncIterator[Event]:
        return self._read(lambda core: core.watch(task_id))

    async def close(self) -> None:
        if core := self._cores.get(_runtime.generation):
            await asyncio.wrap_future(_runtime.start(core.close()))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _call(self, work: Callable[["Core"], Coroutine[Any, Any, T]]) -> T:
        return await asyncio.wrap_future(self._start(work))

    async def _read(self, begin: Callable[["Core"], Coroutine[Any, Any, "Feed[T]"]]
                    ) -> AsyncIterator[T]:
        feed = await self._call(begin)
        iteration = Iteration(feed.close)
        try:
            while (item := await asyncio.wrap_future(_runtime.start(feed.next()))) is not None:
                yield item
                iteration.check_process()
        finally:
            iteration.close()
