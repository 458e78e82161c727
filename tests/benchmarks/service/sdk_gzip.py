"""Compresses payloads, for the SDK's worker in a handler with `batch`."""

import gzip
from typing import Any


def compress(tasks: list[Any]) -> list[bytes]:
    return [gzip.compress(task.payload, 6) for task in tasks]
