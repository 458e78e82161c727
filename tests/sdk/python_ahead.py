"""What the workers of test_requests_ahead.py serve. Their folder comes in RECORDS."""

import fcntl
import os
import termios
import time
from pathlib import Path

records = Path(os.environ["RECORDS"])
runs = os.open(records / "runs", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
requests = os.open(os.environ["THREADMILL_REQUESTS"], os.O_RDONLY | os.O_NONBLOCK)
is_unfit = False


def load():
    pass


def is_chosen(task):
    """True for one task only: the first that finds requests waiting behind it."""
    if fcntl.ioctl(requests, termios.FIONREAD, bytes(4)) == bytes(4):
        return False
    try:
        os.symlink(task.id, records / "chosen")
    except FileExistsError:
        return False
    return True


def acts_once(task):
    global is_unfit
    assert not is_unfit
    os.write(runs, task.payload + b"\n")
    action = task.params["action"] if is_chosen(task) else ""
    while action == "hang" and not task.cancelled:
        time.sleep(0.01)
    if action == "sleep":
        time.sleep(0.05)
    if action == "print":
        os.write(1, b"raw\n")
        time.sleep(0.05)
    if action == "exit":
        os._exit(3)
    if is_unfit := action == "exhaust":
        raise MemoryError()
    return task.payload
