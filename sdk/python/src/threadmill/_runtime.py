"""The one thread on which all clients of a process use gRPC."""

import asyncio
import atexit
import concurrent.futures
import contextlib
import ctypes
import gc
import importlib
import os
import sys
import threading
import weakref
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")

_lock = threading.RLock()  # Held while the thread starts, and over a fork.
_loop: asyncio.AbstractEventLoop | None = None
_tasks: set[asyncio.Task[Any]] = set()  # Ours, as opposed to those that gRPC and asyncio make.

# The objects that hold channels.
sessions: "weakref.WeakSet[object]" = weakref.WeakSet()
# Rises in a child that is forked from a process with a running thread. An object that was used in
# an earlier generation belongs to that process.
generation = 0


def _running_loop() -> asyncio.AbstractEventLoop:
    global _loop
    with _lock:
        if _loop is None:
            # gRPC's own handlers can hang a fork.
            os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
            # Under the lock, since a child could not finish an import that its fork interrupted.
            importlib.import_module("threadmill._core")
            _loop = asyncio.new_event_loop()
            threading.Thread(target=_loop.run_forever, name="threadmill", daemon=True).start()
            atexit.register(_cancel_at_exit)
        return _loop


def _after_fork_in_child() -> None:
    global _loop, _tasks, generation
    if _loop:
        # Freeing a channel or a call would act on the parent's connection, so none is ever freed.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object([_loop, _tasks, *sessions]))
        gc.freeze()
        _loop, _tasks = None, set()
        generation += 1
    _lock.release()


os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release,
                    after_in_child=_after_fork_in_child)


def start(work: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
    loop = _loop or _running_loop()
    future: concurrent.futures.Future[T] = concurrent.futures.Future()

    def settle(task: asyncio.Task[T]) -> None:
        if task.cancelled():
            future.cancel()
        elif error := task.exception():
            with contextlib.suppress(concurrent.futures.InvalidStateError):
                future.set_exception(error)
        else:
            with contextlib.suppress(concurrent.futures.InvalidStateError):
                future.set_result(task.result())
        if future.cancelled():
            future.set_running_or_notify_cancel()  # Only this wakes `wait` and `as_completed`.

    def begin() -> None:
        task = spawn(work)
        task.add_done_callback(settle)

        def pass_on_cancel(_: object) -> None:
            if future.cancelled():
                loop.call_soon_threadsafe(_cancel_once, task)
        future.add_done_callback(pass_on_cancel)
    loop.call_soon_threadsafe(begin)
    return future


def call_soon(callback: Callable[[], object]) -> None:
    (_loop or _running_loop()).call_soon_threadsafe(callback)


def spawn(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """For the runtime's own thread."""
    task = asyncio.create_task(work)
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)
    return task


def _cancel_once(task: asyncio.Task[Any]) -> None:
    """A second cancel would cut short what the first has set off."""
    if not task.cancelling():
        task.cancel()


def result_of(future: concurrent.futures.Future[T]) -> T:
    """Cancels it if the wait is interrupted, as by Ctrl-C."""
    try:
        return future.result()
    finally:
        future.cancel()


def can_wait() -> bool:
    """False on the runtime's own thread, and once the interpreter's exit has stopped that."""
    return threading.current_thread().name != "threadmill" and not sys.is_finalizing()


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    if not can_wait():
        work.close()
        raise RuntimeError("a future's callback cannot wait for the server; use submit there")
    return result_of(start(work))


async def cancel_all(tasks: set[asyncio.Task[Any]]) -> None:
    for task in tasks:
        _cancel_once(task)
    if tasks:
        await asyncio.wait(tasks)
    for task in tasks:
        if not task.cancelled():
            task.exception()  # Or asyncio would print it.


def _cancel_at_exit() -> None:
    async def cancel_others() -> None:
        await cancel_all(_tasks - {asyncio.current_task()})
    if _loop:
        wait_for(cancel_others())
