"""Durable pools, beside a client that takes one row at a time through the same database."""

import contextlib
import importlib
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import Any

from ..program import Figures
from ..report import Findings, Spread, Target, number, table
from ..rounds import Plan
from ..server import Server, serve, wait_for
from ..stubs import connect, stats, update
from ..tools import ROOT, BenchmarkError, output
from ..turns import Contenders, Round, take_turns
from .service import BATCH, IN_FLIGHT

MILLION = 1_000_000
IDLE_SECONDS = 0.1

PLAIN_QUEUE = """
CREATE TABLE jobs (id bigserial PRIMARY KEY, state smallint NOT NULL, payload bytea, output bytea);
CREATE INDEX ON jobs (id) WHERE state = 2"""
ONE_ROW = r"""
INSERT INTO jobs (state, payload) VALUES (2, repeat('x', 64)::bytea);
UPDATE jobs SET state = 3 WHERE id = (
  SELECT id FROM jobs WHERE state = 2 ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED) RETURNING id \gset
UPDATE jobs SET state = 4, output = payload, payload = NULL WHERE id = :id;
"""
COPIES = """
INSERT INTO threadmill_tasks (number, place, state, pool, handler, size, {columns})
SELECT n, n, {state}, 'default', 'echo', 64, {values}
FROM (SELECT nextval('threadmill_numbers') AS n FROM generate_series(1, {count})) AS numbers;
VACUUM ANALYZE threadmill_tasks;
CHECKPOINT"""
BYTES = "repeat('x', 64)::bytea"
WAITING = COPIES.format(count=MILLION, state=2, columns="payload", values=BYTES)
FINISHED = COPIES.format(count=MILLION, state=4, columns="output, end_time, worth",
                         values=f"{BYTES}, clock_timestamp(), 2")


def postgres() -> Any:
    """The module with which the tests start a server."""
    sys.path.append(str(ROOT / "tests" / "e2e"))
    return importlib.import_module("postgres")


@contextlib.contextmanager
def pgbench(database: Any) -> Iterator[Round]:
    database.sql(PLAIN_QUEUE)
    with tempfile.NamedTemporaryFile("w") as script:
        print(ONE_ROW, file=script, flush=True)

        def run(count: int) -> Figures:
            database.sql("TRUNCATE jobs")  # So that no dead row slows it.
            text = output(postgres().program("pgbench"), "--no-vacuum", "--protocol=prepared",
                          f"--transactions={count}", f"--file={script.name}", database.url)
            rate = re.search(r"tps = ([\d.]+)", text)
            if rate is None:
                raise BenchmarkError(f"pgbench gave no rate: {text}")
            return {"seconds": count / float(rate[1])}
        yield run


def replica(database: Any, threads: int, retained: int = 100_000
            ) -> contextlib.AbstractContextManager[Server]:
    return serve({
        "postgres": {"url": database.url},
        "limits": {"pending_count": 2 * MILLION},
        "retention": {"count": retained},
        "pools": {"default": {"durable": True, "core_size": threads,
                              "queue_capacity": "unbounded"}},
        "handlers": {"echo": {"builtin": "echo"}}})


@contextlib.contextmanager
def threadmill(database: Any, threads: int, mode: str, in_flight: int) -> Iterator[Round]:
    with replica(database, threads) as server, server.load(mode, "echo", in_flight) as client:
        yield client.round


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
    baseline, wide, narrow = "pgbench, one row at a time", "64 threads", "4 threads"
    empty, waiting, finished = "No other rows", "A million waiting", "A million finished"

    def measure(contenders: Contenders) -> dict[str, Spread]:
        return {name: Spread.of(figures["rate"] for figures in rounds)
                for name, rounds in take_turns(contenders, plan.rounds).items()}

    with postgres().running() as cluster:
        idle = latencies(cluster.database(), 4 * plan.rounds)
        rates = measure({
            baseline: pgbench(cluster.database()),
            wide: threadmill(cluster.database(), 64, "stream", BATCH),
            narrow: threadmill(cluster.database(), 4, "stream", BATCH),
            f"64 threads, {IN_FLIGHT} Submit calls in flight":
                threadmill(cluster.database(), 64, "submit", IN_FLIGHT)})
        backlogs = measure({empty: behind(cluster.database(), "", MILLION),
                            waiting: behind(cluster.database(), WAITING, MILLION),
                            finished: behind(cluster.database(), FINISHED, MILLION)})

    def ratio(what: str, ours: Spread, base: Spread, floor: float) -> Target:
        times = ours.median / base.median
        return Target(what, f"{floor:g}×", f"{number(times)}×", times >= floor)

    slowest = max(spread.median for spread in idle.values())
    return Findings("Durable pools", [
        "Tasks a second, each submitted, claimed and finished:",
        table(["What", "Tasks a second"], rates.items()),
        "With 64 threads, submitting first and running afterwards:",
        table(["The table holds", "Tasks a second"], backlogs.items()),
        f"A waiting Submit of `echo`, after {IDLE_SECONDS:g} s idle:",
        table(["The task runs", "Milliseconds"], idle.items()),
    ], [
        ratio("64 threads, against pgbench", rates[wide], rates[baseline], 8),
        ratio("4 threads, against pgbench", rates[narrow], rates[baseline], 2),
        *(ratio(f"{name}, against none", backlogs[name], backlogs[empty], 0.8)
          for name in (waiting, finished)),
        Target("Median time for an idle pool to start a task", "20 ms",
               f"{number(slowest)} ms, to its result", slowest <= 20)])
