"""One attempt: what it has produced, and how much of that the server has been sent."""

import os
import tempfile
from typing import IO, Any

from threadmill._wire import MESSAGES

SUCCEEDED, FAILED, RETURNED = 1, 2, 3  # The values of AttemptEnd.

PIECE = 1 << 20  # The most output in one report, and the most that stays in memory.
_KEPT_LOG = 64 << 10
_LONGEST_ERROR = 1024
_REPORT_OVERHEAD = 2048  # At least the size of a report without its output and its log.


def shortened(text: str, size: int) -> str:
    return text[:size].encode(errors="replace")[:size].decode(errors="ignore")


def error_of(reason: str, message: str, code: int = 0, **fields: object) -> Any:
    failure = {"reason": reason, "message": shortened(message, _LONGEST_ERROR), "code": code}
    return MESSAGES["AttemptError"](failure=failure, **fields)


class Attempt:
    # These defaults are the class's, so that a quick task pays only for what it uses.
    end = 0
    error: Any = None  # It can be set before the end, and then prevails over the child's answer.
    progress: Any = None
    start_time = 0.0  # 0 until it starts.
    run_microseconds = 0
    request = b""  # Its JSON object for the child, from when its payload is whole until it starts.
    request_offset = 0  # Where its request begins, among all the bytes for its child.
    is_abandoned = False  # The server wants only its end.
    _forks = False  # The output is the JSON of a fork.
    _output: bytes | bytearray = b""  # All of it, until it moves to the file.
    _file: IO[bytes] | None = None
    _output_size = 0
    _output_sent = 0
    _sent_log = b""  # The last of it.
    _unsent_log = b""
    _log_sent = 0  # Counted from the assignment's log_offset.
    _is_progress_sent = True

    def __init__(self, assignment: Any) -> None:
        self.assignment = assignment
        self.handle: int = assignment.handle
        self.task_id: str = assignment.task_id
        self.client: str = assignment.client
        self.batch: int = assignment.batch
        self.output_limit: int = assignment.output_limit
        self.payload: list[bytes] = [assignment.payload]
        self.payload_missing: int = assignment.payload_size - len(self.payload[0])

    def add_output(self, data: bytes) -> None:
        """Sets `error` if the output cannot be kept."""
        if self.error is not None or self.is_abandoned:
            return
        size = self._output_size + len(data)
        if size > (limit := self.output_limit):
            self.error = error_of("OUTPUT_TOO_LARGE", f"the output is larger than {limit} bytes")
            return
        if size > PIECE:
            try:
                self._write_to_file(data)
            except OSError as error:
                self.error = error_of("OUTPUT_TOO_LARGE", f"the output cannot be kept: {error}")
                return
        elif not self._output:
            self._output = data
        elif isinstance(self._output, bytearray):
            self._output += data
        else:
            self._output = bytearray(self._output + data)
        self._output_size = size

    def set_fork(self, text: bytes) -> None:
        """Sets `error` if the fork cannot be sent."""
        if self.error is not None:
            return
        if self._output_size or len(text) > self.output_limit:
            fault = ("a task cannot fork after it has sent chunks of output" if self._output_size
                     else f"the fork is larger than limits.output_size, {self.output_limit} bytes")
            self.error = error_of("INVALID_FORK", fault, permanent=True)
            return
        self._forks = True
        self.add_output(text)

    def add_log(self, data: bytes) -> None:
        self._unsent_log = (self._unsent_log + data)[-_KEPT_LOG:]

    def set_progress(self, progress: Any) -> None:
        self.progress = progress
        self._is_progress_sent = False

    def rewind(self, kept: Any) -> None:
        """After a new Welcome, marks as unsent whatever the server does not have."""
        self._output_sent = min(kept.output_offset, self._output_size)
        received = kept.log_offset - self.assignment.log_offset
        intact = max(len(self._sent_log) - (self._log_sent - received), 0)
        self._unsent_log = (self._sent_log[intact:] + self._unsent_log)[-_KEPT_LOG:]
        self._sent_log = self._sent_log[:intact]
        self._log_sent = received
        self._is_progress_sent = self.progress is None

    def has_unsent_output(self) -> bool:
        return self._output_sent < self._output_size and not self.is_abandoned

    def report(self, reports: Any) -> int:
        """Adds its next report, and returns a bound on that report's size."""
        report = reports.add(handle=self.handle)
        size = _REPORT_OVERHEAD
        if not self.is_abandoned:
            start = self._output_sent
            report.output = piece = (os.pread(self._file.fileno(), PIECE, start) if self._file
                                     else bytes(self._output[start:]))
            self._output_sent += len(piece)
            if self._forks:
                report.forks = True
            size += len(piece) + len(self._unsent_log)
            if self._unsent_log:
                report.log, self._unsent_log = self._unsent_log, b""
                self._sent_log = (self._sent_log + report.log)[-_KEPT_LOG:]
                self._log_sent += len(report.log)
            if not self._is_progress_sent:
                report.progress.CopyFrom(self.progress)
                self._is_progress_sent = True
        if self.end and not self.has_unsent_output():
            report.end = self.end
            report.run_microseconds = self.run_microseconds
            if self.end == FAILED:
                report.error.CopyFrom(self.error)
        return size

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _write_to_file(self, data: bytes) -> None:
        if not self._file:
            file = tempfile.TemporaryFile(buffering=0)
            _write_all(file, self._output)
            self._file, self._output = file, b""
        _write_all(self._file, data)


def _write_all(file: IO[bytes], data: bytes | bytearray) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest):]
