"""A child process and its pipes."""

import asyncio
import contextlib
import fcntl
import os
import select
import signal
import subprocess
import sys
import termios
from collections.abc import Callable

from threadmill.worker.supervisor._settings import Settings

_READ_SIZE = 64 << 10  # As much as a pipe holds, so one read empties it.
# A quick task has often ended by the time that its request is written. Reading its reply at once
# saves a turn of the event loop.
_MOST_READS_IN_A_ROW = 16

_unreaped: dict[int, "Child"] = {}  # By pid.


def reap() -> None:
    """Call it on SIGCHLD. It reaps orphans too, which a container's first process inherits."""
    with contextlib.suppress(ChildProcessError):
        while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            if child := _unreaped.pop(ended.si_pid, None):
                child.kill()  # Its group goes first, while the id cannot be reused.
                child.exited.set_result(child.process.wait())
            else:
                os.waitpid(ended.si_pid, 0)


class Child:
    """`exited` gives the exit code, or minus the signal. End each with `close`.

    `on_replies` gets bytes of the protocol, and `on_print` those of standard output and error.
    """

    def __init__(self, settings: Settings, index: int, on_replies: Callable[[bytes], None],
                 on_print: Callable[[bytes], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._on_replies, self._on_print = on_replies, on_print
        self._unwritten = bytearray()
        self.bytes_sent = 0  # Including those that are not yet written.
        with contextlib.ExitStack() as stack:
            # The supervisor keeps both ends of each, so that only `exited` tells of an exit.
            def pipe() -> tuple[int, int]:
                for end in (ends := os.pipe()):
                    stack.callback(os.close, end)
                return ends
            self._their_requests, requests = os.pipe()
            stack.callback(os.close, self._their_requests)
            self._requests = stack.enter_context(open(requests, "wb", buffering=0))
            (our_replies, replies), (self._prints, prints), (parent_watch, _) = (
                pipe(), pipe(), pipe())
            self._replies = open(our_replies, "rb", buffering=0, closefd=False)
            self.process = _spawn(settings, index, self._their_requests, replies, prints,
                                  parent_watch)
            self._descriptors = stack.pop_all()
        self.exited: asyncio.Future[int] = self._loop.create_future()
        _unreaped[self.process.pid] = self
        for descriptor in requests, our_replies, self._prints:
            os.set_blocking(descriptor, False)
        self._has_printed = select.poll()
        self._has_printed.register(self._prints, select.POLLIN)
        self._loop.add_reader(self._replies, self.read)
        self._loop.add_reader(self._prints, self._read_prints)

    def send(self, line: bytes) -> None:
        self.bytes_sent += len(line)
        if self._unwritten:
            self._unwritten += line
        elif (written := self._requests.write(line) or 0) < len(line):
            self._unwritten += memoryview(line)[written:]
            self._loop.add_writer(self._requests, self._write_more)

    def bytes_read(self) -> int:
        """How much of what was sent the child has read."""
        unread = fcntl.ioctl(self._their_requests, termios.FIONREAD, bytes(4))
        return self.bytes_sent - len(self._unwritten) - int.from_bytes(unread, sys.byteorder)

    def read(self) -> None:
        """What the child printed before a reply is delivered before that reply."""
        for _ in range(_MOST_READS_IN_A_ROW):
            replies = self._replies.read(_READ_SIZE)
            self._read_prints()
            if not replies:
                return
            self._on_replies(replies)

    def end_requests(self) -> None:
        """The child then reads end of file, and should exit."""
        if not self._requests.closed:
            self._loop.remove_writer(self._requests)
            self._requests.close()

    def kill(self) -> None:
        if not self.exited.done():
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)

    def close(self) -> None:
        self.end_requests()
        self._loop.remove_reader(self._replies)
        self._loop.remove_reader(self._prints)
        self._descriptors.close()

    def _read_prints(self) -> None:
        if self._has_printed.poll(0):
            self._on_print(os.read(self._prints, _READ_SIZE))

    def _write_more(self) -> None:
        del self._unwritten[:self._requests.write(self._unwritten) or 0]
        if not self._unwritten:
            self._loop.remove_writer(self._requests)


def _spawn(settings: Settings, index: int, requests: int, replies: int, prints: int,
           parent_watch: int) -> subprocess.Popen[bytes]:
    # The pipes are named through /dev/fd, so a supervisor that is killed leaves no file behind.
    environment = {**settings.environment, "THREADMILL_WORKER_INDEX": str(index),
                   "THREADMILL_REQUESTS": f"/dev/fd/{requests}",
                   "THREADMILL_REPLIES": f"/dev/fd/{replies}"}
    process = subprocess.Popen(
        settings.command, env=environment, stdin=subprocess.DEVNULL, stdout=prints, stderr=prints,
        pass_fds=[requests, replies, parent_watch], start_new_session=True)
    # Only the supervisor has the other end of this pipe. When that end closes, as it does if the
    # supervisor is killed, the kernel sends SIGKILL to the child's process group.
    fcntl.fcntl(parent_watch, fcntl.F_SETOWN, -process.pid)
    fcntl.fcntl(parent_watch, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(parent_watch, fcntl.F_SETFL, os.O_ASYNC)
    return process
