"""Adaptive sizing, shedding, queue orders and shared rates, on real servers."""

import bisect
import contextlib
import random
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from .. import backend, chart
from ..report import Findings, Spread, Target, number, table
from ..rounds import Plan
from ..server import Server, serve, wait_for
from ..stubs import connect, enqueue, enqueue_items, messages, stats, update
from ..tools import progress
from .durable import MILLION, postgres

BUILTINS = {"default": {"builtin": "echo"}, "sleep": {"builtin": "sleep"}}


@contextlib.contextmanager
def pool(database: Any, handlers: Mapping[str, object], **keys: object
         ) -> Iterator[tuple[Server, Any]]:
    """With a `database`, it is durable."""
    config: dict[str, object] = {
        "limits": {"pending_count": 2 * MILLION}, "handlers": handlers,
        "pools": {"default": {"queue_capacity": "unbounded", "durable": bool(database), **keys}}}
    if database:
        config["postgres"] = {"url": database.url, "lease": "3s"}
    with serve(config) as server, connect(server.address) as stub:
        yield server, stub


def adaptive(_: Plan) -> Findings:
    seconds, step = 120, 3
    start = time.monotonic()

    def degrading(calls: int) -> tuple[int, float]:
        capacity = 24 if time.monotonic() < start + seconds / 2 else 8
        return 200, random.uniform(0.05, 0.15) * max(1, calls / capacity) ** 2

    sizes: dict[str, dict[str, Any]] = {
        "adaptive": {"core_size": 2, "max_size": 64, "adaptive": True},
        **{f"fixed at {size}": {"core_size": size} for size in (24, 8, 64)}}
    goodput: dict[str, list[float]] = {name: [] for name in sizes}
    limit: dict[str, list[float]] = {name: [] for name in sizes}
    with contextlib.ExitStack() as stack:
        parts = {}
        for name, keys in sizes.items():
            served = stack.enter_context(backend.serving(degrading))
            stub = stack.enter_context(pool(None, {"default": {"http": served.url}}, **keys))[1]
            update(stub, paused=True)
            enqueue(stub, [""] * 30_000)
            parts[name] = served, stub
        start = time.monotonic()
        for served, stub in parts.values():
            update(stub, paused=False)
        for due in range(step, seconds + 1, step):
            time.sleep(max(start + due - time.monotonic(), 0))
            for name, (served, stub) in parts.items():
                goodput[name].append(served.successes / step - sum(goodput[name]))
                limit[name].append(stats(stub).limit)
    means = {name: statistics.mean(series) for name, series in goodput.items()}
    share = means["adaptive"] / max(means[name] for name in list(sizes)[1:])
    title = "A backend whose capacity falls from 24 calls to 8, half-way"
    return Findings("Adaptive sizing", [
        f"![{title}](adaptive.svg)",
        table(["Pool", "Tasks a second", "Mean limit"],
              ([name, number(means[name]), number(statistics.mean(limit[name]))]
               for name in sizes))],
        [Target("Adaptive goodput, against the best fixed size", "0.85×", f"{number(share)}×",
                share >= 0.85)],
        {"adaptive.svg": chart.lines(title, {"Tasks a second": goodput, "Limit": limit}, seconds)})


def overload(database: Any, seconds: int, delay: float) -> tuple[float, float]:
    """Goodput as a share of the capacity, and the 99th percentile of waits, at three times that."""
    task = {"handler": "sleep", "payload": b"50ms", "wait": True}

    def arrivals(rate: float) -> Iterator[Any]:
        due, end = time.monotonic(), time.monotonic() + seconds
        while due < end:
            due += random.expovariate(rate)
            time.sleep(max(due - time.monotonic(), 0))
            yield messages().SubmitStreamRequest(items=[task])

    with pool(database, BUILTINS, core_size=8) as (_, stub):
        start = time.monotonic()
        enqueue(stub, [""] * 400, **task)
        capacity = 400 / (time.monotonic() - start)
        update(stub, max_queue_delay={"seconds": int(delay)})
        begun = time.time()
        tasks = [result.task for response in stub.SubmitStream(arrivals(3 * capacity))
                 for result in response.results if result.HasField("task")]
    times = [(each.create_time.ToNanoseconds() / 1e9 - begun,
              each.start_time.ToNanoseconds() / 1e9 - begun) for each in tasks]
    waits = [started - created for created, started in times if created > delay]
    done = sum(started < seconds for _, started in times)
    return done / seconds / capacity, statistics.quantiles(waits, n=100)[-1]


def shedding(_: Plan) -> Findings:
    with postgres().running() as cluster:
        found = {"local": overload(None, 20, 1), "durable": overload(cluster.database(), 20, 1)}
    return Findings("Shedding", [
        "Random arrivals at three times the capacity, for 20 s, with `max_queue_delay: 1s`:",
        table(["Pool", "Goodput", "99th percentile of waits, seconds"],
              ([kind, f"{share:.1%}", number(wait)] for kind, (share, wait) in found.items()))], [
        Target(f"Shedding in a {kind} pool: goodput, and waits", "90%, under 2 s",
               f"{share:.1%}, {number(wait)} s", share > 0.9 and wait < 2)
        for kind, (share, wait) in found.items()])


