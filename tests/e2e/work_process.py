"""A real `threadmill work`, and ways to wait for it."""

import signal
import subprocess

from harness import BINARY, PATIENCE, Program


class Work(Program):
    """`threadmill work`, run in `folder`. `arguments` end with `--` and the program."""

    def __init__(self, folder, address, app, arguments, log_name="work.log", **popen_options):
        self.folder = folder
        self.log_file = folder / log_name
        command = [BINARY, "work", "--connect", address, "--app", app, *map(str, arguments)]
        with self.log_file.open("wb") as log:
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=log,
                                            cwd=folder, **popen_options)

    def await_exit(self):
        """Returns the exit code and the last line of standard error."""
        code = self.process.wait(PATIENCE)
        return code, self.log_file.read_text().splitlines()[-1]

    def close(self):
        """Stops it with two signals, and fails if it crashed or a sanitizer complained."""
        try:
            self.process.terminate()
            self.process.send_signal(signal.SIGINT)
            self.process.wait(PATIENCE)
        finally:
            self.process.kill()
        log = self.log_file.read_text()
        # A signal that comes as it starts ends it at once.
        assert -self.process.wait() in (0, -1, signal.SIGKILL, signal.SIGTERM, signal.SIGINT), log
        assert "Sanitizer" not in log, log
