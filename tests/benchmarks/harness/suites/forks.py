"""A fork with a join: beside as many plain stored tasks, beside a Celery chord, and as it grows."""

import contextlib
import functools
import json
import tempfile
import time
from collections.abc import Iterator
from typing import Any

from .. import celery, peers
from ..program import PATIENCE_SECONDS, Figures, start
from ..report import Findings, Spread, Target, number, ratio, table
from ..rounds import Plan
from ..server import Server, serve
from ..stubs import connect, messages
from ..tools import SDK_PATH, BenchmarkError, progress
from ..turns import Contenders, Round, in_turn
from .apps import PROGRAMS, WORKERS
from .durable import postgres

CHILDREN = 10_000
CHORD_CHILDREN = 1000  # Celery takes longer for each child of a larger chord.
SIZES = (10_000, 100_000)
WARM_UP = 1000
BATCH = 1000
KINDS = {"add": "additions in Python", "echo": "builtin echoes"}


@contextlib.contextmanager
def served(cluster: Any) -> Iterator[Server]:
    """Its pools are shared if there is a `cluster`, and otherwise local with a journal."""
    python = str(peers.apps() / "bin" / "python")
    pool: dict[str, object] = {"queue_capacity": "unbounded", "durable": bool(cluster)}
    app = {"worker": [python, "-m", "threadmill.worker", "sdk_fork:app"],
           "env": {"PYTHONPATH": f"{SDK_PATH}:{PROGRAMS}"}}
    with tempfile.TemporaryDirectory() as folder:
        store: dict[str, object] = (
            {"postgres": {"url": cluster.database().url}} if cluster else {"data_dir": folder})
        with serve({**store, "apps": {"sums": app},
                    "pools": {"default": pool | {"core_size": WORKERS}, "builtin": pool},
                    "handlers": {"echo": {"builtin": "echo", "pool": "builtin"}}}) as server:
            yield server


def run_fork(stub: Any, kind: str, count: int) -> Figures:
    began = time.monotonic()
    task = stub.Submit(messages().SubmitRequest(
        handler=f"fork_{kind}", payload=json.dumps({"count": count}).encode(), wait=True)).task
    if task.output != str(count).encode():
        raise BenchmarkError(f"a fork of {count} gave {task.output!r}: {task.failure.message}")
    return {"seconds": time.monotonic() - began}


def run_plain(stub: Any, kind: str, count: int) -> Figures:
    """The requests are made before the clock starts, and only the last result is read."""
    items = [{"handler": kind,
              "payload": json.dumps({"a": a, "b": 1}).encode() if kind == "add" else b"x" * 64}
             for a in range(count)]
    requests = [messages().SubmitStreamRequest(items=items[first:first + BATCH])
                for first in range(0, count, BATCH)]
    began = time.monotonic()
    responses = list(stub.SubmitStream(iter(requests)))
    last = stub.GetTask(messages().GetTaskRequest(
        id=responses[-1].results[-1].task.id, wait_timeout={"seconds": PATIENCE_SECONDS})).task
    seconds = time.monotonic() - began
    if not last.output or any(each.HasField("refusal")
                              for response in responses for each in response.results):
        raise BenchmarkError("a plain task was refused or failed")
    return {"seconds": seconds}


@contextlib.contextmanager
def with_threadmill(cluster: Any, kind: str, is_fork: bool) -> Iterator[Round]:
    with served(cluster) as server, connect(server.address) as stub:
        yield functools.partial(run_fork if is_fork else run_plain, stub, kind)


@contextlib.contextmanager
def with_celery(pool: str) -> Iterator[Round]:
    with (celery.serving(PROGRAMS / "celery_chord.py", WORKERS, peers.apps(), pool) as command,
          start(command) as client):
        yield client.round


def rates_of(contenders: Contenders, rounds: int,
             count: int = CHILDREN) -> dict[str, Spread]:
    """Unlike in `turns.rates_of`, every round has the same number of tasks."""
    progress(", ".join(contenders))
    with contextlib.ExitStack() as stack:
        runs = {name: stack.enter_context(each) for name, each in contenders.items()}
        for run in runs.values():
            run(WARM_UP)
        results = in_turn({name: functools.partial(run, count) for name, run in runs.items()},
                          rounds)
    return {name: Spread.of(count / figures["seconds"] for figures in each)
            for name, each in results.items()}


def pools_on(cluster: Any) -> dict[str, Any]:
    return {"A local pool": None, "A shared pool": cluster}


def beside_plain(plan: Plan) -> Findings:
    rows, targets = [], []
    with postgres().running() as running:
        for pool, cluster in pools_on(running).items():
            for kind, tasks in KINDS.items():
                fork, plain = rates_of({"a fork": with_threadmill(cluster, kind, True),
                                        "plain tasks": with_threadmill(cluster, kind, False)},
                                       plan.rounds).values()
                rows.append([f"{pool}, {tasks}", fork, plain])
                targets.append(ratio(f"{pool}, {tasks}: a fork against plain stored tasks",
                                     fork, plain, 0.7))
    return Findings("Beside plain stored tasks", [
        f"Tasks a second, {CHILDREN:,} at a time:",
        table(["What", "A fork with a join", "Plain stored tasks"], rows)], targets)


def beside_celery(plan: Plan) -> Findings:
    rates = rates_of({"A fork in a local pool": with_threadmill(None, "add", True)},
                     plan.rounds)
    rates |= rates_of({f"A Celery chord, {pool}": with_celery(pool)
                       for pool in ("prefork", "threads")}, plan.rounds, CHORD_CHILDREN)
    ours, *theirs = rates.values()
    best = max(theirs, key=lambda spread: spread.median)
    return Findings("Beside a Celery chord", [
        f"Additions a second, {CHILDREN:,} in a fork and {CHORD_CHILDREN:,} in a chord:",
        table(["What", "Rate"], rates.items())],
        [ratio("A fork against a Celery chord on Redis", ours, best, 10)])


def cost_of_each(cluster: Any, count: int) -> Figures:
    """On a new server, so that its peak memory is this fork's."""
    with served(cluster) as server, connect(server.address) as stub:
        run_fork(stub, "add", 10)
        idle = server.resident_mib()
        seconds = run_fork(stub, "add", count)["seconds"]
        return {"Time": 1e6 * seconds / count,
                "Memory": (server.resident_mib("VmHWM") - idle) * (1 << 20) / count}


def growth(plan: Plan) -> Findings:
    rows, targets = [], []
    with postgres().running() as running:
        for pool, cluster in pools_on(running).items():
            results = in_turn({f"{count:,}": functools.partial(cost_of_each, cluster, count)
                               for count in SIZES}, plan.rounds)
            found = {size: {key: Spread.of(figures[key] for figures in each) for key in each[0]}
                     for size, each in results.items()}
            rows += [[pool, size, *costs.values()] for size, costs in found.items()]
            small, large = found.values()
            for key in small:
                times = large[key].median / small[key].median
                targets.append(Target(f"{pool}: {key.lower()} for each child, 100,000 against "
                                      "10,000", "at most 1.2×", f"{number(times)}×", times <= 1.2))
    return Findings("As a fork grows", [
        table(["Where", "Children", "µs a child", "Bytes a child"], rows)], targets)
