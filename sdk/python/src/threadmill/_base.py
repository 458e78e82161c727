"""What the two clients share."""

import asyncio
import collections
import concurrent.futures
from collections.abc import Callable, Coroutine, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from threadmill import _runtime
from threadmill._types import Payload, Tls

if TYPE_CHECKING:
    from threadmill._bulk import Bulk, Item
    from threadmill._core import Core

T = TypeVar("T")

_MOST_BYTES_IN_FLIGHT = 64 << 20


class Base:
    def __init__(self, address: str | Sequence[str] | None = None, *, token: str | None = None,
                 tls: Tls | None = None, patience: float = 60, wait_for_room: bool = True) -> None:
        """Connects at the first call.

        `address` may list several replicas, and is $THREADMILL_ADDRESS or 127.0.0.1:50051 by
        default. The default `token` is the first in $THREADMILL_TOKEN_FILE, and the default `tls`
        is from the $THREADMILL_TLS variables. A call rides out `patience` seconds without a
        server, and any time in a full pool.
        """
        self._settings = (address, token, tls, patience, wait_for_room)
        # Each is by generation, since a forked child cannot use what its parent has begun.
        self._cores: dict[int, Core] = {}
        self._futures: dict[int, set[concurrent.futures.Future[bytes]]] = {}

    async def _on_core(self, work: Callable[["Core"], Coroutine[Any, Any, T]]) -> T:
        from threadmill._core import Core  # So that a worker needs no gRPC.

        if not (core := self._cores.get(_runtime.generation)):
            core = self._cores[_runtime.generation] = Core(*self._settings)
        core.track(asyncio.current_task())
        return await work(core)

    def _start(self, work: Callable[["Core"], Coroutine[Any, Any, T]]
               ) -> concurrent.futures.Future[T]:
        return _runtime.start(self._on_core(work))


class Iteration:
    """A `map`, `stream` or `watch` that is under way. It stays with the process that began it."""

    def __init__(self, close: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self._close = close
        self._generation = _runtime.generation

    def check_process(self) -> None:
        if self._generation != _runtime.generation:
            raise RuntimeError("a forked child cannot continue its parent's map, stream or watch")

    def close(self) -> concurrent.futures.Future[None] | None:
        """Gives a future of the cancels, if this thread may wait for them."""
        if self._generation != _runtime.generation:
            return None
        closed = _runtime.start(self._close())
        return closed if _runtime.can_wait() else None


class Window(Iteration):
    """The tasks of one `map` whose outputs have yet to be given, in order."""

    def __init__(self, bulk: "Bulk", size: int) -> None:
        super().__init__(bulk.close)
        self._bulk = bulk
        self._size = size
        self._bytes = 0
        self.items: collections.deque[Item] = collections.deque()

    def add(self, payload: Payload) -> None:
        self.check_process()
        item = self._bulk.add(payload.encode() if isinstance(payload, str) else payload)
        self.items.append(item)
        self._bytes += item.size

    def is_due(self) -> bool:
        """Whether to give the first output before taking more input."""
        return bool(self.items) and (self.items[0].outcome is not None
                                     or len(self.items) >= self._size
                                     or self._bytes >= _MOST_BYTES_IN_FLIGHT)

    def wait(self) -> concurrent.futures.Future[None] | None:
        """A future of the first task's end, unless that has ended."""
        self.check_process()
        first = self.items[0]
        return _runtime.start(self._bulk.wait(first)) if first.outcome is None else None

    def take(self) -> bytes:
        """The output of the first task, which must have ended."""
        item = self.items.popleft()
        self._bytes -= item.size
        if isinstance(item.outcome, BaseException):
            raise item.outcome
        assert item.outcome is not None
        return item.outcome
