"""Serves one function."""

import asyncio
import json
import os
import queue
import threading
from collections.abc import Callable
from typing import Any

from threadmill.worker import _ahead, _process
from threadmill.worker._calls import Calls, Function
from threadmill.worker._current import Work
from threadmill.worker._replies import Replies, line_of


class Runner:
    def __init__(self, function: Function, context: Any, version: str) -> None:
        self._function = function
        self._version = version
        self._replies = Replies(open(os.environ["THREADMILL_REPLIES"], "wb", buffering=0))
        self._calls = Calls(context, self._replies)

    def serve(self, threads: int) -> None:
        """With one thread, the function runs on the main one."""
        if threads == 1 and _ahead.is_offered():
            return self._serve_ahead()
        waiting: queue.SimpleQueue[Work | None] = queue.SimpleQueue()

        @_process.exiting_on_error()
        def call_each() -> None:
            while (work := waiting.get()) is not None:
                self._calls.call(self._function, work)
            waiting.put(None)  # For the next thread.
        self._start_reading(waiting.put)
        if threads == 1:
            return call_each()
        callers = [threading.Thread(target=call_each) for _ in range(threads)]
        for caller in callers:
            caller.start()
        for caller in callers:
            caller.join()

    def _serve_ahead(self) -> None:
        requests = os.open(os.environ["THREADMILL_REQUESTS"], os.O_RDONLY)
        self._calls.read_cancels = _ahead.read_cancel
        self._replies.send(line_of(ready=True, ahead=True, version=self._version))
        decode = json.JSONDecoder().raw_decode  # It takes half as long as `json.loads`.
        for line in _ahead.read_lines(requests, self._replies):
            if work := self._calls.take(decode(line.decode())[0]):
                self._calls.call(self._function, work)

    async def serve_async(self) -> None:
        loop = asyncio.get_running_loop()
        waiting: asyncio.Queue[Work | None] = asyncio.Queue()
        self._start_reading(lambda work: loop.call_soon_threadsafe(waiting.put_nowait, work))
        async with asyncio.TaskGroup() as group:
            while (work := await waiting.get()) is not None:
                group.create_task(self._calls.call_async(self._function, work))

    def _start_reading(self, take: Callable[[Work | None], object]) -> None:
        @_process.exiting_on_error()
        def read() -> None:
            with open(os.environ["THREADMILL_REQUESTS"], "rb") as requests:
                self._replies.send(line_of(ready=True, cancel=True, version=self._version))
                for line in map(json.loads, requests):
                    if work := self._calls.take(line):
                        take(work)
            take(None)
        threading.Thread(target=read, daemon=True).start()
