"""Wakes a coroutine by the earliest time that anything has asked for."""

import asyncio
import math


class Alarm:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._is_due = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._delay = math.inf  # The shortest that was asked for since the last wake-up.

    def set_within(self, seconds: float) -> None:
        if seconds >= self._delay:
            return
        self._delay = seconds
        if seconds == 0:
            self._is_due.set()
        elif not self._timer or self._loop.time() + seconds < self._timer.when():
            self._cancel_timer()
            self._timer = self._loop.call_later(seconds, self._is_due.set)

    async def wait(self) -> None:
        await self._is_due.wait()
        self._is_due.clear()
        self._cancel_timer()
        self._delay = math.inf

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
