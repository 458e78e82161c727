"""The client for threads."""

import concurrent.futures
from collections.abc import Callable, Coroutine, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack

from threadmill import _runtime
from threadmill._base import Base, Iteration, Window
from threadmill._types import Event, Options, Payload, Pool, Source, Task, TaskFilter

if TYPE_CHECKING:
    from threadmill._core import Core, Feed

T = TypeVar("T")


class Client(Base):
    """Thread-safe. Leaving its `with` block waits for its futures, or after an error cancels."""

    def run(self, handler: str, payload: Source = b"", **options: Unpack[Options]) -> bytes:
        """Gives the output, or raises `TaskFailed` or `Refused`. Giving up cancels the task."""
        return self._call(lambda core: core.run(handler, payload, options))

    def start(self, handler: str, payload: Payload = b"", *, deadline: float | None = None,
              **options: Unpack[Options]) -> Task:
        """Returns once the task is admitted. It goes on without this client.

        After `deadline` seconds it raises `DeadlineExceeded`, and the task may or may not exist.
        """
        return self._call(lambda core: core.start(handler, payload, deadline, options))

    def result(self, task_id: str, *, deadline: float | None = None) -> bytes:
        """Waits for any task's output, for up to `deadline` seconds. Giving up cancels nothing."""
        return self._call(lambda core: core.result(task_id, deadline))

    def get(self, task_id: str) -> Task:
        return self._call(lambda core: core.get(task_id))

    def cancel(self, task_id: str) -> Task:
        """Returns once the task has ended."""
        return self._call(lambda core: core.cancel(task_id))

    def tasks(self, **filter: Unpack[TaskFilter]) -> Iterator[Task]:
        """The tasks that match, from the oldest. It reads a page at a time."""
        return self._read(lambda core: core.tasks(filter))

    def stats(self) -> dict[str, Pool]:
        return self._call(lambda core: core.stats())

    def shutdown(self, pool: str = "", *, now: bool = False, wait: float = 0,
                 exit: bool = False) -> dict[str, Pool]:
        """Drains or stops one pool or all, on one replica, and waits up to `wait` seconds."""
        return self._call(lambda core: core.shutdown(pool, now, wait, exit))

    def submit(self, handler: str, payload: Source = b"",
               **options: Unpack[Options]) -> concurrent.futures.Future[bytes]:
        """`run`, as a future. Cancelling that cancels the task, also while it runs."""
        future = self._start(lambda core: core.run(handler, payload, options))
        futures = self._futures.setdefault(_runtime.generation, set())
        futures.add(future)
        future.add_done_callback(futures.discard)
        return future

    def map(self, handler: str, payloads: Iterable[Payload], *, window: int | None = None,
            **options: Unpack[Options]) -> Iterator[bytes]:
        """Outputs in order, with at most `window` tasks ahead. A failure cancels the rest."""
        bulk, fitting = self._call(lambda core: core.bulk(handler, options))
        ahead = Window(bulk, window or fitting)

        def take() -> bytes:
            if ended := ahead.wait():
                _runtime.result_of(ended)
            return ahead.take()
        try:
            for payload in payloads:
                ahead.add(payload)
                while ahead.is_due():
                    yield take()
            while ahead.items:
                yield take()
        finally:
            if closed := ahead.close():
                closed.result()

    def stream(self, handler: str, source: Source = b"",
               **options: Unpack[Options]) -> Iterator[bytes]:
        """The output in pieces, as it is made. It counts only if no error follows."""
        return self._read(lambda core: core.stream(handler, source, options))

    def watch(self, task_id: str) -> Iterator[Event]:
        """From the task as it stands to its final state."""
        return self._read(lambda core: core.watch(task_id))

    def close(self) -> None:
        """Cancels the tasks that are still awaited."""
        if core := self._cores.get(_runtime.generation):
            _runtime.wait_for(core.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        try:
            if error is None:
                concurrent.futures.wait(self._futures.get(_runtime.generation, set()).copy())
        finally:
            self.close()

    def _call(self, work: Callable[["Core"], Coroutine[Any, Any, T]]) -> T:
        return _runtime.wait_for(self._on_core(work))

    def _read(self, begin: Callable[["Core"], Coroutine[Any, Any, "Feed[T]"]]) -> Iterator[T]:
        feed = self._call(begin)
        iteration = Iteration(feed.close)
        try:
            while (item := _runtime.wait_for(feed.next())) is not None:
                yield item
                iteration.check_process()
        finally:
            iteration.close()
