"""Cancels the tasks whose callers have given up, however many there are."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from threadmill._errors import Error, OutputRestarted, Refused
from threadmill._submission import Submission

PATIENCE = 10  # Seconds without a server, or without finding a task that is owed a result.

_CALL_SECONDS = 15  # CancelTask answers only once a running task has stopped.
_ARRIVAL_SECONDS = 0.5  # How long a request may be on its way in after its call has ended.
_PAUSE_SECONDS = 0.1
_MOST_CALLS = 256  # The server refuses more than 1,024 that wait, from all clients together.
_PAGE_SIZE = 1000
_MOST_SINGLE_LOOKUPS = 16  # For more, pages of the newest tasks are quicker.


class Canceller:
    """The server cancels a task whose caller leaves only if the task has no request_id."""

    def __init__(self, call: Callable[..., Awaitable[Any]]) -> None:
        self._call_server = call
        self._slots = asyncio.Semaphore(_MOST_CALLS)
        self._batch: list[Submission] = []
        self._cancelling: asyncio.Task[None] | None = None  # Of `_batch`.

    @contextlib.asynccontextmanager
    async def if_abandoned(self, submission: Submission) -> AsyncIterator[None]:
        try:
            yield
        except (asyncio.CancelledError, OutputRestarted):
            await self.abandon([submission])
            raise

    async def abandon(self, submissions: list[Submission]) -> None:
        """Returns once the tasks that the server would keep are cancelled."""
        for submission in submissions:
            submission.is_abandoned = True
        if kept := [each for each in submissions
                    if each.request.request_id and each.sends and not each.has_ended]:
            if not self._batch:
                self._cancelling = asyncio.create_task(self._cancel_batch())
            self._batch += kept
            assert self._cancelling
            await asyncio.shield(self._cancelling)

    async def _cancel_batch(self) -> None:
        """Takes all that were abandoned in one turn of the loop, as by leaving `map`."""
        left, self._batch = self._batch, []
        began = last_found = time.monotonic()
        with contextlib.suppress(Error, TimeoutError):
            while left:
                looked = time.monotonic()
                await self._find([each for each in left if not each.task_id])
                if found := [each for each in left if each.task_id]:
                    # Each running task that stops would let a queued one start.
                    await _for_each(self._cancel, sorted(found, key=lambda each: each.is_running))
                    last_found = time.monotonic()
                left = [each for each in left if not each.task_id and (
                    looked - last_found < PATIENCE if each.is_unanswered
                    else looked - began < _ARRIVAL_SECONDS)]
                if left:
                    await asyncio.sleep(_PAUSE_SECONDS)

    async def _find(self, submissions: list[Submission]) -> None:
        """Notes the task of each submission that has one."""
        wanted = {each.request.request_id: each for each in submissions}

        async def look(**query: Any) -> str:
            """Gives the next page's token, if this page had a wanted task."""
            page = await self._call("ListTasks", **query)
            found = [task for task in page.tasks if task.request_id in wanted]
            for task in found:
                submission = wanted.pop(task.request_id)
                submission.task_id = task.id
                submission.is_running = task.HasField("start_time")
                submission.has_ended = task.HasField("end_time")
            return str(page.next_page_token) if found else ""

        token = ""
        while len(wanted) > _MOST_SINGLE_LOOKUPS:
            if not (token := await look(newest_first=True, page_size=_PAGE_SIZE, page_token=token)):
                break
        await _for_each(lambda request_id: look(filter={"request_id": request_id}), list(wanted))

    async def _cancel(self, submission: Submission) -> None:
        if not submission.has_ended:
            with contextlib.suppress(Refused, TimeoutError):  # It is gone, or slow to stop.
                await self._call("CancelTask", id=submission.task_id)

    async def _call(self, method: str, **fields: Any) -> Any:
        async with self._slots, asyncio.timeout(_CALL_SECONDS):
            return await self._call_server(method, **fields)


async def _for_each(work: Callable[[Any], Awaitable[object]], items: list[Any]) -> None:
    """Works on several at once, in order, and stops at the first error."""
    rest = iter(items)

    async def work_on_rest() -> None:
        for item in rest:
            await work(item)
    workers = [asyncio.create_task(work_on_rest()) for _ in items[:_MOST_CALLS]]
    try:
        await asyncio.gather(*workers)
    finally:
        for worker in workers:
            worker.cancel()
