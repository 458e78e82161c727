"""A handler whose tasks block until the test lets them go."""

import os
import shlex

from harness import eventually


class Gate:
    """Each task leaves a file named for its id, takes a byte from a FIFO, and echoes its payload.

    With `stubborn`, tasks ignore SIGTERM.
    """

    def __init__(self, folder):
        self.arrivals = folder / "arrivals"
        self.arrivals.mkdir()
        self.fifo = folder / "gate"
        os.mkfifo(self.fifo)
        self.descriptor = os.open(self.fifo, os.O_RDWR)

    def handler(self, stubborn=False, **settings):
        script = (f"touch {shlex.quote(str(self.arrivals))}/$THREADMILL_TASK_ID; "
                  f"head -c1 {shlex.quote(str(self.fifo))} >/dev/null; cat")
        return {"command": ["sh", "-c", "trap '' TERM; " * stubborn + script], **settings}

    def config(self, **pool):
        """One pool, with this gate as the default handler, and `echo`."""
        return {"pools": {"default": pool},
                "handlers": {"default": self.handler(), "echo": {"builtin": "echo"}}}

    def arrived(self):
        return {path.name for path in self.arrivals.iterdir()}

    def await_arrivals(self, count):
        eventually(lambda: len(self.arrived()) >= count)

    def release(self, count=1000):
        os.write(self.descriptor, b"." * count)

    def close(self):
        os.close(self.descriptor)
