"""What the service is compared with."""

import contextlib
import json
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from .program import Figures, start
from .server import load, running, wait_for
from .tools import SERVICE_BIN, require
from .turns import Round


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def await_port(port: int) -> None:
    def is_open() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0
    wait_for(f"port {port}", is_open)


def timed(command: list[str], text: str = "") -> Figures:
    before = time.monotonic()
    subprocess.run(command, input=text.encode(), check=True, stdout=subprocess.DEVNULL)
    return {"seconds": time.monotonic() - before}


@contextlib.contextmanager
def bare_server(program: str = "bench_bare_echo") -> Iterator[str]:
    """Yields the address of a bare gRPC echo server."""
    with running([SERVICE_BIN / program], stdout=subprocess.PIPE) as server:
        assert server.stdout is not None
        yield f"127.0.0.1:{int(server.stdout.readline())}"


@contextlib.contextmanager
def bare_grpc(in_flight: int) -> Iterator[Round]:
    with bare_server() as address, load(address, "submit", "echo", in_flight) as client:
        yield client.round


@contextlib.contextmanager
def bare_stream(batch: int) -> Iterator[Round]:
    with (bare_server("bench_bare_stream") as address,
          load(address, "stream", "echo", batch) as client):
        yield client.round


@contextlib.contextmanager
def gearman(workers: int, io_threads: int, in_flight: int) -> Iterator[Round]:
    port = free_port()
    with tempfile.TemporaryDirectory() as folder, running([
            require("/usr/sbin/gearmand"), "--listen=127.0.0.1", f"--port={port}",
            f"--threads={io_threads}", "--log-file=none", f"--pid-file={folder}/pid"]):
        await_port(port)
        with start([str(SERVICE_BIN / "bench_gearman"), str(port), str(workers),
                    str(in_flight)]) as client:
            yield client.round


@contextlib.contextmanager
def spawn(threads: int) -> Iterator[Round]:
    with start([str(SERVICE_BIN / "bench_spawn"), str(threads)]) as program:
        yield program.round


@contextlib.contextmanager
def webhook(in_flight: int) -> Iterator[Round]:
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        hooks = Path(folder) / "hooks.json"
        # Asking for the output makes it wait for the command.
        hooks.write_text(json.dumps([{"id": "true", "execute-command": "/bin/true",
                                      "include-command-output-in-response": True}]))
        with running([require("webhook"), "-ip", "127.0.0.1", "-port", port, "-hooks", hooks]):
            await_port(port)
            yield lambda count: timed([
                require("curl"), "--fail", "--fail-early", "--no-progress-meter", "--noproxy", "*",
                "--parallel", "--parallel-immediate", "--parallel-max", str(in_flight),
                f"http://127.0.0.1:{port}/hooks/true?n=[1-{count}]"])


def parallel(jobs: int) -> list[str]:
    """GNU parallel at its fastest: with the lightest shell, and no files to collect output in."""
    return ["env", "PARALLEL_SHELL=/bin/sh", require("parallel"), "--plain", "--ungroup",
            f"--jobs={jobs}"]


@contextlib.contextmanager
def gnu_parallel(jobs: int) -> Iterator[Round]:
    yield lambda count: timed([*parallel(jobs), "/bin/true"], "x\n" * count)
