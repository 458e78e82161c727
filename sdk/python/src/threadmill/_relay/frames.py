"""The messages between a process and its relay: each is a length, and then a pickle."""

import asyncio
import contextlib
import pickle
from collections.abc import AsyncIterator
from typing import Any

_LENGTH_SIZE = 8


def write_frame(writer: asyncio.StreamWriter, message: object) -> None:
    """Never waits. A call has one write and one read under way at most, which bounds the buffer."""
    data = pickle.dumps(message)
    writer.write(len(data).to_bytes(_LENGTH_SIZE) + data)


async def read_frames(reader: asyncio.StreamReader) -> AsyncIterator[Any]:
    """Ends when the other process does."""
    with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            length = int.from_bytes(await reader.readexactly(_LENGTH_SIZE))
            yield pickle.loads(await reader.readexactly(length))
