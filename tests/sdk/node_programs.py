"""Runs this folder's Node programs with the installed SDK, and plays the server to a worker."""

import contextlib
import json
import os
import select
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness import PATIENCE


def installed(node, name):
    """Copies a program of this folder to where it can import the SDK."""
    return str(shutil.copy(Path(__file__).with_name(name), node.folder))


def runner(node, *arguments):
    return [str(node.folder / "node_modules/.bin/threadmill-worker"), *map(str, arguments)]


class Worker:
    """A worker process, seen from the server's ends of its FIFOs."""

    def __init__(self, process, requests, replies):
        self.process, self._requests, self._replies = process, requests, replies

    def send(self, *lines):
        """Writes the lines together, and escapes no character that JSON allows as it is."""
        unsent = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines).encode()
        while unsent:
            assert select.select([], [self._requests], [], PATIENCE)[1], "the worker reads nothing"
            unsent = unsent[self._requests.write(unsent[:select.PIPE_BUF]):]

    def receive(self):
        assert select.select([self._replies], [], [], PATIENCE)[0], "the worker sent no line"
        return json.loads(self._replies.readline())


@contextlib.contextmanager
def started(command, **options):
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        fifos = {f"THREADMILL_{name}": f"{folder}/{name}" for name in ("REQUESTS", "REPLIES")}
        for path in fifos.values():
            os.mkfifo(path)
        ends = [stack.enter_context(open(path, "r+b", buffering=0)) for path in fifos.values()]
        process = stack.enter_context(
            subprocess.Popen(command, env={"PATH": os.environ["PATH"], **fifos}, **options))
        stack.callback(process.kill)
        yield Worker(process, *ends)
