"""Batches, concurrency, tokens and a large file, with the workers of examples/."""

import filecmp
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from .. import stubs
from ..report import Findings, Spread, Target, number, table
from ..rounds import Plan
from ..server import BINARY, Server, serve
from ..tools import ROOT, BenchmarkError, progress

MIB = 2**20
FILE_MIB = 2048
# Each token is the time at which it was sent.
CLOCK_WORKER = """
import base64, json, os, time
replies = open(os.environ["THREADMILL_REPLIES"], "w", buffering=1)
print(json.dumps({"ready": True}), file=replies)
for _ in open(os.environ["THREADMILL_REQUESTS"]):
    for _ in range(200):
        time.sleep(0.005)
        token = base64.b64encode(b"%f " % time.monotonic()).decode()
        print(json.dumps({"chunk": token}), file=replies)
    print(json.dumps({"output": ""}), file=replies)
"""


def one_worker(*arguments: str, **keys: object) -> dict[str, object]:
    keys["worker"] = [sys.executable, *arguments]
    return {"pools": {"default": {"core_size": 1}}, "handlers": {"default": keys}}


def map_seconds(server: Server, line: bytes, count: int) -> float:
    start = time.monotonic()
    subprocess.run([BINARY, "map", "--address", server.address], input=line * count,
                   stdout=subprocess.DEVNULL, check=True)
    return time.monotonic() - start


def model(count: int, **keys: object) -> tuple[float, float]:
    """Tasks a second, and a lone task's milliseconds."""
    config = one_worker(str(ROOT / "examples/batch_model/model.py"), **keys)
    with serve(config) as server, stubs.connect(server.address) as stub:
        times = []
        for _ in range(15):
            start = time.monotonic()
            stub.Submit(stubs.messages().SubmitRequest(wait=True))
            times.append((time.monotonic() - start) * 1e3)
        return count / map_seconds(server, b"text\n", count), statistics.median(times)


def concurrent_seconds() -> float:
    with serve(one_worker(str(ROOT / "examples/concurrent_worker/waiter.py"),
                          concurrency=500)) as server:
        map_seconds(server, b"0\n", 1)
        return map_seconds(server, b"1\n", 500)


def token_milliseconds() -> list[float]:
    with serve(one_worker("-c", CLOCK_WORKER)) as server, stubs.connect(server.address) as stub:
        return [(time.monotonic() - float(sent)) * 1e3
                for response in stub.Run(iter([stubs.messages().RunRequest(request={})]))
                for sent in response.event.output.data.split()]


def large_file(big: Path) -> tuple[float, float, float]:
    """Seconds to copy it twice, seconds to stream it, and the server's peak MiB."""
    first, second = big.with_name("first"), big.with_name("second")
    os.sync()
    start = time.monotonic()
    for source, target in ((big, first), (first, second)):
        subprocess.run(["cp", "--reflink=never", source, target], check=True)
    copying = time.monotonic() - start
    first.unlink()
    second.unlink()
    os.sync()
    with serve({"handlers": {"default": {"command": ["cat"]}}}) as server:
        start = time.monotonic()
        with big.open() as payload, first.open("w") as output:
            subprocess.run([BINARY, "submit", "--stream", "--address", server.address],
                           stdin=payload, stdout=output, check=True)
        streaming, peak = time.monotonic() - start, server.resident_mib("VmHWM")
    if not filecmp.cmp(big, first, shallow=False):
        raise BenchmarkError("the file came back changed")
    first.unlink()
    return copying, streaming, peak


def run(plan: Plan) -> Findings:
    rounds = []
    with tempfile.TemporaryDirectory() as folder:
        big = Path(folder) / "big"
        with big.open("wb") as file:
            file.writelines([os.urandom(MIB)] * FILE_MIB)
        for _ in range(plan.rounds):
            progress("streams")
            tokens = token_milliseconds()
            rounds.append([*model(50), *model(1280, batch={"size": 32}), concurrent_seconds(),
                           statistics.median(tokens), statistics.quantiles(tokens, n=100)[-1],
                           *large_file(big)])
    names = ["The model, tasks a second", "Its lone task, ms",
             "With `batch.size: 32`, tasks a second", "Its lone task, ms",
             "500 one-second tasks at once, seconds",
             "From worker to watcher, median ms", "The same, 99th percentile",
             "Copying 2 GiB twice, seconds", "`submit --stream` of it through `cat`, seconds",
             "The server's peak resident MiB meanwhile"]
    spreads = [Spread.of(column) for column in zip(*rounds)]
    plain, lone, batched, lone_batched, concurrent, _, token, copying, streaming, peak = (
        spread.median for spread in spreads)
    return Findings("Models and streams", [table(["What", "Measured"], zip(names, spreads))], [
        Target("Batches of 32, against none", "15×", f"{number(batched / plain)}×",
               batched >= 15 * plain),
        Target("A lone task's time with batches, against without", "under 1.05×",
               f"{number(lone_batched / lone)}×", lone_batched < 1.05 * lone),
        Target("500 one-second tasks on one thread", "under 1.2 s", f"{number(concurrent)} s",
               concurrent < 1.2),
        Target("A token's way to its watcher, 99th percentile", "under 5 ms", f"{number(token)} ms",
               token < 5),
        Target("Speed of streaming 2 GiB, against copying it twice", "0.5×",
               f"{number(copying / streaming)}×", copying >= 0.5 * streaming),
        Target("Resident memory meanwhile", "under 100 MiB", f"{number(peak)} MiB", peak < 100)])
