"""Programs that fork after they have called. test_python_clients.py starts their servers."""

import asyncio
import gc
import multiprocessing
import os
import signal
import sys
import threading
import unittest
import warnings
from pathlib import Path

import threadmill
from cases import ADDRESSES, await_running, client, raises, run_case

checks = unittest.TestCase()
warnings.simplefilter("ignore", DeprecationWarning)  # Of a fork beside threads.


def in_child(work, status=0):
    """The child leaves by the interpreter's ordinary exit."""
    if (child := os.fork()) == 0:
        work()
        gc.collect()
        sys.exit()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == status


def echo(text):
    return client.run("echo", text)


def process_pools():
    for _ in ("before the first call", "after it"):
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert pool.map(echo, "abcd") == [b"a", b"b", b"c", b"d"]
        assert echo("e") == b"e"


def every_kind_of_call():
    def work():
        big = os.urandom(5 << 20)
        assert threadmill.Client(ADDRESSES).run("echo", big) == big
        assert asyncio.run(threadmill.aio.Client(ADDRESSES).run("echo", "b")) == b"b"
        assert list(map(int, client.map("echo", map(str, range(200))))) == list(range(200))
        assert client.result(client.start("echo", "c").id) == b"c"
        raises(threadmill.Refused, "UNKNOWN_HANDLER", lambda: client.run("nope", big))
        future = client.submit("sh", "exec sleep 600")
        await_running(1)
        future.cancel()
        await_running(0)
        in_child(lambda: checks.assertEqual(echo("grandchild"), b"grandchild"))
        assert echo("d") == b"d"
    assert echo("a") == b"a"
    in_child(work)


def beside_calls_in_flight():
    def keep_calling():
        while not is_done.is_set():
            assert echo("busy") == b"busy"

    def work():
        with client:
            assert echo("child") == b"child"
            for inherited in (pieces, outputs):
                with checks.assertRaisesRegex(RuntimeError, "parent's"):
                    next(inherited)
    (gate := Path(f"gate-{os.getpid()}").absolute()).touch()
    waiting = f"until [ ! -e {gate} ]; do sleep 0.05; done; echo last"
    future = client.submit("sh", waiting)
    pieces = client.stream("sh", f"echo first; {waiting}")
    outputs = client.map("sh", ["echo first", waiting])
    assert next(pieces) == next(outputs) == b"first\n"
    is_done = threading.Event()
    (caller := threading.Thread(target=keep_calling, daemon=True)).start()
    for _ in range(5):
        in_child(work)
    is_done.set()
    caller.join()
    gate.unlink()
    assert [future.result(), *pieces, *outputs] == [b"last\n"] * 3


def killed_child():
    def work():
        client.submit("sh", "exec sleep 600")
        await_running(1)
        os.kill(os.getpid(), signal.SIGKILL)
    assert echo("a") == b"a"
    in_child(work, -signal.SIGKILL)
    await_running(0)


def killed_relay():
    def work():
        future = client.submit("sh", "exec sleep 600")
        await_running(1)
        [relay] = [pid for file in Path("/proc/self/task").glob("*/children")
                   for pid in file.read_text().split()]
        os.kill(int(relay), signal.SIGKILL)
        raises(threadmill.Disconnected, "CONNECTION_LOST", future.result)
        assert echo("b") == b"b"
    assert echo("a") == b"a"
    in_child(work)


run_case(globals())
