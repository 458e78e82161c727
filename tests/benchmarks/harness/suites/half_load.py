"""Latency under an open loop, at half of the rate that each server can take."""

import contextlib
import statistics
from collections.abc import Callable, Iterator

from .. import baselines
from ..program import Figures, start
from ..report import Findings, Spread, number, table
from ..rounds import Plan
from ..server import load, serve
from ..tools import SERVICE_BIN, progress
from ..turns import in_turn, warmed_up
from .service import HANDLERS, IN_FLIGHT, THREADS

ROUND_SECONDS = 2


def capacity(address: str, handler: str) -> float:
    with load(address, "submit", handler, IN_FLIGHT) as client:
        run = warmed_up(client.round)
        return statistics.median(run()["rate"] for _ in range(3))


@contextlib.contextmanager
def at_half_load(address: str, handler: str) -> Iterator[Callable[[], Figures]]:
    rate = capacity(address, handler) / 2
    with start([str(SERVICE_BIN / "bench_open_loop"), address, handler, str(rate)]) as client:
        client.round(100)  # To connect.
        yield lambda: {**client.round(int(rate * ROUND_SECONDS)), "offered": rate}


def run(plan: Plan) -> Findings:
    progress("half load")
    # So that a stall shows as latency, and not as refusals.
    pools = {"default": {"core_size": THREADS, "queue_capacity": "unbounded"}}
    with contextlib.ExitStack() as stack:
        bare = stack.enter_context(baselines.bare_server())
        servers = {"A bare gRPC echo server": (bare, "echo")}
        for name, handler in HANDLERS.items():
            server = stack.enter_context(serve({"pools": pools, "handlers": {name: handler}}))
            servers[f"`{name}`"] = server.address, name
        found = in_turn({name: stack.enter_context(at_half_load(*server))
                         for name, server in servers.items()}, plan.rounds)
    return Findings("Latency at half load", [
        "Microseconds from when a waiting Submit was due to its answer:",
        table(["Handler", "Calls a second", "Median", "p99"], (
            [name, number(rounds[0]["offered"]),
             *(Spread.of(each[key] * 1e6 for each in rounds) for key in ("median", "p99"))]
            for name, rounds in found.items()))])
