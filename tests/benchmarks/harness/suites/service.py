"""The service's throughput and latency, beside what it should be compared with."""

import contextlib
import statistics
import sys
import time
from collections.abc import Iterator

from .. import baselines
from ..report import Findings, Spread, Target, number, ratio, table
from ..rounds import Plan
from ..server import serve
from ..tools import SDK_PATH, SOURCE
from ..turns import Contenders, Round, rates_of, take_turns

THREADS = 4
IN_FLIGHT = 64
BATCH = 256
IDLE_SECONDS = 2
PROGRAMS = SOURCE / "service"


def sdk_worker(function: str) -> dict[str, object]:
    return {"worker": [sys.executable, "-m", "threadmill.worker", f"sdk_echo:{function}"],
            "env": {"PYTHONPATH": f"{SDK_PATH}:{PROGRAMS}"}}


HANDLERS: dict[str, dict[str, object]] = {
    "echo": {"builtin": "echo"},
    "python": {"worker": [sys.executable, str(PROGRAMS / "echo_worker.py")]},
    "sdk": sdk_worker("echo_one"),
    "batch": {**sdk_worker("echo"), "batch": {"size": 64}},
    "true": {"command": ["/bin/true"]},
}


def config(handler: str) -> dict[str, object]:
    """Metrics and retention are as they are by default. The queue holds a stream's whole window."""
    return {"pools": {"default": {"core_size": THREADS, "queue_capacity": 8192}},
            "handlers": {handler: HANDLERS[handler]}}


@contextlib.contextmanager
def threadmill(mode: str, handler: str, in_flight: int) -> Iterator[Round]:
    with serve(config(handler)) as server, server.load(mode, handler, in_flight) as client:
        yield client.round


def throughput(plan: Plan) -> Findings:
    unary, bare = f"Waiting Submit of `echo`, {IN_FLIGHT} in flight", "A bare gRPC echo server"
    stream, python = "SubmitStream of `echo`", "SubmitStream to plain Python workers"
    sdk = "SubmitStream to the SDK's Python workers"
    batch = f"{sdk}, `batch.size: 64`"
    gearmands = {f"gearmand with `--threads={count}`": baselines.gearman(THREADS, count, IN_FLIGHT)
                 for count in (0, 1, 4)}
    command = "`/bin/true` as a command, on SubmitStream"
    spawn = "`posix_spawn` with the same pipes"
    groups: list[Contenders] = [
        {unary: threadmill("submit", "echo", IN_FLIGHT), bare: baselines.bare_grpc(IN_FLIGHT)},
        {stream: threadmill("stream", "echo", BATCH),
         "A bare gRPC stream of the same results": baselines.bare_stream(BATCH),
         python: threadmill("stream", "python", BATCH),
         sdk: threadmill("stream", "sdk", BATCH), batch: threadmill("stream", "batch", BATCH),
         **gearmands},
        {command: threadmill("stream", "true", BATCH), spawn: baselines.spawn(THREADS),
         "webhook": baselines.webhook(THREADS), "GNU parallel": baselines.gnu_parallel(THREADS)},
    ]
    rates = {name: rate for group in groups for name, rate in rates_of(group, plan.rounds).items()}
    gearman = max(gearmands, key=lambda name: rates[name].median)

    def target(ours: str, baseline: str, floor: float, goal: float) -> Target:
        return ratio(f"{ours}, against {baseline[0].lower()}{baseline[1:]}", rates[ours],
                     rates[baseline], floor, goal)

    return Findings("Service throughput", [table(["What", "Tasks a second"], rates.items())], [
        target(unary, bare, 0.9, 0.97), target(stream, gearman, 12, 25),
        target(sdk, gearman, 3, 6), target(batch, gearman, 4, 8),
        target(command, spawn, 0.85, 0.95)])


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
