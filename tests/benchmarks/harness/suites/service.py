"""The service's throughput and latency, beside what it should be compared with."""

import contextlib
import statistics
import sys
import time
from collections.abc import Iterator, Mapping

from .. import baselines
from ..baselines import Round
from ..program import Figures
from ..report import Findings, Spread, Target, number, table
from ..rounds import Plan
from ..server import serve
from ..tools import ROOT, progress

THREADS = 4
IN_FLIGHT = 64
BATCH = 256
ROUND_SECONDS = 0.5
IDLE_SECONDS = 2
WORKER = ROOT / "tests" / "benchmarks" / "service" / "echo_worker.py"
HANDLERS = {
    "echo": {"builtin": "echo"},
    "python": {"worker": [sys.executable, str(WORKER)]},
    "true": {"command": ["/bin/true"]},
}

Contenders = Mapping[str, contextlib.AbstractContextManager[Round]]


@contextlib.contextmanager
def threadmill(mode: str, handler: str, in_flight: int) -> Iterator[Round]:
    """Metrics and retention are as they are by default. The queue holds a stream's whole window."""
    config = {"pools": {"default": {"core_size": THREADS, "queue_capacity": 8192}},
              "handlers": {handler: HANDLERS[handler]}}
    with serve(config) as server, server.load(mode, handler, in_flight) as client:
        yield client.round


def fitting_count(run: Round) -> int:
    """Warms up, and finds the count that makes a round last about ROUND_SECONDS."""
    count = 20
    while (seconds := run(count)["seconds"]) < ROUND_SECONDS / 2:
        count *= 2
    return max(int(count * ROUND_SECONDS / seconds), 20)


def take_turns(contenders: Contenders, rounds: int) -> dict[str, list[Figures]]:
    """Adds `rate` to each round's figures."""
    progress(", ".join(contenders))
    results: dict[str, list[Figures]] = {name: [] for name in contenders}
    with contextlib.ExitStack() as stack:
        runs = {name: stack.enter_context(contender) for name, contender in contenders.items()}
        turns = [(name, run, fitting_count(run)) for name, run in runs.items()]
        for _ in range(rounds):
            for name, run, count in turns:
                figures = run(count)
                results[name].append({**figures, "rate": count / figures["seconds"]})
            turns.append(turns.pop(0))
    return results


def throughput(plan: Plan) -> Findings:
    unary, bare = f"Waiting Submit of `echo`, {IN_FLIGHT} in flight", "A bare gRPC echo server"
    stream, python = "SubmitStream of `echo`", "SubmitStream to warm Python workers"
    gearmands = {f"gearmand with {count} I/O threads": baselines.gearman(THREADS, count)
                 for count in (0, 4)}
    command, spawn = "`/bin/true` as a command, on SubmitStream", "A bare `posix_spawn` loop"
    groups: list[Contenders] = [
        {unary: threadmill("submit", "echo", IN_FLIGHT), bare: baselines.bare_grpc(IN_FLIGHT)},
        {stream: threadmill("stream", "echo", BATCH), python: threadmill("stream", "python", BATCH),
         **gearmands},
        {command: threadmill("stream", "true", BATCH), spawn: baselines.spawn(THREADS),
         "webhook": baselines.webhook(THREADS), "GNU parallel": baselines.gnu_parallel(THREADS)},
    ]
    rates = {name: Spread.of(figures["rate"] for figures in rounds)
             for group in groups for name, rounds in take_turns(group, plan.rounds).items()}
    gearman = max(gearmands, key=lambda name: rates[name].median)

    def target(ours: str, baseline: str, floor: float) -> Target:
        ratio = rates[ours].median / rates[baseline].median
        return Target(f"{ours}, against {baseline[0].lower()}{baseline[1:]}", f"{floor:g}×",
                      f"{number(ratio)}×", ratio >= floor)

    return Findings("Service throughput", [table(["What", "Tasks a second"], rates.items())], [
        target(unary, bare, 0.7), target(stream, gearman, 10), target(python, gearman, 1.4),
        target(command, spawn, 0.7)])


def latency(plan: Plan) -> Findings:
    def contenders() -> Contenders:
        return {"A bare gRPC echo server": baselines.bare_grpc(1),
                **{f"`{name}`": threadmill("submit", name, 1) for name in HANDLERS}}

    busy = take_turns(contenders(), plan.rounds)
    idle: dict[str, list[float]] = {name: [] for name in busy}
    with contextlib.ExitStack() as stack:
        runs = {name: stack.enter_context(contender) for name, contender in contenders().items()}
        for run in runs.values():
            run(100)
        for _ in range(2 * plan.rounds):
            time.sleep(IDLE_SECONDS)
            for name, run in runs.items():
                idle[name].append(run(1)["seconds"] * 1e6)
    rows = [[name, *(Spread.of(each[key] * 1e6 for each in rounds) for key in ("median", "p99")),
             number(statistics.median(idle[name])), number(max(idle[name]))]
            for name, rounds in busy.items()]
    return Findings("Service latency", [
        "Microseconds for a waiting Submit, one in flight:",
        table(["Handler", "Median", "p99", f"Median after {IDLE_SECONDS} s idle",
               f"Worst of {2 * plan.rounds} after idle"], rows)])
