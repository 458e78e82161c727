"""Durable pools, beside the job queues that could use the same PostgreSQL."""

import contextlib
from collections.abc import Iterator
from typing import Any

from .. import peers
from ..program import Figures, Program, start
from ..report import Findings, Spread, ratio, table
from ..rounds import Plan
from ..turns import Round, rates_of
from .durable import postgres, replica
from .service import IN_FLIGHT

BATCH = 1000
ROUND_SECONDS = 1
OURS = "SubmitStream"
ORDERS = {f"{OURS}, in {order} order": order for order in ("priority", "fair")}
PEERS = {"graphile-worker": "graphile.js", "BullMQ": "bullmq.js"}


def after_vacuum(database: Any, program: Program) -> Round:
    """So that no round pays for the dead rows of the last."""
    def run(count: int) -> Figures:
        database.sql("VACUUM")
        return program.round(count)
    return run


@contextlib.contextmanager
def threadmill(database: Any, threads: int, mode: str, in_flight: int,
               **pool: str) -> Iterator[Round]:
    with (replica(database, threads, 100_000, **pool) as server,
          server.load(mode, "echo", in_flight) as client):
        yield after_vacuum(database, client)


@contextlib.contextmanager
def peer(database: Any, concurrency: int, script: str) -> Iterator[Round]:
    with start([str(peers.node() / "bin" / "node"), str(peers.queues() / script), database.url,
                database.schema, str(concurrency), str(BATCH)]) as program:
        yield after_vacuum(database, program)


def measure(at_once: int, rounds: int) -> dict[str, Spread]:
    with postgres().running() as cluster:
        return rates_of({
            OURS: threadmill(cluster.database(), at_once, "stream", BATCH),
            **{name: threadmill(cluster.database(), at_once, "varied", BATCH, queue_order=order)
               for name, order in ORDERS.items()},
            f"{OURS}, `prefetch: none`":
                threadmill(cluster.database(), at_once, "stream", BATCH, prefetch="none"),
            f"Submit, {IN_FLIGHT} in flight":
                threadmill(cluster.database(), at_once, "submit", IN_FLIGHT),
            **{name: peer(cluster.database(), at_once, script) for name, script in PEERS.items()},
        }, rounds, ROUND_SECONDS)


def run(plan: Plan) -> Findings:
    found = {f"{at_once} at once": measure(at_once, plan.rounds) for at_once in (4, 64)}
    targets = []
    for column, rates in found.items():
        best = max(PEERS, key=lambda name: rates[name].median)
        targets.append(ratio(f"{column}, against {best}", rates[OURS], rates[best], 1, 2))
        targets += [ratio(f"{column} in {order} order, against {best}", rates[name], rates[best],
                          0.5)
                    for name, order in ORDERS.items()]
    return Findings("Beside other queues", [
        "Tasks a second, each added and finished:",
        table(["What", *found], ([name, *(rates[name] for rates in found.values())]
                                 for name in next(iter(found.values()))))], targets)
