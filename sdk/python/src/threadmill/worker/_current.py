"""The task on whose behalf the current code runs."""

import contextvars
import io
import threading

from threadmill.worker._replies import Replies
from threadmill.worker._task import Task

Work = Task | list[Task]  # A list is a batch.

current_work: contextvars.ContextVar[Work | None] = contextvars.ContextVar("work", default=None)
# Set in an app's worker, since a thread that a task starts has no `current_work`.
is_serving_app = threading.Event()


def tasks_of(work: Work) -> list[Task]:
    return [work] if isinstance(work, Task) else work


class _NoTask(Task):
    """For a plain call. Its log goes to standard error, and its progress nowhere."""

    _has_ended = True


def current_task() -> Task:
    """In a plain call it gives a task with an empty `id`, so that the same code works there."""
    work = current_work.get()
    if isinstance(work, list):
        raise RuntimeError("a batch has several tasks; use threadmill.current_batch()")
    return work or _NoTask({"id": "", "payload": "", "params": {}}, None, Replies(io.BytesIO()))


def current_batch() -> list[Task]:
    """In a function with `batch`: the task of each item. In a plain call there is none."""
    work = current_work.get()
    return [work] if isinstance(work, Task) else list(work or [])


def check_may_wait(function: str) -> None:
    """A task that waits holds its slot, so tasks that all waited for others would never end."""
    if current_work.get() is not None or is_serving_app.is_set():
        raise RuntimeError(
            f"a task cannot wait for {function} with no time limit, since every worker might then "
            f"be waiting; return threadmill.fork([{function}.call(...)]), call {function}(...) "
            f"directly, or use {function}.start(...).result(timeout=SECONDS)")
