"""An HTTP backend on loopback that notes its calls."""

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable, Iterator


class Backend:
    """`answer` takes the calls in progress, and gives a status and the seconds that it takes."""

    def __init__(self, answer: Callable[[int], tuple[int, float]]) -> None:
        self.answer = answer
        self.url = ""
        self.in_progress = 0
        self.arrivals: list[float] = []
        self.successes = 0

    async def converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Calls have no body."""
        with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            while await reader.readuntil(b"\r\n\r\n"):
                self.arrivals.append(time.monotonic())
                self.in_progress += 1
                status, seconds = self.answer(self.in_progress)
                await asyncio.sleep(seconds)
                self.in_progress -= 1
                self.successes += status == 200
                writer.write(b"HTTP/1.1 %d X\r\nContent-Length: 0\r\n\r\n" % status)
        writer.close()


@contextlib.contextmanager
def serving(answer: Callable[[int], tuple[int, float]]) -> Iterator[Backend]:
    backend = Backend(answer)
    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(backend.converse, "127.0.0.1", 0))
    backend.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/"
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield backend
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        server.close()
        if calls := asyncio.all_tasks(loop):
            loop.run_until_complete(asyncio.wait(calls))
        loop.close()
