"""What the remote workers serve: the plain function `act`, and an app. remote_tasks.mjs has the
same."""

import ctypes
import os
import time
from pathlib import Path

import threadmill


def load():
    return "loaded"


def act(task):
    """The payload is the name of one of the functions below, a space, and its argument."""
    name, _, argument = task.payload.decode().partition(" ")
    return globals()[name](task, argument)


def echo(task, text):
    return text


def describe(task, _):
    return {"pid": os.getpid(), "context": task.context, "params": task.params, "key": task.key,
            "attempt": task.attempt, "trace": task.traceparent,
            "env": {name: text for name, text in os.environ.items() if "THREADMILL" in name}}


def fail(task, how):
    raise threadmill.PermanentError("no good") if how == "permanently" else ValueError("no good")


def note(gate, event):
    with open(f"{gate}.{event}", "a") as file:
        file.write(f"{os.getpid()}\n")


def wait(task, gate):
    """Ends once the file `gate` exists, or the task is cancelled."""
    task.log("waiting")
    task.progress(0.5, "half")
    note(gate, "started")
    while not (Path(gate).exists() or task.cancelled):
        time.sleep(0.005)
    task.log("released")
    note(gate, "cancelled" if task.cancelled else "ended")
    return "done"


def stream(task, gate):
    yield "first "
    yield wait(task, gate)


def block(task, fifo):
    """Holds the interpreter lock, and ignores a cancel, until something opens `fifo` to write."""
    note(fifo, "started")
    os.close(ctypes.PyDLL(None).open(fifo.encode(), os.O_RDONLY))
    return "done"


def large(task, mebibytes):
    """Each mebibyte repeats its own number."""
    return b"".join(bytes([number]) * (1 << 20) for number in range(int(mebibytes)))


def write(task, text):
    """Writes to the descriptor itself, as a native library does."""
    os.write(2, f"{text}\n".encode())


def die(task, code):
    write(task, "last words")
    os._exit(int(code))


def exhaust(task, _):
    """Only in Python, where it makes the worker retire."""
    raise MemoryError


def garble(task, fifo):
    with open(os.environ["THREADMILL_REPLIES"], "w") as replies:
        replies.write("nonsense\n")
    return block(task, fifo)


def call(task, text):
    """Has the server's `echo` answer, through a client that the environment sets up."""
    with threadmill.Client() as client:
        return client.run("echo", text)


app = threadmill.App()
wide_app = threadmill.App(concurrency=3)


@app.task
def add(a: int, b: int) -> int:
    return a + b


@app.task(batch=3, batch_wait=3600)
def lengths(texts: list[str]) -> list[list[int] | Exception]:
    return [[len(text), len(texts)] if text else ValueError("empty") for text in texts]


@wide_app.task
def hold(gate: str) -> str:
    return wait(threadmill.current_task(), gate)
