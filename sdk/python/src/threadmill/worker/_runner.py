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

from threadmill.worker._printing import current_task
from threadmill.worker._task import PermanentError, Replies, Task

Work = Task | list[Task]  # A list is a batch.


class Runner:
    def __init__(self, function: Callable[[Any], Any], context: Any) -> None:
        self._function = function
        self._context = context
        self._replies = Replies()
        self._held: dict[str, Task] = {}

    def serve(self, threads: int) -> None:
        """With one thread, the function runs on the main one."""
        waiting: queue.SimpleQueue[Work | None] = queue.SimpleQueue()
        self._start_reading(waiting.put, lambda _: None)
        with concurrent.futures.ThreadPoolExecutor(threads) as pool:
            while (work := waiting.get()) is not None:
                if threads == 1:
                    self._call(work)
                else:
                    pool.submit(self._call, work)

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
        def read() -> None:
            try:
                with open(os.environ["THREADMILL_REQUESTS"], "rb") as requests:
                    self._replies.send(ready=True, cancel=True)
                    for line in map(json.loads, requests):
                        if "batch" in line:
                            take([self._hold(request) for request in line["batch"]])
                        elif "id" in line:
                            take(self._hold(line))
                        elif task := self._held.get(line.get("cancel")):
                            task.cancelled = True
                            interrupt(task.id)
            finally:
                take(None)
        threading.Thread(target=read, daemon=True).start()

    def _hold(self, request: dict[str, Any]) -> Task:
        task = self._held[request["id"]] = Task(request, self._context, self._replies)
        return task

    def _begin(self, work: Work) -> Any:
        current_task.set(work if isinstance(work, Task) else None)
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
        except (Exception, SystemExit) as error:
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
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            outcome = error
        del running[name]
        self._end(work, outcome)

    def _end(self, work: Work, outcome: Any) -> None:
        tasks = [work] if isinstance(work, Task) else work
        if isinstance(work, Task) or isinstance(outcome, BaseException):
            outcome = [outcome] * len(tasks)
        elif not isinstance(outcome, list | tuple) or len(outcome) != len(tasks):
            error = PermanentError(f"a batch of {len(tasks)} needs a list of as many outputs")
            outcome = [error] * len(tasks)
        for task in tasks:
            del self._held[task.id]
        lines = b"".join(map(Task._end, tasks, outcome))
        sys.stdout.flush()
        sys.stderr.flush()
        self._replies.send_lines(lines)
