"""Makes batches of the tasks that a concurrent worker is sent one by one."""

import threading
from collections.abc import Callable

from threadmill.worker._task import Task


class Gatherer:
    """`wait` is the seconds for which a batch may wait to fill. `give_up` ends a cancelled task.

    A cancelled task ends at once, or it could outlast `kill_grace` and have the worker killed. The
    last task of a running batch does wait for it, so that a batch that hangs is killed.
    """

    def __init__(self, size: int, wait: float, give_up: Callable[[Task], None]) -> None:
        self._size = size
        self._wait = wait
        self._give_up = give_up
        self._changed = threading.Condition()
        self._waiting: list[Task] = []
        self._running: list[Task] = []

    def add(self, task: Task) -> None:
        task._on_cancel = self._on_cancel
        with self._changed:
            self._waiting.append(task)
            self._changed.notify()

    def next_batch(self) -> list[Task]:
        """For one thread, which runs each batch before it asks for the next."""
        with self._changed:
            self._running = []
            while not self._running:
                self._changed.wait_for(lambda: self._waiting)
                self._changed.wait_for(lambda: len(self._waiting) >= self._size, self._wait)
                self._running = self._waiting[:self._size]
                del self._waiting[:self._size]
            return self._running

    def _on_cancel(self, task: Task) -> None:
        with self._changed:
            if task in self._waiting:
                self._waiting.remove(task)
            elif all(each._is_cancelled for each in self._running):
                return
        self._give_up(task)
