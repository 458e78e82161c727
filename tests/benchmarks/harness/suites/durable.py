"""Durable pools with a large table, and with nothing to do."""

import contextlib
import importlib
import sys
import time
from collections.abc import Iterator
from typing import Any

from ..program import Figures
from ..report import Findings, Spread, Target, number, ratio, table
from ..rounds import Plan
from ..server import Server, serve, wait_for
from ..stubs import connect, stats, update
from ..tools import ROOT
from ..turns import Round, rates_of
from .service import BATCH

MILLION = 1_000_000
IDLE_SECONDS = 0.1

COPIES = """
INSERT INTO {table} (number, pool, handler, size, {columns})
SELECT n, 'default', 'echo', 64, {values}
FROM (SELECT nextval('threadmill_numbers') AS n FROM generate_series(1, {count})) AS numbers;
SELECT threadmill_recount();
VACUUM ANALYZE {table};
CHECKPOINT"""
BYTES = "repeat('x', 64)::bytea"
WAITING = COPIES.format(count=MILLION, table="threadmill_queue",
                        columns="state, place, arrival, payload", values=f"'queued', n, n, {BYTES}")
FINISHED = COPIES.format(count=MILLION, table="threadmill_results",
                         columns="state, eviction_class, end_time, output",
                         values=f"'succeeded', 'undelivered', clock_timestamp(), {BYTES}")


def postgres() -> Any:
    """The module with which the tests start a server."""
    sys.path.append(str(ROOT / "tests" / "e2e"))
    return importlib.import_module("postgres")


def replica(database: Any, threads: int, retained: int = 100_000, **pool: str
            ) -> contextlib.AbstractContextManager[Server]:
    return serve({
        "postgres": {"url": database.url},
        "limits": {"pending_count": 2 * MILLION},
        "retention": {"count": retained},
        "pools": {"default": {"durable": True, "core_size": threads,
                              "queue_capacity": "unbounded", **pool}},
        "handlers": {"echo": {"builtin": "echo"}}})


@contextlib.contextmanager
def behind(database: Any, rows: str, retained: int) -> Iterator[Round]:
    """A round submits so many tasks to the paused pool, and then lets it finish as many."""
    with (replica(database, 64, retained) as server, server.load("fill", "echo", BATCH) as client,
          connect(server.address) as stub):
        def completed() -> int:
            return int(stats(stub).completed_task_count)

        def run(count: int) -> Figures:
            submitting = client.round(count)["seconds"]
            before, start = completed(), time.monotonic()
            update(stub, paused=False)
            wait_for("the tasks", lambda: completed() >= before + count)
            each = (time.monotonic() - start) / (completed() - before)
            update(stub, paused=True)
            return {"seconds": submitting + each * count}
        update(stub, paused=True)
        database.sql(rows)
        yield run


def idle_milliseconds(server: Server, calls: int) -> Spread:
    with server.load("submit", "echo", 1) as client:
        client.round(10)
        samples = []
        for _ in range(calls):
            time.sleep(IDLE_SECONDS)
            samples.append(client.round(1)["seconds"] * 1e3)
    return Spread.of(samples)


def latencies(database: Any, calls: int) -> dict[str, Spread]:
    with replica(database, 4) as front:
        alone = idle_milliseconds(front, calls)
        front.pause()
        with replica(database, 4):
            return {"On the replica that took it": alone,
                    "On another replica": idle_milliseconds(front, calls)}


def run(plan: Plan) -> Findings:
    empty, waiting, finished = "No other rows", "A million waiting", "A million finished"
    with postgres().running() as cluster:
        idle = latencies(cluster.database(), 4 * plan.rounds)
        backlogs = rates_of({empty: behind(cluster.database(), "", MILLION),
                             waiting: behind(cluster.database(), WAITING, MILLION),
                             finished: behind(cluster.database(), FINISHED, MILLION)}, plan.rounds)
    slowest = max(spread.median for spread in idle.values())
    return Findings("Full and idle", [
        "With 64 threads, submitting first and running afterwards:",
        table(["The table holds", "Tasks a second"], backlogs.items()),
        f"A waiting Submit of `echo`, after {IDLE_SECONDS:g} s idle:",
        table(["The task runs", "Milliseconds"], idle.items()),
    ], [
        *(ratio(f"{name}, against none", backlogs[name], backlogs[empty], 0.8)
          for name in (waiting, finished)),
        Target("Median time for an idle pool to start a task", "20 ms",
               f"{number(slowest)} ms, to its result", slowest <= 20)])
