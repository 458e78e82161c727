"""How the library and the service scale, from one CPU to all that the machine has."""

import contextlib
import os
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from ..contenders import OURS
from ..program import Figures, Program, start
from ..report import Findings, number, table
from ..rounds import Plan, Shape, interleave
from ..server import serve
from ..tools import BIN, progress
from ..turns import warmed_up
from . import http
from .service import BATCH, HANDLERS, IN_FLIGHT

EFFICIENCY_TASKS = 10_000  # For each thread, which is about 0.1 s.

# Takes the number of CPUs, and gives each round's tasks a second.
Measure = Callable[[Plan, int], list[float]]


@contextlib.contextmanager
def confined(cpus: list[int]) -> Iterator[None]:
    """Servers and clients inherit the limit, and size themselves by it."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def tiny_tasks(plan: Plan, cpus: int) -> list[float]:
    half = max(cpus // 2, 1)
    rounds = interleave(replace(plan, contenders=[OURS]), "throughput", Shape(half, half))[OURS]
    return [each["tasks"] / each["seconds"] for each in rounds]


def short_tasks(_: Plan, cpus: int) -> list[float]:
    with start([str(BIN / "alone_efficiency")]) as program:
        figures = program.round(EFFICIENCY_TASKS)
    return [cpus * figures["share"] / figures["task_seconds"]]


def clients_for(cpus: int) -> int:
    """One for each of the server's event loops."""
    return max(cpus // 4, 1)


def config(handler: str, cpus: int) -> dict[str, object]:
    return {"http_listen": "127.0.0.1:0", "handlers": {handler: HANDLERS[handler]},
            "pools": {"default": {"core_size": cpus, "queue_capacity": "unbounded"}}}


def over_grpc(mode: str, handler: str, in_flight: int) -> Measure:
    def measure(plan: Plan, cpus: int) -> list[float]:
        with contextlib.ExitStack() as stack:
            server = stack.enter_context(serve(config(handler, cpus)))
            clients = [stack.enter_context(server.load(mode, handler, in_flight))
                       for _ in range(clients_for(cpus))]
            threads = stack.enter_context(ThreadPoolExecutor(len(clients)))

            def together(count: int) -> Figures:
                before = time.monotonic()
                list(threads.map(Program.round, clients, [count] * len(clients)))
                return {"seconds": time.monotonic() - before}

            run_round = warmed_up(together)
            rates = [len(clients) * run_round()["rate"] for _ in range(plan.rounds)]
        return rates
    return measure


def over_http(plan: Plan, cpus: int) -> list[float]:
    with serve(config("echo", cpus)) as server:
        address = server.logged("listening")[0]["http_address"]
        return [http.requests_a_second(address, clients_for(cpus)) for _ in range(plan.rounds)]


MEASURES: dict[str, Measure] = {
    "The library, tiny tasks": tiny_tasks,
    "The library, tasks of 10 µs": short_tasks,
    "Waiting Submit of `echo`": over_grpc("submit", "echo", IN_FLIGHT),
    "SubmitStream of `echo`": over_grpc("stream", "echo", BATCH),
    "HTTP `echo`": over_http,
    "The SDK's Python workers": over_grpc("stream", "sdk", BATCH),
    "A process for each task": over_grpc("stream", "true", BATCH),
}


def run(plan: Plan) -> Findings:
    cpus = sorted(os.sched_getaffinity(0))
    counts = sorted({min(2**power, len(cpus)) for power in range(len(cpus).bit_length() + 1)})
    rows = []
    for name, measure in MEASURES.items():
        rates = []
        for count in counts:
            progress(f"{name}, on {count} of {len(cpus)} CPUs")
            with confined(cpus[:count]):
                rates.append(statistics.median(measure(plan, count)))
        rows.append([name, *(f"{number(rate)} ({number(rate / rates[0])}×)" for rate in rates)])
    return Findings("From one CPU to all", [
        "Tasks a second by the number of CPUs, and as a multiple of the first column:",
        table(["What", *counts], rows)])
