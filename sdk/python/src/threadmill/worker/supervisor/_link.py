"""A worker's stream to the server, which is dialled again whenever it breaks."""

import asyncio
import os
import secrets
import socket
from collections.abc import Callable
from typing import Any

from threadmill import _access
from threadmill._channel import Call, Channel
from threadmill._errors import Disconnected, Error
from threadmill._wire import MESSAGES
from threadmill.worker.supervisor._alarm import Alarm
from threadmill.worker.supervisor._attempts import Attempts
from threadmill.worker.supervisor._dialing import Endpoint, RedialPolicy, resolve
from threadmill.worker.supervisor._lines import Code
from threadmill.worker.supervisor._settings import Settings
from threadmill.worker.supervisor._stderr import Fatal

_LEAVE_SECONDS = 5

_parse = MESSAGES["WorkResponse"].FromString


class Link:
    """Sends the news of `attempts` when `alarm` is due, and gives each response to `on_response`.

    Call `declare` before `run`.
    """

    def __init__(self, settings: Settings, attempts: Attempts, alarm: Alarm,
                 on_response: Callable[[Any], object], say: Callable[[str], None]) -> None:
        self._settings = settings
        self._attempts = attempts
        self._alarm = alarm
        self._on_response = on_response
        self._say = say
        self._id = secrets.token_bytes(32)
        self._dial_count = 0
        self._code: Code | None = None
        self._stream: asyncio.Task[None] | None = None
        self._causes: dict[str, str] = {}  # The last that was logged for each address.
        self._is_leaving = False
        self.policy = RedialPolicy()
        self.welcome_count = 0
        self.is_up = False

    def declare(self, code: Code) -> None:
        """Dials anew if the server was told of other code."""
        if code != self._code and self._stream:
            self._stream.cancel()
        self._code = code

    async def run(self) -> None:
        """Runs until `leave`. Raises Fatal if the worker is refused before any Welcome."""
        while not self._is_leaving:
            welcome_count = self.welcome_count
            for endpoint in await resolve(self._settings.addresses, self._note,
                                          self.policy.dial_timeout()):
                self._stream = asyncio.create_task(self._dial(endpoint))
                try:
                    await self._stream
                except asyncio.CancelledError:
                    if (task := asyncio.current_task()) and task.cancelling():
                        raise
                if self.welcome_count > welcome_count or self._is_leaving:
                    break
            await asyncio.sleep(self.policy.next_wait())

    async def leave(self) -> None:
        """Half-closes the stream, or a dial that is under way, and waits briefly for its end."""
        self._is_leaving = True
        self._alarm.set_within(0)
        if self._stream:
            await asyncio.wait([self._stream], timeout=_LEAVE_SECONDS)

    async def _dial(self, endpoint: Endpoint) -> None:
        tls = self._settings.tls
        try:
            token, pems = self._settings.read_token(), _access.read_pems(tls)
        except (OSError, ValueError) as error:
            return self._note(endpoint.address, str(error))
        name = (tls.server_name or endpoint.name) if tls else None
        channel = Channel(_access.Target(endpoint.address, False, pems, name), "WorkerService")
        call = channel.open("stream_stream", "Work",
                            [("authorization", f"Bearer {token}")] if token else [])
        where = endpoint.address.removeprefix("dns:///")
        is_fault = False
        try:
            await self._converse(call, where)
            cause = f"{where} ended the stream"
        except TimeoutError:
            cause = f"{where} does not answer"
        except Error as error:
            is_lost = isinstance(error, Disconnected)
            is_fault = not is_lost and call.code != "UNAVAILABLE"
            cause = error.message if is_lost else f"{where} refused the worker: {error}"
        finally:
            was_up, self.is_up = self.is_up, False
            call.close()
            self._attempts.drop_unstarted()
            await channel.close()
        if is_fault and not self.welcome_count:
            raise Fatal(cause)
        if was_up and not is_fault:
            self.policy.reset()
        self._note(endpoint.address, cause)

    async def _converse(self, call: Call, where: str) -> None:
        loop = asyncio.get_running_loop()
        async with asyncio.timeout(self.policy.dial_timeout()) as silence:
            await call.write(self._hello())
            if (message := await call.read()) is None:
                return
            lease = _parse(message).welcome.lease.ToTimedelta().total_seconds()
            if lease <= 0:
                raise Disconnected("CONNECTION_LOST", f"{where} sent no Welcome")
            self.policy.lease = lease
            self.welcome_count += 1
            self.is_up = True
            self._causes.clear()
            self._say(f"connected to {where}")
            sender = asyncio.create_task(self._send(call, heartbeat_period=lease / 6))
            sender.add_done_callback(lambda task: task.cancelled() or task.result())
            try:
                while message is not None:
                    self._on_response(_parse(message))
                    silence.reschedule(loop.time() + lease / 2)
                    message = await call.read()
            finally:
                sender.cancel()

    async def _send(self, call: Call, heartbeat_period: float) -> None:
        """One write is under way at a time, and news gathers meanwhile."""
        loop = asyncio.get_running_loop()
        heartbeat_time = loop.time() + heartbeat_period
        is_open = True
        while is_open:
            self._alarm.set_within(max(heartbeat_time - loop.time(), 0))
            await self._alarm.wait()
            if (request := self._attempts.next_request()) is not None:
                is_open = await call.write(request.SerializeToString())
            if is_open and self._is_leaving:
                await call.write(None)
                return
            if is_open and loop.time() >= heartbeat_time:
                heartbeat_time = loop.time() + heartbeat_period
                is_open = await call.write(b"")

    def _hello(self) -> bytes:
        assert self._code
        self._dial_count += 1
        message: bytes = MESSAGES["WorkRequest"](hello={
            "app": self._settings.app, "worker_id": self._id,
            "connection_number": self._dial_count, "host": socket.gethostname(), "pid": os.getpid(),
            "version": self._code.version, "declaration": self._code.declaration,
            **self._attempts.hello_fields()}).SerializeToString()
        return message

    def _note(self, address: str, cause: str) -> None:
        if self._causes.get(address) != cause and not self._is_leaving:
            self._causes[address] = cause
            self._say(f"{cause}; dialling again")