def drain_rates(database: Any, threads: int, count: int, rounds: int) -> dict[str, Spread]:
    """The pools take turns, and each round starts `count` tasks from a queue that stays long."""
    fair: dict[str, Any] = {"queue_order": "fair"}
    # The pool's keys, and the fields of its nth task.
    cases: dict[str, tuple[dict[str, Any], Callable[[int], dict[str, object]]]] = {
        "FIFO": ({}, lambda _: {"key": "0"}),
        "100 priorities": ({"queue_order": "priority"}, lambda n: {"priority": n % 100}),
        "100,000 keys": (fair, lambda n: {"key": str(n % 100_000)}),
        "100 keys, behind a million tasks of a capped one":
            ({**fair, "per_key": {"max_running": 1}}, lambda n: {"key": str(n % 100)})}
    rates: dict[str, list[float]] = {name: [] for name in cases}
    with contextlib.ExitStack() as stack:
        stubs = {}
        for name, (keys, fields) in cases.items():
            is_capped = "per_key" in keys
            # The capped key's one running task takes a thread.
            stub = stubs[name] = stack.enter_context(pool(
                database and database(), BUILTINS, core_size=threads + is_capped, **keys))[1]
            update(stub, paused=True)
            if is_capped:
                enqueue(stub, ["capped"] * MILLION, handler="sleep", payload=b"1h")
            enqueue_items(stub, [fields(n) for n in range(100_000 + count * rounds)])
        for _ in range(rounds):
            for name, stub in stubs.items():
                before, start = stats(stub).completed_task_count, time.monotonic()
                update(stub, paused=False)
                wait_for("the tasks", lambda: stats(stub).completed_task_count >= before + count)
                update(stub, paused=True)
                done = stats(stub).completed_task_count - before
                rates[name].append(done / (time.monotonic() - start))
    return {name: Spread.of(values) for name, values in rates.items()}


def fair(plan: Plan) -> Findings:
    found = {}
    with postgres().running() as cluster:
        for name, database, threads, count in [
                ("Local, 4 threads", None, 4, 80_000), ("Durable, 4", cluster.database, 4, 5000),
                ("Durable, 64", cluster.database, 64, 15_000)]:
            progress(f"fair: {name}")
            found[name] = drain_rates(database, threads, count, plan.rounds)
    cases = list(next(iter(found.values())))
    shares = {case: min(rates[case].median / rates["FIFO"].median for rates in found.values())
              for case in cases[1:]}
    return Findings("Priority and fair order", [
        "Queued `echo` tasks finished a second:",
        table(["Queue", *found], ([case, *(rates[case] for rates in found.values())]
                                  for case in cases))],
        [Target(f"{case}, against FIFO, at the least", "0.5×", f"{number(share)}×", share >= 0.5)
         for case, share in shares.items()])


def shared_rate(cluster: Any, rate: int, keys: Mapping[str, object]) -> tuple[float, int]:
    """Calls a second before any fault, and the most in any second throughout."""
    database = cluster.database()
    with (backend.serving(lambda _: (random.choice([200, 200, 500]), 0.005)) as served,
          contextlib.ExitStack() as stack):
        retry = {"max_attempts": 9, "initial_backoff": "10ms"}
        handlers = {"default": {"http": served.url, "retry": retry, "kill_grace": "100ms"}}
        replicas = [stack.enter_context(pool(database, handlers, core_size=8, **keys))
                    for _ in range(3)]
        enqueue(replicas[0][1], ["key"] * 20 * rate)
        before = len(served.arrivals)
        time.sleep(8)
        reached = (len(served.arrivals) - before) / 8
        replicas[0][0].process.kill()
        time.sleep(2)
        cluster.restart()
        time.sleep(5)
    times = served.arrivals
    return reached, max(bisect.bisect_left(times, when + 1) - i for i, when in enumerate(times))


def quota(_: Plan) -> Findings:
    cases: dict[str, tuple[int, dict[str, object]]] = {
        "`rate: 20/s`": (20, {"rate": "20/s"}),
        "`rate: 500/s`": (500, {"rate": "500/s"}),
        "`per_key.rate: 100/s`": (100, {"queue_order": "fair", "per_key": {"rate": "100/s"}})}
    with postgres().running() as cluster:
        found = {name: (rate, *shared_rate(cluster, rate, keys))
                 for name, (rate, keys) in cases.items()}
    least = min(reached / rate for rate, reached, _ in found.values())
    most = max(peak / rate for rate, _, peak in found.values())
    return Findings("Shared rates", [
        "Three replicas, as the backend sees them. A third of the calls fail and are retried. Then "
        "a replica is killed, and the database crashes and restarts:",
        table(["Limit", "Calls a second, before the faults", "The most in any second"],
              ([name, number(reached), peak] for name, (_, reached, peak) in found.items()))], [
        Target("Share of a rate that is reached", "90%", f"{least:.1%}", least >= 0.9),
        Target("Share of it in the busiest second", "at most 100%", f"{most:.1%}", most <= 1)])
