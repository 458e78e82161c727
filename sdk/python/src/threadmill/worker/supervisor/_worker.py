"""One worker: keeps a child running behind its stream, and drains."""

import asyncio
import contextlib
import time
from typing import Any

from threadmill.worker.supervisor._alarm import Alarm
from threadmill.worker.supervisor._attempts import Attempts
from threadmill.worker.supervisor._exchange import Exchange
from threadmill.worker.supervisor._link import Link
from threadmill.worker.supervisor._settings import Settings
from threadmill.worker.supervisor._stderr import Fatal, Stderr

# The delay before a child is replaced doubles while replacements fail to load or die unused.
_FIRST_RESTART_DELAY = 0.1
_LONGEST_RESTART_DELAY = 10.0
_LAST_REPORT_SECONDS = 5  # After `abort`, how long the worker waits for acknowledgements.
_DRAIN_POLL_SECONDS = 0.02


class Worker:
    def __init__(self, settings: Settings, index: int, stderr: Stderr) -> None:
        self._settings = settings
        self._index = index
        self._stderr = stderr
        alarm = Alarm()
        self._attempts = Attempts(alarm.set_within)
        self._link = Link(settings, self._attempts, alarm, self._on_response, self._say)
        self._exchange: Exchange | None = None
        self._has_loaded = asyncio.Event()
        self._is_draining = asyncio.Event()
        self._abort_time: float | None = None

    async def run(self) -> None:
        """Returns once it has drained, or raises Fatal."""
        dialling = asyncio.create_task(self._dial())
        dialling.add_done_callback(lambda _: self.drain())
        try:
            await self._keep_a_child()
            if dialling.done():
                dialling.result()
            await self._await_acknowledgements()
            await self._link.leave()
        finally:
            dialling.cancel()

    def drain(self) -> None:
        self._is_draining.set()
        if self._exchange:
            self._exchange.retire()

    def abort(self) -> None:
        """Kills the child of a worker that drains."""
        self._abort_time = self._abort_time or time.monotonic()
        if self._exchange:
            self._exchange.kill("was killed, since its supervisor got a second signal")

    async def _dial(self) -> None:
        await self._has_loaded.wait()
        await self._link.run()

    async def _keep_a_child(self) -> None:
        delay = _FIRST_RESTART_DELAY
        while not self._is_draining.is_set():
            try:
                self._exchange = exchange = Exchange(self._settings, self._index, self._attempts,
                                                     self._stderr)
            except OSError as error:
                outcome = f"a process cannot start: {error}"
            else:
                outcome = await self._serve(exchange)
                if exchange.was_used:
                    delay = _FIRST_RESTART_DELAY
            if self._is_draining.is_set():
                return
            if not self._has_loaded.is_set():
                raise Fatal(f"the code cannot be loaded: {outcome}")
            self._say(f"{outcome}; starting another in {delay:g} s")
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._is_draining.wait(), delay)
            delay = min(2 * delay, _LONGEST_RESTART_DELAY)

    async def _serve(self, exchange: Exchange) -> str:
        if (ready := await exchange.ready) and exchange.is_usable:
            code, slot_count = ready
            self._link.declare(code)
            self._attempts.set_slot_count(slot_count)
            self._has_loaded.set()
        outcome = await exchange.wait()
        self._exchange = None
        return outcome

    async def _await_acknowledgements(self) -> None:
        """It also waits to tell the server of attempts that a broken stream left unstarted."""
        last_contact = time.monotonic()
        while self._attempts.held or self._attempts.has_dropped:
            now = time.monotonic()
            if self._link.is_up:
                last_contact = now
            if self._abort_time and now > self._abort_time + _LAST_REPORT_SECONDS:
                break
            if now > last_contact + (self._link.policy.lease or 0):
                break
            await asyncio.sleep(_DRAIN_POLL_SECONDS)
        if count := len(self._attempts.held):
            raise Fatal(f"no server has acknowledged the results of {count} attempt(s)")

    def _on_response(self, response: Any) -> None:
        stopping = self._attempts.take_response(response)
        if self._exchange:
            for attempt in stopping:
                self._exchange.stop(attempt)
            self._exchange.advance()

    def _say(self, message: str) -> None:
        self._stderr.say(f"worker {self._index}: {message}")
