"""Local pools with a journal: stored tasks, what waiting calls pay for it, and a restart."""

import contextlib
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator

from .. import peers
from ..baselines import await_port, free_port
from ..program import Figures, start
from ..report import Findings, Spread, Target, number, ratio, table
from ..rounds import Plan
from ..server import Server, running, serve, wait_for
from ..tools import BenchmarkError
from ..turns import Round, in_turn, rates_of, take_turns
from .service import IN_FLIGHT

BATCH = 1000
PAGE = b"x" * 4096
BACKLOGS = (100_000, 1_000_000)


def serve_from(data_dir: str, **pool: str) -> contextlib.AbstractContextManager[Server]:
    return serve({"data_dir": data_dir, "limits": {"pending_count": 2 * max(BACKLOGS)},
                  "pools": {"default": {"queue_capacity": "unbounded", **pool}},
                  "handlers": {"echo": {"builtin": "echo"}}})


@contextlib.contextmanager
def calls(mode: str, in_flight: int, has_journal: bool = True) -> Iterator[Round]:
    with (tempfile.TemporaryDirectory() as folder,
          serve_from(folder if has_journal else "none") as server,
          server.load(mode, "echo", in_flight) as client):
        yield client.round


@contextlib.contextmanager
def stored_in_bulk() -> Iterator[Round]:
    """A task stays pending until its result is committed."""
    with (tempfile.TemporaryDirectory() as folder, serve_from(folder) as server,
          server.load("fill", "echo", BATCH) as client):
        def run(count: int) -> Figures:
            began = time.monotonic()
            client.round(count)
            wait_for("the results", lambda: server.metrics()["threadmill_pending_tasks"] == 0)
            return {"seconds": time.monotonic() - began}
        yield run


@contextlib.contextmanager
def bullmq(concurrency: int) -> Iterator[Round]:
    port = free_port()
    with tempfile.TemporaryDirectory() as folder, running([
            peers.redis() / "bin" / "redis-server", "--bind", "127.0.0.1", "--port", port,
            "--save", "", "--appendonly", "yes", "--appendfsync", "always", "--dir", folder,
            "--logfile", "log"]):
        await_port(port)
        with start([str(peers.node() / "bin" / "node"), str(peers.queues() / "bullmq_redis.js"),
                    str(port), str(concurrency), str(BATCH)]) as program:
            yield program.round


@contextlib.contextmanager
def bare_syncs() -> Iterator[Round]:
    """It overwrites one page, which is the cheapest thing to sync."""
    with tempfile.TemporaryFile() as file:
        def run(count: int) -> Figures:
            times = []
            for _ in range(count):
                began = time.perf_counter()
                os.pwrite(file.fileno(), PAGE, 0)
                os.fdatasync(file.fileno())
                times.append(time.perf_counter() - began)
            return {"seconds": sum(times), "median": statistics.median(times)}
        yield run


def bulk(plan: Plan) -> Findings:
    ours = "SubmitStream, not waiting"
    theirs = {f"BullMQ on Redis, {count} at once": bullmq(count) for count in (64, 512)}
    rates = rates_of({ours: stored_in_bulk(), **theirs}, plan.rounds, 1)
    best = max(theirs, key=lambda name: rates[name].median)
    return Findings("Stored tasks in bulk", [
        "Tasks a second, each stored, run, and its result stored:",
        table(["What", "Rate"], rates.items())],
        [ratio(f"Stored tasks, against {best}", rates[ours], rates[best], 5, 15)])


def lone(plan: Plan) -> Findings:
    results = take_turns({"A stored task's acknowledgement": calls("start", 1),
                          "A plain waiting call": calls("submit", 1),
                          "One `fdatasync`": bare_syncs()}, plan.rounds)
    medians = {name: Spread.of(1e6 * figures["median"] for figures in rounds)
               for name, rounds in results.items()}
    stored, plain, sync = (spread.median for spread in medians.values())
    times = stored / (plain + sync)
    return Findings("One at a time", [table(["What", "Median, µs"], medians.items())], [
        Target("A lone stored task, against a sync and a plain call", "at most 1.5×",
               f"{number(times)}×", times <= 1.5)])


def waiting(plan: Plan) -> Findings:
    rows, targets = [], []
    for what, mode, in_flight in ((f"Submit, {IN_FLIGHT} in flight", "submit", IN_FLIGHT),
                                  ("SubmitStream", "stream", BATCH)):
        rates = rates_of({"with": calls(mode, in_flight),
                          "without": calls(mode, in_flight, has_journal=False)}, plan.rounds)
        rows.append([what, *rates.values()])
        targets.append(ratio(f"{what}, waiting: with a journal against none", rates["with"],
                             rates["without"], 0.95))
    return Findings("Waiting calls", [
        "Tasks a second:", table(["What", "With a journal", "`data_dir: none`"], rows)], targets)


@contextlib.contextmanager
def backlog(count: int) -> Iterator[Callable[[], Figures]]:
    """A round starts a server on a folder with so many queued tasks, and kills it. The rate keeps
    them queued."""
    with tempfile.TemporaryDirectory() as folder:
        with serve_from(folder, rate="1/h") as server, server.load("fill", "echo", BATCH) as client:
            idle = server.resident_mib()
            client.round(count)

        def run() -> Figures:
            began = time.monotonic()
            with serve_from(folder, rate="1/h") as server:
                queued = server.metrics()['threadmill_pool_queue_depth{pool="default"}']
                seconds = time.monotonic() - began
                if queued < 0.99 * count:
                    raise BenchmarkError(f"{queued} of {count} tasks were queued after a restart")
                return {"seconds": seconds, "micros": 1e6 * seconds / count,
                        "bytes": (server.resident_mib() - idle) * (1 << 20) / count}
        yield run


def restart(plan: Plan) -> Findings:
    with contextlib.ExitStack() as stack:
        results = in_turn({f"{count:,}": stack.enter_context(backlog(count)) for count in BACKLOGS},
                          plan.rounds)
    found = {name: {key: Spread.of(figures[key] for figures in rounds) for key in rounds[0]}
             for name, rounds in results.items()}
    small, large = found.values()
    seconds = large["seconds"].median
    targets = [Target("A restart with a million queued tasks", "5 s", f"{number(seconds)} s",
                      seconds <= 5)]
    for key, what in (("micros", "Time"), ("bytes", "Memory")):
        times = large[key].median / small[key].median
        targets.append(Target(f"{what} for each task, a million against 100,000", "at most 1.2×",
                              f"{number(times)}×", times <= 1.2))
    return Findings("A restart", [
        table(["Queued tasks", "Seconds until it serves", "µs a task", "Bytes a task"],
              ([name, *spreads.values()] for name, spreads in found.items()))], targets)
