"""What the two clients share."""

import asyncio
import collections
import concurrent.futures
from collections.abc import Callable, Coroutine, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from threadmill import _runtime
from threadmill._types import Payload, Tls

if TYPE_CHECKING:
    from threadmill._bulk import Bulk
    from threadmill._core import Core

T = TypeVar("T")

_MOST_BYTES_IN_FLIGHT = 64 << 20


class Base:
    def __init__(self, address: str | Sequence[str] | None = None, *, token: str | None = None,
                 tls: Tls | None = None, patience: float = 60, wait_for_room: bool = True) -> None:
        """Connects at the first call.

        `address` may list several replicas, and is $THREADMILL_ADDRESS or 127.0.0.1:50051 by
        default. A call rides out `patience` seconds without a server, and any time in a full pool.
        """
        self._settings = (address, token, tls, patience, wait_for_room)
        self._core: Core | None = None
        self._futures: set[concurrent.futures.Future[bytes]] = set()

    async def _on_core(self, work: Callable[["Core"], Coroutine[Any, Any, T]]) -> T:
        from threadmill._core import Core  # So that a worker needs no gRPC.

        self._core = self._core or Core(*self._settings)
        self._core.track(asyncio.current_task())
        return await work(self._core)

    def _start(self, work: Callable[["Core"], Coroutine[Any, Any, T]]
               ) -> concurrent.futures.Future[T]:
        return _runtime.start(self._on_core(work))


class Window:
    """The tasks of one `map` whose outputs have yet to be given, in order."""

    def __init__(self, client: Base, bulk: "Bulk", size: int) -> None:
        self._client = client
        self._bulk = bulk
        self._size = size
        self._bytes = 0
        self.tasks: collections.deque[tuple[concurrent.futures.Future[bytes], int]] = (
            collections.deque())

    def add(self, payload: Payload) -> None:
        data = payload.encode() if isinstance(payload, str) else payload
        self.tasks.append((self._client._start(lambda _: self._bulk.run(data)), len(data)))
        self._bytes += len(data)

    def is_due(self) -> bool:
        """Whether to give the first output before taking more input."""
        return bool(self.tasks) and (len(self.tasks) >= self._size or self.tasks[0][0].done()
                                     or self._bytes >= _MOST_BYTES_IN_FLIGHT)

    def take(self) -> concurrent.futures.Future[bytes]:
        future, size = self.tasks.popleft()
        self._bytes -= size
        return future

    def close(self) -> None:
        for future, _ in self.tasks:
            future.cancel()
        _runtime.start(self._bulk.close())
