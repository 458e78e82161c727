"""What a client knows of one task."""

from typing import Any

from threadmill._errors import Error


class Submission:
    """A request, and what is known of its task."""

    def __init__(self, request: Any, task_id: str = "", *, is_awaited: bool = True) -> None:
        self.request = request
        self.task_id = task_id
        self.is_awaited = is_awaited
        self.is_stored = False
        self.journal_id = ""  # Of the local pool to which it was last sent.
        self.may_exist = False  # A call that failed may have made its task.
        self.is_running = False
        self.has_ended = False
        self.sends = 0  # Those that may have made a task.
        self.is_unanswered = False  # It is on an open SubmitStream, which owes its result.

    def may_run_twice(self, error: Error) -> bool:
        """Whether the task may exist, with nothing by which a repeat would be sure to find it."""
        may_exist = error.task_id or error.reason in ("CONNECTION_LOST", "STORE_UNAVAILABLE")
        self.may_exist = self.may_exist or bool(may_exist)
        return bool(may_exist and self.request and not self.is_stored)
