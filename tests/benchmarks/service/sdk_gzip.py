"""Compresses a task's payload, or the file that it names, for the SDK's worker."""

import gzip
from pathlib import Path
from typing import Any


def compress(task: Any) -> bytes:
    return gzip.compress(task.payload, 6)


def compress_file(task: Any) -> None:
    path = task.payload.decode()
    Path(f"{path}.gz").write_bytes(gzip.compress(Path(path).read_bytes(), 6))
