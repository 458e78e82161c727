"""Reads requests, and calls the function for each."""

import asyncio
import concurrent.futures
import inspect
import json
import os
import queue
import sys
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from threadmill.worker import _process
from threadmill.worker._output import PermanentError, is_numpy
from threadmill.worker._printing import Work, current_work
from threadmill.worker._replies import Replies, line_of
from threadmill.worker._task import Task


class Runner:
    def __init__(self, function: Callable[[Any], Any], context: Any, version: str) -> None:
        self._function = function
        self._context = context
        self._version = version
        self._replies = Replies()
        self._held: dict[str, Task] = {}

    def serve(self, threads: int) -> None:
        """With one thread, the function runs on the main one."""
        waiting: queue.SimpleQueue[Work | None] = queue.SimpleQueue()

        @_process.exiting_on_error()
        def call_each() -> None:
            while (work := waiting.get()) is not None:
                self._call(work)
            waiting.put(None)  # For the next thread.
        self._start_reading(waiting.put, lambda _: None)
        if threads == 1:
            return call_each()
        callers = [threading.Thread(target=call_each) for _ in range(threads)]
        for caller in callers:
            caller.start()
        for caller in callers:
            caller.join()

    async def serve_async(self) -> None:
        loop = asyncio.get_running_loop()
        waiting: asyncio.Queue[Work | None] = asyncio.Queue()
        running: dict[str, asyncio.Task[Any] | None] = {}

        def interrupt(task_id: str) -> None:
            if call := running.get(task_id):
                call.cancel()
        self._start_reading(lambda work: loop.call_soon_threadsafe(waiting.put_nowait, work),
                            lambda task_id: loop.call_soon_threadsafe(interrupt, task_id))
        async with asyncio.TaskGroup() as group:
            while (work := await waiting.get()) is not None:
                group.create_task(self._call_async(work, running))

    def _start_reading(self, take: Callable[[Work | None], object],
                       interrupt: Callable[[str], object]) -> None:
        @_process.exiting_on_error()
        def read() -> None:
            with open(os.environ["THREADMILL_REQUESTS"], "rb") as requests:
                self._replies.send(line_of(ready=True, cancel=True, version=self._version))
                for line in map(json.loads, requests):
                    if "batch" in line:
                        take([self._hold(request) for request in line["batch"]])
                    elif "id" in line:
                        take(self._hold(line))
                    elif task := self._held.get(line.get("cancel")):
                        task.cancelled = True
                        interrupt(task.id)
            take(None)
        threading.Thread(target=read, daemon=True).start()

    def _hold(self, request: dict[str, Any]) -> Task:
        task = self._held[request["id"]] = Task(request, self._context, self._replies)
        return task

    def _begin(self, work: Work) -> Any:
        current_work.set(work)
        if isinstance(work, Task) and work.cancelled:
            raise concurrent.futures.CancelledError()
        return self._function(work)

    def _call(self, work: Work) -> None:
        try:
            outcome = self._begin(work)
            if isinstance(outcome, Iterator) and isinstance(work, Task):
                for chunk in outcome:
                    work._write(chunk)
                    if work.cancelled:
                        break
                outcome = None
            elif isinstance(outcome, Iterator):
                outcome = list(outcome)
        except BaseException as error:
            outcome = error
        self._end(work, outcome)

    async def _call_async(self, work: Work, running: dict[str, asyncio.Task[Any] | None]) -> None:
        name = work.id if isinstance(work, Task) else ""
        running[name] = asyncio.current_task()
        try:
            outcome = self._begin(work)
            if isinstance(outcome, AsyncIterator) and isinstance(work, Task):
                async for chunk in outcome:
                    work._write(chunk)
                outcome = None
            elif inspect.isawaitable(outcome):
                outcome = await outcome
        except BaseException as error:
            outcome = error
        del running[name]
        self._end(work, outcome)

    def _end(self, work: Work, outcome: Any) -> None:
        if _process.is_forked_child:  # It has left the function, and only the worker may answer.
            _process.exit_now(outcome if isinstance(outcome, BaseException) else SystemExit())
        tasks = [work] if isinstance(work, Task) else work
        if isinstance(work, Task) or isinstance(outcome, BaseException):
            outcome = [outcome] * len(tasks)
        elif not _is_sequence(outcome) or len(outcome) != len(tasks):
            error = PermanentError(f"a batch of {len(tasks)} needs a list of as many outputs")
            outcome = [error] * len(tasks)
        for task in tasks:
            del self._held[task.id]
        lines = b"".join(map(Task._end, tasks, outcome))
        sys.stdout.flush()
        sys.stderr.flush()
        self._replies.send(lines)


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or (is_numpy(value, "ndarray") and value.ndim > 0)
