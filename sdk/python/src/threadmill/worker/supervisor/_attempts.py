"""The attempts that one worker holds: which start next, and what the server is told."""

import collections
import time
from collections.abc import Callable, Iterable
from typing import Any

from threadmill._wire import MESSAGES
from threadmill.worker.supervisor._attempt import FAILED, PIECE, RETURNED, SUCCEEDED, Attempt
from threadmill.worker.supervisor._lines import prepare_request

_PREFETCH = 256
_LOG_DELAY = 0.05
# A message costs as much as ten quick tasks do. So ends gather for up to this many seconds, while
# they are fewer than the tasks that wait in the worker.
_END_DELAY = 0.02
_FULL_MESSAGE = 2 * PIECE  # With one more report, it is still within the protocol's 4 MiB.


class Attempts:
    """`send_within` asks for a call of `next_request` within so many seconds."""

    def __init__(self, send_within: Callable[[float], None]) -> None:
        self._send_within = send_within
        self.held: dict[int, Attempt] = {}  # By handle, until the server has acknowledged the end.
        self.running: dict[str, Attempt] = {}  # By task.
        self.has_dropped = False  # The server may not know that some attempts were never started.
        self._waiting: collections.deque[list[Attempt]] = collections.deque()  # Each takes a slot.
        self._unsent: dict[Attempt, None] = {}  # Those with news, in order.
        self._slot_count = 0
        self._sent_slot_count = 0

    def set_slot_count(self, count: int) -> None:
        self._slot_count = count
        self._send_within(0)
        if count == 0:
            self._return_waiting(self.held)

    def take_response(self, response: Any) -> list[Attempt]:
        """Gives the running attempts that have to stop."""
        stopping = self._resume(response.welcome) if response.HasField("welcome") else []
        for handle in response.acknowledged:
            if (attempt := self.held.get(handle)) and attempt.end:
                self._forget(attempt)
        last_batch = 0
        for assignment in response.assignments:
            attempt = Attempt(assignment)
            self.held[attempt.handle] = attempt
            if attempt.batch and attempt.batch == last_batch:
                self._waiting[-1].append(attempt)
            else:
                self._waiting.append([attempt])
            last_batch = attempt.batch
            if attempt.payload_missing <= 0:
                prepare_request(attempt)
        for piece in response.payloads:
            if (attempt := self.held.get(piece.handle)) and attempt.payload_missing > 0:
                attempt.payload.append(piece.data)
                attempt.payload_missing -= len(attempt.payload[-1])
                if attempt.payload_missing <= 0:
                    prepare_request(attempt)
        if unwanted := [*response.cancelled, *response.recalled] if self._slot_count else self.held:
            self._return_waiting(unwanted)
        return stopping + [attempt for handle in response.cancelled
                           if (attempt := self.held.get(handle)) and not attempt.end]

    def start_next(self) -> list[Attempt] | None:
        """An attempt or a batch for a free slot, which counts as running from now on."""
        if len(self.running) >= self._slot_count:
            return None
        for index, group in enumerate(self._waiting):
            for attempt in group:
                if attempt.payload_missing > 0:
                    return None
                if attempt.task_id in self.running:  # An earlier attempt has yet to stop.
                    break
            else:
                del self._waiting[index]
                for attempt in group:
                    attempt.start_time = time.monotonic()
                    self.running[attempt.task_id] = attempt
                return group
        return None

    def note_news(self, attempt: Attempt) -> None:
        """Call it after adding to a running attempt's output, log or progress."""
        if not attempt.is_abandoned:
            self._unsent[attempt] = None
            self._send_within(0 if attempt.has_unsent_output() else _LOG_DELAY)

    def finish(self, attempt: Attempt, *, is_returned: bool = False) -> None:
        """Ends a running attempt. It has failed if it has an error."""
        del self.running[attempt.task_id]
        attempt.is_abandoned |= is_returned
        attempt.end = RETURNED if is_returned else SUCCEEDED if attempt.error is None else FAILED
        attempt.run_microseconds = int((time.monotonic() - attempt.start_time) * 1e6)
        self._unsent[attempt] = None
        self._send_within(_END_DELAY if len(self._unsent) < len(self._waiting) else 0)

    def next_request(self) -> Any:
        """The next message for the server, or None if there is no news."""
        if not self._unsent and self._slot_count == self._sent_slot_count:
            return None
        request = MESSAGES["WorkRequest"]()
        if self._slot_count != self._sent_slot_count:
            request.slots.CopyFrom(self._tell_slots())
        size, reports = 0, request.reports
        for attempt in list(self._unsent):
            size += attempt.report(reports)
            del self._unsent[attempt]
            if attempt.has_unsent_output():
                self._unsent[attempt] = None  # Behind the others, so that it delays none for long.
            elif attempt.end == RETURNED:
                self._forget(attempt)
            if size >= _FULL_MESSAGE:
                break
        if self._unsent:
            self._send_within(0)
        return request

    def drop_unstarted(self) -> None:
        """For when the stream has ended."""
        self._waiting.clear()
        for attempt in list(self.held.values()):
            if not attempt.start_time or attempt.end == RETURNED:
                self._forget(attempt)
                self.has_dropped = True

    def hello_fields(self) -> dict[str, Any]:
        self.drop_unstarted()
        return {"slots": self._tell_slots(), "attempts": [
            {"handle": each.handle, "task_id": each.task_id, "stamp": each.assignment.stamp}
            for each in self.held.values()]}

    def _resume(self, welcome: Any) -> list[Attempt]:
        kept = {each.handle: each for each in welcome.kept}
        for attempt in self.held.values():
            if attempt.handle in kept:
                attempt.rewind(kept[attempt.handle])
            else:
                attempt.is_abandoned = True
        self.has_dropped = False
        self._unsent = {each: None for each in self.held.values()
                        if each.end or not each.is_abandoned}
        self._send_within(0)
        return [attempt for attempt in self.running.values() if attempt.is_abandoned]

    def _tell_slots(self) -> Any:
        self._sent_slot_count = count = self._slot_count
        return MESSAGES["Slots"](count=count, prefetch=_PREFETCH if count else 0)

    def _return_waiting(self, handles: Iterable[int]) -> None:
        for handle in handles:
            if (attempt := self.held.get(handle)) and not attempt.start_time:
                attempt.end = RETURNED
                self._unsent[attempt] = None
                self._send_within(0)
        groups = ([attempt for attempt in group if not attempt.end] for group in self._waiting)
        self._waiting = collections.deque(filter(None, groups))

    def _forget(self, attempt: Attempt) -> None:
        del self.held[attempt.handle]
        self._unsent.pop(attempt, None)
        attempt.close()
