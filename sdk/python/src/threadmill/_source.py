"""Reads a payload without blocking the runtime's thread."""

import asyncio
import concurrent.futures
import contextlib
import inspect
import io
import select
import tempfile
import threading
from collections.abc import AsyncIterator, Iterator
from typing import IO, Any, cast

from threadmill._types import Source

_PIECE = 1 << 20


class Upload:
    """A payload that can be read again, as it must be after a refusal."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._start = file.tell()

    def rewind(self) -> None:
        self._file.seek(self._start)

    async def read(self) -> bytes:
        """The next piece, which is empty at the end."""
        if isinstance(self._file, io.BytesIO):
            return self._file.read(_PIECE)
        return await asyncio.to_thread(self._file.read, _PIECE)


@contextlib.asynccontextmanager
async def upload_of(source: Source) -> AsyncIterator[Upload]:
    """A file is read from its current position. What cannot seek is first copied."""
    if isinstance(source, io.TextIOBase):
        raise TypeError("the payload is a file in text mode; open it with 'rb'")
    if inspect.isgenerator(source) and inspect.getgeneratorstate(source) == inspect.GEN_CLOSED:
        raise ValueError("the payload is a generator that has already ended")
    if isinstance(source, str | bytes | bytearray | memoryview):
        yield Upload(io.BytesIO(source.encode() if isinstance(source, str) else source))
    elif isinstance(source, io.IOBase) and source.seekable():
        yield Upload(cast(IO[bytes], source))
    else:
        with await _copy_of(source) as copy:
            yield Upload(copy)


async def _copy_of(source: Source) -> IO[bytes]:
    """Each copy has its own thread, since a source may wait for any other, as `stream` does."""
    copied: concurrent.futures.Future[IO[bytes]] = concurrent.futures.Future()

    def copy() -> None:
        file = tempfile.SpooledTemporaryFile(_PIECE)
        try:
            for piece in _pieces_of(source):
                if copied.cancelled():
                    break
                file.write(piece)
            file.seek(0)
            copied.set_result(file)
        except BaseException as error:
            file.close()
            with contextlib.suppress(concurrent.futures.InvalidStateError):  # It was cancelled.
                copied.set_exception(error)
    # As a daemon, a thread that waits for a silent pipe does not hold up the program's exit.
    threading.Thread(target=copy, name="threadmill-payload", daemon=True).start()
    return await asyncio.wrap_future(copied)


def _pieces_of(source: Any) -> Iterator[bytes]:
    if not hasattr(source, "read"):
        yield from source
        return
    while (piece := source.read(_PIECE)) != b"":
        if piece is None:  # A non-blocking file has nothing yet.
            readable = select.poll()
            readable.register(source, select.POLLIN)
            readable.poll()
        else:
            yield piece
