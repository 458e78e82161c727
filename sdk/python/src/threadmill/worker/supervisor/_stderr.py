"""The supervisor's standard error. A thread writes it, so a slow reader delays no heartbeat."""

import contextlib
import sys
import threading

_MOST_UNWRITTEN = 4 << 20  # Bytes. Text is dropped while more than this waits.
_FLUSH_SECONDS = 5


class Fatal(Exception):
    """The supervisor prints the message, drains its other workers, and exits with 1."""


class Stderr:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._unwritten = bytearray()
        threading.Thread(target=self._write_each, daemon=True).start()

    def say(self, message: str) -> None:
        self.write(f"threadmill.worker: {message}\n".encode(errors="replace"))

    def write(self, data: bytes) -> None:
        with self._changed:
            if len(self._unwritten) < _MOST_UNWRITTEN:
                self._unwritten += data[-_MOST_UNWRITTEN:]
                self._changed.notify_all()

    def flush(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._unwritten, _FLUSH_SECONDS)

    def _write_each(self) -> None:
        # It has a file object of its own, so that the exit never waits for the lock of sys.stderr.
        file = open(sys.stderr.fileno(), "wb", closefd=False)
        while True:
            with self._changed:
                data = bytes(self._changed.wait_for(lambda: self._unwritten))
            with contextlib.suppress(OSError):
                file.write(data)
                file.flush()
            with self._changed:
                del self._unwritten[:len(data)]
                self._changed.notify_all()
