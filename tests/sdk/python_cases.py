"""Programs for test_python_clients.py: what is particular to Python's clients."""

import asyncio
import concurrent.futures
import contextlib
import io
import os
import threading
import time
import unittest

import threadmill
from cases import ADDRESSES, await_running, client, raises, run_case

checks = unittest.TestCase()


def piped_streams():
    """Every outer call is reading its stream before any inner call begins."""
    barrier = threading.Barrier(40)

    def inner(number):
        barrier.wait()
        yield from client.stream("echo", iter([b"%d" % number]))
    futures = [client.submit("echo", inner(number)) for number in range(40)]
    assert [int(each.result()) for each in futures] == list(range(40))


def failing_stream():
    def pieces():
        yield b"half"
        raise OSError("the disk is gone")
    source = pieces()
    with checks.assertRaisesRegex(OSError, "the disk is gone"):
        client.run("echo", source)
    with checks.assertRaisesRegex(ValueError, "already ended"):
        client.run("echo", source)
    with checks.assertRaisesRegex(TypeError, "text mode"):
        client.run("echo", io.StringIO())
    assert client.stats()["default"].completed_task_count == 0
    raises(threadmill.TaskFailed, "EXIT_CODE",
           lambda: client.run("echo", client.stream("sh", "echo half; false")))


def partly_read_stream():
    file, pieces = io.BytesIO(b"headbody"), iter([b"head", b"body"])
    assert file.read(4) == next(pieces)
    assert client.run("echo", file) == client.run("echo", pieces) == b"body"


def non_blocking_pipe():
    class Pipe(io.FileIO):
        """Its second half comes only after a read has found nothing."""

        def read(self, size):
            if (piece := super().read(size)) is None:
                with writer:
                    writer.write(b"second")
            return piece
    ends = os.pipe2(os.O_NONBLOCK)
    writer = io.FileIO(ends[1], "w")
    writer.write(b"first ")
    assert client.run("echo", Pipe(ends[0])) == b"first second"


def exit_beside_a_silent_stream():
    is_reading = threading.Event()

    def silent():
        is_reading.set()
        yield threading.Event().wait()
    client.submit("echo", silent())
    is_reading.wait()


def deadlines():
    task = client.start("sh", "exec sleep 600", deadline=600)
    await_running(1)
    late = raises(threadmill.DeadlineExceeded, "DEADLINE_EXCEEDED",
                  lambda: client.result(task.id, deadline=0.05))
    assert isinstance(late, TimeoutError) and late.task_id == task.id
    full = raises(threadmill.DeadlineExceeded, "DEADLINE_EXCEEDED",
                  lambda: client.start("echo", deadline=0.05))
    assert not full.task_id

    async def main():
        async with threadmill.aio.Client(ADDRESSES) as other:
            for call in (other.result(task.id, deadline=0.05), other.start("echo", deadline=0.05)):
                with checks.assertRaises(threadmill.DeadlineExceeded):
                    await call
    asyncio.run(main())
    client.close()
    assert client.get(task.id).state == "running"
    client.cancel(task.id)
    assert client.result(client.start("echo", "a").id, deadline=600) == b"a"


def progress():
    assert client.get(client.start("chunks", delay=600).id).progress is None
    task = client.start("chunks", "endless")
    while not (reported := client.get(task.id).progress):
        time.sleep(0.01)
    assert reported == threadmill.Progress(0.5, "half")


def from_the_environment():
    assert threadmill.Client().run("echo", "a") == b"a"
    assert asyncio.run(threadmill.aio.Client().run("echo", "b")) == b"b"
    raises(threadmill.Refused, "BAD_TOKEN", lambda: threadmill.Client(token="other").run("echo"))


def bad_environment():
    with checks.assertRaises(ValueError) as caught:
        threadmill.Client().stats()
    assert os.environ["FAULT"] in str(caught.exception), caught.exception


def exit_at_once():
    """As a child of multiprocessing does, with no chance to cancel anything more."""
    print("passed", flush=True)
    os._exit(0)


def await_queued(count):
    while client.stats()["default"].queue_depth < count:
        time.sleep(0.01)


def leaving_map():
    def payloads():
        yield from ["exec sleep 600"] * 4000
        await_queued(3000)
        raise KeyboardInterrupt
    with contextlib.suppress(KeyboardInterrupt):
        list(client.map("sh", payloads()))
    exit_at_once()


def leaving_map_while_it_sends():
    def payloads():
        yield from ["exec sleep 600\n" + "#" * 4000] * 4000
        raise KeyboardInterrupt
    with contextlib.suppress(KeyboardInterrupt):
        list(client.map("sh", payloads()))
    exit_at_once()


def leaving_map_in_asyncio():
    async def payloads():
        for _ in range(4000):
            yield "exec sleep 600"
        await asyncio.to_thread(await_queued, 3000)
        raise LookupError

    async def main():
        with contextlib.suppress(LookupError):
            await anext(threadmill.aio.Client(ADDRESSES).map("sh", payloads()))
    asyncio.run(main())
    exit_at_once()


def leaving_map_at_exit():
    global outputs
    outputs = client.map("sh", ["true"] + ["exec sleep 600"] * 2000)
    next(outputs)


def leaving_futures():
    for _ in range(1500):
        client.submit("sh", "exec sleep 600")
    await_queued(1499)
    client.close()
    exit_at_once()


def across_connection_ages():
    """The test ends it by making a file."""
    large = bytes(300_000)

    def repeat(call):
        while not os.path.exists(os.environ["ENOUGH"]):
            call()
    calls = [lambda: client.run("echo", "a"), lambda: list(client.map("echo", "abc")),
             lambda: client.start("echo", "a"), lambda: client.start("true", large)]
    with concurrent.futures.ThreadPoolExecutor(3 * len(calls)) as pool:
        list(pool.map(repeat, 3 * calls))


run_case(globals())
