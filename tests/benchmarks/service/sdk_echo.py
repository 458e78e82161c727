"""Echo functions for the SDK's worker: `echo` for a handler with `batch`, and `echo_one`."""

from typing import Any


def echo(tasks: list[Any]) -> list[bytes]:
    return [task.payload for task in tasks]


def echo_one(task: Any) -> Any:
    return task.payload
