"""Channels for a process that was forked after its parent had used gRPC.

gRPC cannot run in such a process: its threads are gone, and its locks and sockets are the parent's.
Its own fork support does not cover `grpc.aio`, and can hang when a call is in flight. So the
process starts a new interpreter, the relay, which makes the calls. `__main__` is the relay's side.
"""

import asyncio
import contextlib
import itertools
import os
import socket
import subprocess
import sys
from typing import Any

from threadmill._access import Target
from threadmill._channel import Headers
from threadmill._errors import Disconnected
from threadmill._relay.frames import read_frames, write_frame

_keys = itertools.count()  # Each names a channel, a call or a question.


class _Relay:
    """The relay process. It exits when this process does, and so closes their socket."""

    def __init__(self) -> None:
        self.socket, theirs = socket.socketpair()
        with theirs:
            # In a session of its own it outlasts a Ctrl-C, and can pass on the cancels.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__], stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL, start_new_session=True,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))})
        self._answers: dict[int, asyncio.Future[Any]] = {}
        self._early: list[object] = []  # Told before the loop had taken up the socket.
        self._writer: asyncio.StreamWriter | None = None
        self.reader = asyncio.create_task(self._read())

    def tell(self, *message: object) -> None:
        if not self._writer:
            self._early.append(message)
        elif not self._writer.is_closing():
            write_frame(self._writer, message)

    async def ask(self, key: int, method: str, *arguments: object) -> Any:
        """Awaits a method of the relay's channel or call."""
        if self.reader.done():
            raise self._lost()
        question = next(_keys)
        answer = self._answers[question] = asyncio.get_running_loop().create_future()
        self.tell("ask", question, key, method, arguments)
        try:
            result = await answer
        finally:
            del self._answers[question]
        if isinstance(result, Exception):
            raise result
        return result

    async def _read(self) -> None:
        reader, self._writer = await asyncio.open_unix_connection(sock=self.socket)
        while self._early:
            write_frame(self._writer, self._early.pop(0))
        async for question, result in read_frames(reader):
            if (answer := self._answers.get(question)) and not answer.done():
                answer.set_result(result)
        self._writer.close()
        self._process.wait()
        for answer in self._answers.values():
            if not answer.done():
                answer.set_result(self._lost())

    def _lost(self) -> Disconnected:
        return Disconnected("CONNECTION_LOST", "the process that relays this forked process's "
                            f"calls has exited with {self._process.returncode}")


_relay: _Relay | None = None


def running_relay() -> _Relay:
    global _relay
    if _relay is None or _relay.reader.done():
        _relay = _Relay()
    return _relay


def _leave_parents_relay() -> None:
    """While a child holds the socket, the relay would not see its own process exit."""
    global _relay
    if _relay:
        _relay.socket.close()
    _relay = None


os.register_at_fork(after_in_child=_leave_parents_relay)


class RelayedCall:
    """As `Call`."""

    def __init__(self, relay: _Relay, key: int) -> None:
        self._relay = relay
        self._key = key

    async def write(self, message: bytes | None) -> bool:
        try:
            return bool(await self._relay.ask(self._key, "write", message))
        except Disconnected:
            return False

    async def read(self) -> bytes | None:
        response: bytes | None = await self._relay.ask(self._key, "read")
        return response

    def close(self) -> None:
        self._relay.tell("close", self._key)


class RelayedChannel:
    """As `Channel`."""

    def __init__(self, relay: _Relay, target: Target) -> None:
        self._relay = relay
        self._key = next(_keys)
        self._loop = asyncio.get_running_loop()
        self._relay.tell("connect", self._key, target)

    def __del__(self) -> None:
        self._loop.call_soon_threadsafe(self._relay.tell, "forget", self._key)

    def open(self, shape: str, method: str, headers: Headers, *request: bytes) -> RelayedCall:
        key = next(_keys)
        self._relay.tell("open", key, self._key, (shape, method, headers, *request))
        return RelayedCall(self._relay, key)

    async def close(self) -> None:
        with contextlib.suppress(Disconnected):
            await self._relay.ask(self._key, "close")
