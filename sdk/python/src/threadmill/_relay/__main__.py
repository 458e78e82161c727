"""The relay: makes gRPC calls for the process at the other end of its standard input."""

import asyncio
import os
import signal
import socket
from typing import Any

from threadmill._channel import Channel
from threadmill._errors import Disconnected
from threadmill._relay.frames import read_frames, write_frame


async def main() -> None:
    reader, writer = await asyncio.open_unix_connection(sock=socket.socket(fileno=0))
    objects: dict[int, Any] = {}  # Channels and calls.
    answering: set[asyncio.Task[None]] = set()

    async def answer(question: int, key: int, method: str, arguments: tuple[object, ...]) -> None:
        result: object = Disconnected("CONNECTION_LOST", "the call was cancelled")
        try:
            if key in objects:
                result = await getattr(objects[key], method)(*arguments)
        except Exception as error:
            result = error
        finally:
            if not writer.is_closing():
                write_frame(writer, (question, result))

    async for message in read_frames(reader):
        match message:
            case "connect", key, target:
                objects[key] = Channel(target)
            case "forget", key:
                del objects[key]
            case "open", key, channel, arguments:
                objects[key] = objects[channel].open(*arguments)
            case "close", key if key in objects:
                objects.pop(key).close()
            case "ask", *question:
                task = asyncio.create_task(answer(*question))
                answering.add(task)
                task.add_done_callback(answering.discard)
    os._exit(0)  # The server takes the closed connections for callers that have left.


# A service manager sends this to every process, and the caller may still have calls to finish.
signal.signal(signal.SIGTERM, signal.SIG_IGN)
asyncio.run(main())
