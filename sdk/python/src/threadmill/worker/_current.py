"""The task on whose behalf the current code runs."""

import contextvars
import io

from threadmill.worker._replies import Replies
from threadmill.worker._task import Task

Work = Task | list[Task]  # A list is a batch.

current_work: contextvars.ContextVar[Work | None] = contextvars.ContextVar("work", default=None)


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
