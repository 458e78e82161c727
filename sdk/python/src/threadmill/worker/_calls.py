"""Calls a function for a task or a batch, and sends the replies."""

import asyncio
import concurrent.futures
import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from threadmill.worker import _printing, _process
from threadmill.worker._current import Work, current_work, tasks_of
from threadmill.worker._fork import without_fork
from threadmill.worker._output import batch_error
from threadmill.worker._replies import Replies
from threadmill.worker._task import Task

Function = Callable[[Any], Any]


class Calls:
    """The tasks that a worker holds. `context` is what its set-up returned."""

    def __init__(self, context: Any, replies: Replies) -> None:
        self._context = context
        self._replies = replies
        self.read_cancels: Callable[[Task], None] | None = None  # For each task.
        self._held: dict[str, Task] = {}
        self._coroutines: dict[str, tuple[asyncio.Task[Any], list[Task]]] = {}  # By task.

    def take(self, line: dict[str, Any]) -> Work | None:
        """Gives the work in a line of the server's. For a cancel there is none."""
        if "id" in line:
            return self._hold(line)
        if "batch" in line:
            return [self._hold(request) for request in line["batch"]]
        if task := self._held.get(line.get("cancel", "")):
            task._is_cancelled = True
            if task._on_cancel:
                task._on_cancel(task)
            coroutine, batch = self._coroutines.get(task.id, (None, []))
            if coroutine and all(each._is_cancelled for each in batch):
                coroutine.get_loop().call_soon_threadsafe(coroutine.cancel)
        return None

    def call(self, function: Function, work: Work) -> None:
        try:
            outcome = self._begin(function, work)
            if isinstance(outcome, bytes):  # The usual case. The checks below are slow.
                pass
            elif isinstance(outcome, Iterator) and isinstance(work, Task):
                for chunk in without_fork(outcome):
                    work._write(chunk)
                    if work.cancelled:
                        break
                outcome = None
            elif isinstance(outcome, Iterator):
                outcome = list(outcome)
        except BaseException as error:
            outcome = error
        self._end(work, outcome)

    async def call_async(self, function: Function, work: Work) -> None:
        tasks = tasks_of(work)
        if coroutine := asyncio.current_task():
            self._coroutines |= {task.id: (coroutine, tasks) for task in tasks}
        try:
            outcome = self._begin(function, work)
            if isinstance(outcome, AsyncIterator) and isinstance(work, Task):
                async for chunk in outcome:
                    work._write(chunk)
                outcome = None
            elif inspect.isawaitable(outcome):
                outcome = await outcome
        except BaseException as error:
            outcome = error
        self._end(work, outcome)

    def give_up(self, task: Task) -> None:
        """Ends a cancelled task at once. A batch that it is in goes on without it."""
        self._end(task, concurrent.futures.CancelledError())

    def _hold(self, request: dict[str, Any]) -> Task:
        task = self._held[request["id"]] = Task(request, self._context, self._replies)
        task._read_cancels = self.read_cancels
        return task

    def _begin(self, function: Function, work: Work) -> Any:
        current_work.set(work)
        if work._is_cancelled if isinstance(work, Task) else all(t._is_cancelled for t in work):
            raise concurrent.futures.CancelledError()
        return function(work)

    def _end(self, work: Work, outcome: Any) -> None:
        if _process.is_forked_child:  # It has left the function, and only the worker may answer.
            _process.exit_now(outcome if isinstance(outcome, BaseException) else SystemExit())
        if isinstance(work, Task):
            lines = work._end(outcome) if self._release(work) else b""
        else:
            error = (outcome if isinstance(outcome, BaseException)
                     else batch_error(outcome, len(work)))
            outcomes = [error] * len(work) if error is not None else outcome
            lines = b"".join([task._end(each) for task, each in zip(work, outcomes, strict=True)
                              if self._release(task)])
        _printing.flush()
        self._replies.send(lines)

    def _release(self, task: Task) -> bool:
        """False if it has been given up, after which its id may be a later attempt's."""
        with self._replies.lock:
            if self._held.get(task.id) is not task:
                return False
            del self._held[task.id]
            self._coroutines.pop(task.id, None)
            return True
