"""Gives a worker's attempts to one child, and records what becomes of them."""

import asyncio
from binascii import a2b_base64
from typing import Any

from threadmill.worker.supervisor import _lines
from threadmill.worker.supervisor._attempt import Attempt, error_of
from threadmill.worker.supervisor._attempts import Attempts
from threadmill.worker.supervisor._child import Child
from threadmill.worker.supervisor._settings import Settings
from threadmill.worker.supervisor._stderr import Stderr

_LONGEST_PLAIN_LINE = 1 << 20  # A reply may be longer by three times its attempt's output_limit.
_EXIT_SECONDS = 10  # For a child that has read end of file.


class Exchange:
    """Starts the child. Call `wait` for each, whether or not the child becomes ready."""

    def __init__(self, settings: Settings, index: int, attempts: Attempts, stderr: Stderr) -> None:
        self._settings = settings
        self._attempts = attempts
        self._stderr = stderr
        self._loop = asyncio.get_running_loop()
        self._unfinished = bytearray()  # A line with no newline yet.
        self._kill_timers: dict[Attempt, asyncio.TimerHandle] = {}
        self._fault: tuple[str, str] | None = None  # The reason and the message, once it is killed.
        self._is_retiring = False
        self._child = Child(settings, index, self._on_replies, self._on_print)
        # The child's code and its number of slots; or None, if it ends before it is ready.
        self.ready: asyncio.Future[tuple[_lines.Code, int] | None] = self._loop.create_future()
        self._child.exited.add_done_callback(self._on_exit)
        self.was_used = False

    def advance(self) -> None:
        """Fills the child's free slots."""
        while group := self._attempts.start_next():
            self.was_used = True
            for attempt in group:
                attempt.request_offset = self._child.bytes_sent
            self._child.send(_lines.request_line(group))

    def stop(self, attempt: Attempt) -> None:
        if attempt not in self._kill_timers:
            self._child.send(_lines.cancel_line(attempt))
            self._kill_timers[attempt] = self._loop.call_later(
                attempt.assignment.kill_grace_microseconds / 1e6, self.kill,
                "did not end a stopped task within kill_grace")

    def retire(self) -> None:
        """The child exits once it has answered what it holds."""
        self._is_retiring = True
        self._attempts.set_slot_count(0)
        if not self.ready.done():
            self.kill("was stopped while it loaded")
        elif not self._attempts.running:
            self._child.end_requests()
            self._loop.call_later(_EXIT_SECONDS, self.kill, "did not exit at end of file")

    def kill(self, why: str, reason: str = "WORKER_DIED") -> None:
        if not self._fault:
            self._fault = reason, why
            if not self._child.exited.done():
                self._attempts.set_slot_count(0)
                self._child.kill()

    @property
    def is_usable(self) -> bool:
        return not (self._fault or self._is_retiring or self._child.exited.done())

    async def wait(self) -> str:
        """Waits for the child's exit, ends the attempts that it held, and says what happened."""
        code = await self._child.exited
        self._attempts.set_slot_count(0)
        self._child.read()
        reason, what = self._fault or ("WORKER_DIED", f"exited with code {code}" if code >= 0
                                       else f"was killed by signal {-code}")
        bytes_read = self._child.bytes_read()
        held = list(self._attempts.running.values())
        has_neighbours = sum(attempt.request_offset < bytes_read for attempt in held) > 1
        # The description quotes the child's line, which may be about any task that it has had.
        is_private = reason == "WORKER_PROTOCOL" and any(attempt.client for attempt in held)
        told = "broke the protocol; its supervisor's log says how" if is_private else what
        error = error_of("WORKER_DIED" if has_neighbours else reason, f"the worker {told}",
                         0 if self._fault else abs(code), has_neighbours=has_neighbours)
        for attempt in held:
            self._finish(attempt, error, is_returned=attempt.request_offset >= bytes_read)
        self._child.close()
        return f"process {self._child.process.pid} {what}"

    def _on_exit(self, _: object) -> None:
        if not self.ready.done():
            self.ready.set_result(None)

    def _on_print(self, data: bytes) -> None:
        self._stderr.write(data)
        held = self._attempts.running.values()
        is_mixed = len({attempt.client for attempt in held}) > 1
        for attempt in held:
            # A named client must not read what another client's task may have printed.
            if not (is_mixed and attempt.client):
                attempt.add_log(data)
                self._attempts.note_news(attempt)

    def _on_replies(self, data: bytes) -> None:
        if self._fault:
            return
        *lines, rest = data.split(b"\n")
        if lines and self._unfinished:
            lines[0] = b"".join([self._unfinished, lines[0]])
            self._unfinished.clear()
        self._unfinished += rest
        for line in lines:
            try:
                if line:
                    self._on_line(_lines.parse(line))
            except (ValueError, TypeError, RecursionError) as error:
                if not self.ready.done():
                    return self.kill(f"cannot serve: {error}")
                return self.kill(f"sent a line that is not valid ({error}): {line[:100]!r}",
                                 "WORKER_PROTOCOL")
        if len(self._unfinished) > _LONGEST_PLAIN_LINE:
            limits = [each.output_limit for each in self._attempts.running.values()]
            if len(self._unfinished) > (most := 3 * max(limits, default=0) + _LONGEST_PLAIN_LINE):
                return self.kill(f"sent a line of more than {most} bytes", "WORKER_PROTOCOL")
        self.advance()

    def _on_line(self, fields: dict[str, Any]) -> None:
        if not self.ready.done():
            return self.ready.set_result(_lines.read_first(fields, self._settings))
        attempt = self._attempts.running.get(fields.get("id", ""))
        if "output" not in fields and "error" not in fields and "fork" not in fields:
            return self._on_update(attempt, fields)
        if not attempt:
            raise ValueError("it answers a task that the worker does not hold")
        if "output" in fields:
            attempt.add_output(a2b_base64(fields["output"], strict_mode=True))
        elif "fork" in fields:
            attempt.set_fork(fields["fork"])
        self._finish(attempt, _lines.error_in(fields) if "error" in fields else None)
        if self._is_retiring or fields.get("retire"):
            self.retire()

    def _on_update(self, attempt: Attempt | None, fields: dict[str, Any]) -> None:
        if log := _lines.log_in(fields) if "log" in fields else b"":
            self._stderr.write(log)
        if not attempt:
            if "chunk" in fields or "id" not in fields:
                raise ValueError("it names no task that the worker holds")
            return
        attempt.add_log(log)
        if "progress" in fields:
            attempt.set_progress(_lines.progress_in(fields))
        if "chunk" in fields:
            attempt.add_output(a2b_base64(fields["chunk"], strict_mode=True))
            if attempt.error is not None:
                self.stop(attempt)
        self._attempts.note_news(attempt)

    def _finish(self, attempt: Attempt, error: Any, *, is_returned: bool = False) -> None:
        if timer := self._kill_timers.pop(attempt, None):
            timer.cancel()
        if attempt.error is None:
            attempt.error = error
        self._attempts.finish(attempt, is_returned=is_returned)
