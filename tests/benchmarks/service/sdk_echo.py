"""An echo function for the SDK's worker, in a handler with `batch`."""

from typing import Any


def echo(tasks: list[Any]) -> list[bytes]:
    return [task.payload for task in tasks]
