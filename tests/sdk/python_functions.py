"""What the workers of test_python_workers.py serve."""

import asyncio
import multiprocessing
import os
import sys
import threading
import time

import numpy  # noqa: F401 (the payloads use it)

earlier_tasks = []


def load():
    pass


def throw(error):
    raise error


def until_cancelled(task):
    while not task.cancelled:
        time.sleep(0.01)


def evaluates(task):
    """The payload is an expression."""
    return eval(task.payload, {**globals(), "task": task})


async def evaluates_async(task):
    return evaluates(task)


def evaluates_batch(tasks):
    return eval(tasks[0].payload, {**globals(), "tasks": tasks})


def yields(task):
    yield evaluates(task)


def in_children(work, count=1):
    children = [multiprocessing.get_context("fork").Process(target=work, args=[number])
                for number in range(count)]
    for child in children:
        child.start()
    for child in children:
        child.join()
    return [child.exitcode for child in children]


def print_long_lines(number):
    for _ in range(30):
        print(str(number) * 100_000)


def exit_code_of_a_fork(leave):
    if (child := os.fork()) == 0:
        return leave()
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def start_endless_thread():
    threading.Thread(target=threading.Event().wait, daemon=False).start()


async def exits_from_a_callback(task):
    start_endless_thread()
    asyncio.get_running_loop().call_soon(sys.exit, 3)
    await asyncio.sleep(600)


def fails_to_load():
    start_endless_thread()
    raise OSError("no weights")
