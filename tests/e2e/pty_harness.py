"""The command line on a pseudo-terminal."""

import fcntl
import os
import select
import struct
import subprocess
import termios

from harness import BINARY, PATIENCE, eventually

# The first terminal that the leader of a session opens becomes its controlling terminal.
TAKE_TERMINAL = ["sh", "-c", ': <>/proc/self/fd/2; exec "$@"', "sh"]


class Terminal:
    """Runs a command against `server`, on a terminal for each stream that `streams` leaves out."""

    def __init__(self, server, *arguments, rows=24, columns=80, **streams):
        self.keyboard, self.device = os.openpty()
        self.resize(rows, columns)
        self.mode_at_start = self.mode()
        self.received = b""
        streams = {"stdin": self.device, "stdout": self.device, **streams}
        self.process = subprocess.Popen(
            [*TAKE_TERMINAL, "env", "--default-signal", BINARY, *arguments,
             "--address", server.address],
            env={**os.environ, "TERM": "xterm"}, stderr=self.device, start_new_session=True,
            **streams)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait(PATIENCE)
        os.close(self.keyboard)
        os.close(self.device)

    def resize(self, rows, columns):
        fcntl.ioctl(self.device, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def mode(self):
        return termios.tcgetattr(self.device)

    def press(self, keys):
        os.write(self.keyboard, keys.encode())

    def text(self):
        """All that has been written, escape sequences included."""
        while select.select([self.keyboard], [], [], 0)[0]:
            self.received += os.read(self.keyboard, 65536)
        return self.received.decode(errors="replace")

    def expect(self, pattern):
        """Waits for a compiled pattern to appear."""
        return eventually(lambda: pattern.search(self.text()))

    def wait(self):
        eventually(lambda: (self.text(), self.process.poll())[1] is not None)
        return self.process.returncode
