"""The one thread on which all clients of a process use gRPC."""

import asyncio
import atexit
import concurrent.futures
import contextlib
import os
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")

_lock = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None
_tasks: set[asyncio.Task[Any]] = set()  # Ours, as opposed to those that gRPC and asyncio make.
_owner = 0  # The process that started it.


def is_in_forked_child() -> bool:
    return _owner not in (0, os.getpid())


def start(work: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
    global _loop, _owner
    if is_in_forked_child():
        work.close()
        raise RuntimeError(
            "this process was forked after its parent had called Threadmill, and gRPC does not "
            "survive that; make the first call after the fork, or use multiprocessing's 'spawn'")
    with _lock:
        if _loop is None:
            _owner = os.getpid()
            # gRPC's own handlers can hang a fork.
            os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
            _loop = asyncio.new_event_loop()
            threading.Thread(target=_loop.run_forever, name="threadmill", daemon=True).start()
            atexit.register(_cancel_at_exit)
    loop = _loop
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


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    if threading.current_thread().name == "threadmill":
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
    if not is_in_forked_child():
        wait_for(cancel_others())
