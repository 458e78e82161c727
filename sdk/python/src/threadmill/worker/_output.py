"""Turns what a function returns or yields into a task's output."""

import binascii
import json
import math
import sys
from datetime import timedelta
from typing import Any


class PermanentError(Exception):
    """Fails the task with no retry."""


class InvalidInput(Exception):
    """Fails the task as INVALID_INPUT: the caller's fault, with no retry and no traceback."""


class Retry(Exception):
    """Fails the attempt, and has the next begin `after` seconds later, if `max_attempts` allows."""

    def __init__(self, message: str = "the function asked for another attempt", *,
                 after: float | timedelta) -> None:
        super().__init__(message)
        self.after = after.total_seconds() if isinstance(after, timedelta) else float(after)
        if not 0 <= self.after < math.inf:
            raise ValueError(f"after must be a number of seconds from 0, not {after!r}")


def is_numpy(value: object, kind: str) -> bool:
    """Whether `value` is a `numpy.<kind>`. If the function has not imported numpy, nothing is."""
    return isinstance(value, getattr(sys.modules.get("numpy"), kind, ()))


def batch_error(outputs: Any, count: int) -> PermanentError | None:
    """None if what a function returned for a batch of `count` tasks is one output for each."""
    is_list = isinstance(outputs, list | tuple) or (is_numpy(outputs, "ndarray") and outputs.ndim)
    if is_list and len(outputs) == count:
        return None
    return PermanentError(f"a batch of {count} needs a list of as many outputs")


def plain_of(value: Any) -> object:
    """numpy's booleans, numbers and text as Python's. `tolist` would make a date a number."""
    if (is_numpy(value, "generic") or is_numpy(value, "ndarray")) and value.dtype.kind in "biufUTO":
        return value.tolist()
    raise TypeError(f"JSON cannot hold a value of type {type(value).__name__}")


_to_json = json.JSONEncoder(allow_nan=False, default=plain_of).encode


def base64_of(value: object) -> bytes:
    try:
        if not isinstance(value, (bytes, bytearray, memoryview)):
            text = value if isinstance(value, str) else "" if value is None else _to_json(value)
            value = text.encode()
        return binascii.b2a_base64(value, newline=False)
    except (TypeError, ValueError, BufferError, RecursionError) as error:
        raise PermanentError(f"the output is not bytes, text or fit for JSON: {error}") from None
