"""What the clients raise. Each can be pickled, and so can cross to another process."""

import re
from collections.abc import Mapping
from typing import Self

from threadmill._types import Task


class Error(Exception):
    """`reason` is a fixed word, such as POOL_FULL. `task_id` is empty if no task is known."""

    def __init__(self, reason: str, message: str, task_id: str = "") -> None:
        Exception.__init__(self, reason, message, task_id)  # OSError's would take an errno.
        self.reason = reason
        self.message = message
        self.task_id = task_id

    def __str__(self) -> str:
        return f"{self.message} ({self.reason})"


class Refused(Error):
    """The server would not do it."""


class Disconnected(Error):
    """No server answered. With the reason CONNECTION_LOST, the task may or may not have run."""


class DeadlineExceeded(Error, TimeoutError):
    """The `deadline` of `start` or `result` has passed. No task is cancelled."""


class OutputRestarted(Error):
    """A retry began the output again, after `stream` had given some."""


class ChildFailed(Error):
    """It is not raised. It is the result of a fork's child that ended in any state but succeeded.

    Only a fork with `on_failure="continue"` has such results. `state` is as in `Task`.
    """

    def __init__(self, reason: str, message: str, task_id: str = "", state: str = "failed") -> None:
        super().__init__(reason, message, task_id)
        self.state = state

    @classmethod
    def from_json(cls, fields: Mapping[str, str]) -> Self:
        return cls(fields["reason"], fields["error"], fields["id"], fields["state"].lower())

    def to_json(self) -> dict[str, str]:
        return {"id": self.task_id, "error": self.message, "reason": self.reason,
                "state": self.state.upper()}


class TaskFailed(Error):
    """The task ended in any state but succeeded.

    If its function raised an exception, `type_name` names that. The end of the task's log, which
    has the remote traceback, is printed with this error.
    """

    def __init__(self, task: Task) -> None:
        super().__init__(task.reason, f"task {task.id} {task.state}: {task.message}", task.id)
        self.args = (task,)
        self.task = task
        raised = re.match(r"([\w.$]+)(:|$)", task.message)
        self.type_name = raised[1] if raised and task.reason == "WORKER_ERROR" else ""
        if task.log:
            self.add_note(task.log[-4096:].decode(errors="replace").rstrip())
