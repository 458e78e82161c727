"""Turns what a function returns or yields into a task's output."""

import binascii
import json
import sys
from typing import Any


class PermanentError(Exception):
    """Fails the task with no retry."""


def is_numpy(value: object, kind: str) -> bool:
    """Whether `value` is a `numpy.<kind>`. If the function has not imported numpy, nothing is."""
    return isinstance(value, getattr(sys.modules.get("numpy"), kind, ()))


def _plain(value: Any) -> object:
    """numpy's booleans, numbers and text as Python's. `tolist` would make a date a number."""
    if (is_numpy(value, "generic") or is_numpy(value, "ndarray")) and value.dtype.kind in "biufUTO":
        return value.tolist()
    raise TypeError(f"JSON cannot hold a value of type {type(value).__name__}")


_to_json = json.JSONEncoder(allow_nan=False, default=_plain).encode


def base64_of(value: object) -> bytes:
    try:
        if not isinstance(value, (bytes, bytearray, memoryview)):
            text = value if isinstance(value, str) else "" if value is None else _to_json(value)
            value = text.encode()
        return binascii.b2a_base64(value, newline=False)
    except (TypeError, ValueError, BufferError, RecursionError) as error:
        raise PermanentError(f"the output is not bytes, text or fit for JSON: {error}") from None
