"""The function that the tests' remote workers serve."""

import asyncio
from pathlib import Path

from threadmill.worker import Task


async def encode(task: Task) -> bytes:
    """The payload may name a folder. It then leaves `arrived` there, and waits for `open`."""
    if task.payload:
        gate = Path(task.payload.decode())
        (gate / "arrived").touch()
        while not (gate / "open").exists():
            await asyncio.sleep(0.005)
    return b"encoded"
