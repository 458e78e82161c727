"""Carries a task's log and progress from the processes that it forks to the worker.

Only the worker may write to the server, since a FIFO interleaves the long writes of several
processes. A message on this socket arrives whole or not at all, even if its sender is killed.
"""

import marshal
import socket
import threading
from collections.abc import Callable, Mapping
from typing import Any

Update = dict[str, Any]

_LONGEST_TEXT = 64 << 10  # The server keeps only this many bytes, from the end of a log.
_LONGEST_MESSAGE = 2 * _LONGEST_TEXT


def _shortened(value: object) -> object:
    if not isinstance(value, str):
        return value
    return value.encode(errors="replace")[-_LONGEST_TEXT:].decode(errors="ignore")


class Children:
    """Make it before the fork. In the worker, a thread gives each update to its task's sender."""

    def __init__(self, senders: Mapping[str, Callable[[Update], object]]) -> None:
        self._senders = senders
        self._receiver, self._sender = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._thread = threading.Thread(target=self._receive, daemon=True)
        self._thread.start()

    def send(self, task_id: str, update: Update) -> bool:
        """For a child. False means that the task has ended."""
        fields = {name: _shortened(value) for name, value in update.items()}
        try:
            self._sender.send(marshal.dumps((task_id, fields)), socket.MSG_NOSIGNAL)
        except OSError:
            return False
        return True

    def close(self) -> None:
        """For the worker. Returns once all that was sent has been forwarded."""
        if self._thread.is_alive():
            self._receiver.shutdown(socket.SHUT_RD)
            self._thread.join()
        self._receiver.close()
        self._sender.close()

    def _receive(self) -> None:
        while message := self._receiver.recv(_LONGEST_MESSAGE):
            task_id, update = marshal.loads(message)
            self._senders[task_id](update)
