"""What a client knows of one task."""

import uuid
from typing import Any

from threadmill._errors import Disconnected, Error
from threadmill._types import Pool


class Submission:
    """A request, and what is known of its task."""

    is_stored = False
    journal_id = ""  # Of the local pool to which it was last sent.
    may_exist = False  # A call that failed may have made its task.
    is_running = False
    has_ended = False
    sends = 0  # Those that may have made a task.
    is_unanswered = False  # It is on an open SubmitStream, which owes its result.
    is_abandoned = False  # It must not be sent any more.

    def __init__(self, request: Any, task_id: str = "", *, is_awaited: bool = True) -> None:
        self.request = request
        self.task_id = task_id
        self.is_awaited = is_awaited

    def identify(self, pool: Pool | None) -> None:
        """Before each send to `pool`: gives a task that will be stored a request_id."""
        journal_id = pool.journal_id if pool else ""
        if self.may_exist and self.journal_id not in ("", journal_id):
            raise Disconnected("CONNECTION_LOST", "the server that may have the task is not back")
        self.journal_id = journal_id
        is_in_journal = journal_id and (not self.is_awaited or self.request.request_id)
        self.is_stored = bool(is_in_journal or (pool and pool.durable))
        if self.is_stored and not self.request.request_id:
            self.request.request_id = uuid.uuid4().hex

    def may_run_twice(self, error: Error) -> bool:
        """Whether the task may exist, with nothing by which a repeat would be sure to find it."""
        may_exist = error.task_id or error.reason in ("CONNECTION_LOST", "STORE_UNAVAILABLE")
        self.may_exist = self.may_exist or bool(may_exist)
        return bool(may_exist and self.request and not self.is_stored)
