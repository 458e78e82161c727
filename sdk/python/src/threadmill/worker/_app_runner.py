"""Serves all the functions of an app."""

import asyncio
import contextvars
import functools
import inspect
import os
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import msgspec

from threadmill._app import App
from threadmill._definition import Definition
from threadmill.worker import _ahead, _process
from threadmill.worker._calls import Calls
from threadmill.worker._current import Work, is_serving_app, tasks_of
from threadmill.worker._gatherer import Gatherer
from threadmill.worker._replies import Replies, line_of
from threadmill.worker._requests import Requests
from threadmill.worker._task import Task


class AppRunner:
    """The main thread reads the requests, and `async` functions share one loop on another.

    With a concurrency of 1, plain functions run on the main thread. Otherwise each has a thread.
    """

    def __init__(self, app: App) -> None:
        self._app = app
        # A remote worker's supervisor leaves it to the app, unless it was given --concurrency.
        self._concurrency = int(
            os.environ.setdefault("THREADMILL_CONCURRENCY", str(app.concurrency)))
        self._replies = Replies(open(os.environ["THREADMILL_REPLIES"], "wb", buffering=0))
        self._requests = Requests(os.environ["THREADMILL_REQUESTS"])
        self._threads = ThreadPoolExecutor(self._concurrency, "task")
        self._gatherers: dict[Definition, Gatherer] = {}
        self._coroutines: set[Future[None]] = set()

    def serve(self, take_version: Callable[[], str]) -> None:
        declaration = self._app._declaration()
        context = None
        if self._app._setup and not os.environ.get("THREADMILL_DECLARE_ONLY"):
            context = self._app._setup()
        if inspect.iscoroutine(context):
            context = asyncio.run_coroutine_threadsafe(context, self._loop).result()
        is_serving_app.set()
        self._calls = Calls(context, self._replies)
        # An `async` function runs while this thread reads on, and must be told of its cancel.
        ahead = _ahead.is_offered() and not any(
            definition.is_async for definition in self._app._definitions.values())
        self._replies.send(line_of(ready=True, cancel=True, ahead=ahead, version=take_version(),
                                   **declaration))
        lines: Iterator[dict[str, Any]] = iter(self._requests.read, None)
        if ahead:
            self._calls.read_cancels = _ahead.read_cancel
            lines = map(msgspec.json.decode,
                        _ahead.read_lines(self._requests.descriptor, self._replies))
        for line in lines:
            if work := self._calls.take(line):
                self._dispatch(work)

    @functools.cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        loop = asyncio.new_event_loop()
        _start_thread(loop.run_forever)
        return loop

    def _dispatch(self, work: Work) -> None:
        tasks = tasks_of(work)
        definition = self._app._definitions[tasks[0].handler]
        if definition.is_batch and self._concurrency > 1:
            for task in tasks:
                self._gatherer_of(definition).add(task)
            return
        # During a rollout, a batch may come to a function that no longer takes one.
        for each in [work] if definition.is_batch else tasks:
            if definition.is_async:
                self._start_coroutine(self._calls.call_async(definition.serve, each))
            elif self._concurrency > 1:
                self._threads.submit(self._call_on_thread, definition, each)
            else:
                self._call_on_main_thread(definition, each, tasks)

    def _start_coroutine(self, call: Coroutine[Any, Any, None]) -> Future[None]:
        async def guarded() -> None:
            with _process.exiting_on_error():
                await call
        future = asyncio.run_coroutine_threadsafe(guarded(), self._loop)
        self._coroutines.add(future)  # The loop itself keeps only a weak reference to its task.
        future.add_done_callback(self._coroutines.discard)
        return future

    def _call_on_thread(self, definition: Definition, work: Work) -> None:
        with _process.exiting_on_error():
            contextvars.Context().run(self._calls.call, definition.serve, work)

    def _call_on_main_thread(self, definition: Definition, work: Work, tasks: list[Task]) -> None:
        """Passing each request to another thread would take longer than a quick task does.

        So nothing reads the requests meanwhile, unless the function asks whether it is cancelled.
        """
        for task in tasks:
            task._read_cancels = task._read_cancels or self._read_cancels
        contextvars.copy_context().run(self._calls.call, definition.serve, work)

    def _read_cancels(self, task: Task) -> None:
        # While this lock is held the task's reply cannot be sent, so no request can come.
        with self._replies.lock:
            if task._has_ended or _process.is_forked_child:
                return
            while line := self._requests.read(waits=False):
                self._calls.take(line)

    def _gatherer_of(self, definition: Definition) -> Gatherer:
        if definition not in self._gatherers:
            batch = definition.settings["batch"]
            wait = float(batch.get("wait", "0s").removesuffix("s"))
            self._gatherers[definition] = Gatherer(batch["size"], wait, self._calls.give_up)
            _start_thread(functools.partial(self._run_batches, definition))
        return self._gatherers[definition]

    def _run_batches(self, definition: Definition) -> None:
        """One at a time, so that the next gathers meanwhile."""
        for batch in iter(self._gatherers[definition].next_batch, None):
            if definition.is_async:
                self._start_coroutine(self._calls.call_async(definition.serve, batch)).result()
            else:
                self._call_on_thread(definition, batch)


def _start_thread(work: Callable[[], object]) -> None:
    threading.Thread(target=_process.exiting_on_error()(work), daemon=True).start()
