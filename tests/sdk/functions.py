"""What the Python workers serve. functions.cjs has the same."""

import asyncio
import os
import time

from threadmill.worker import ChildFailed, PermanentError, call, fork


def load():
    return f"model {os.getpid()}"


def plain(task):
    print("seen", task.payload.decode(), "\udc80")
    if task.payload == b"raise":
        raise ValueError("no good")
    if task.payload == b"never":
        raise PermanentError("never")
    return {"context": task.context, "params": task.params, "trace": task.traceparent}


def chunks(task):
    yield b"a"
    task.progress(0.5, "half")
    yield "b"
    while task.payload == b"endless":
        time.sleep(0.01)
        yield b"."


async def waits(task):
    print(task.payload.decode())
    await asyncio.sleep(600 if task.payload.startswith(b"long") else 0)
    return task.context


def batch(tasks):
    return [ValueError("bad") if task.payload == b"bad" else len(tasks) for task in tasks]


def forks(task):
    if task.results is None:
        return fork([call("upper", task.payload), call("fails")], then=call(task.handler, "then"),
                    on_failure="continue")
    return [each.reason if isinstance(each, ChildFailed) else each.decode()
            for each in (task.payload, *task.results)]


def record(task):
    with open(os.environ["LEDGER"], "ab") as ledger:
        ledger.write(task.payload + b"\n")
    return task.payload
