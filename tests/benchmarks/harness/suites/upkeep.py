"""Durable pools behind a long transaction, and the migration of a large database."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

from ..report import Findings, Spread, number, ratio, table
from ..rounds import Plan
from ..tools import ROOT, progress
from ..turns import in_turn
from .durable import BYTES, MILLION, postgres, replica
from .queues import BATCH

ORDERS = ("fifo", "lifo", "priority", "fair")
TRANSACTION_SECONDS = 600
ROUND = 100_000
SNAPSHOT = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT pg_current_xact_id()"
# Half wait and half have succeeded. Each has a request id.
OLD_TASKS = f"""
INSERT INTO threadmill_tasks (number, place, state, pool, handler, size, request_id, fingerprint,
  end_time, payload, output)
SELECT n, n, 2 + n % 2 * 2, 'other', 'echo', 64, n::text::bytea, sha256(n::text::bytea),
  CASE n % 2 WHEN 1 THEN now() END, CASE n % 2 WHEN 0 THEN {BYTES} END,
  CASE n % 2 WHEN 1 THEN {BYTES} END
FROM generate_series(100, {MILLION + 99}) AS n;
SELECT setval('threadmill_numbers', {MILLION + 100});
VACUUM ANALYZE;
CHECKPOINT"""


@contextlib.contextmanager
def pools() -> Iterator[tuple[Any, dict[str, Callable[[], float]]]]:
    """A new PostgreSQL, and for each order a round that gives its tasks a second."""
    with postgres().running() as cluster, contextlib.ExitStack() as stack:
        def pool(order: str) -> Callable[[], float]:
            server = stack.enter_context(replica(cluster.database(), 64, queue_order=order))
            client = stack.enter_context(server.load("varied", "echo", BATCH))
            client.round(ROUND)  # From here on, it evicts as many results as it makes.
            return lambda: ROUND / client.round(ROUND)["seconds"]
        yield cluster, {order: pool(order) for order in ORDERS}


def long_transaction(plan: Plan) -> Findings:
    with pools() as (cluster, behind), cluster.database().transaction(SNAPSHOT):
        progress(f"behind a long transaction, for {TRANSACTION_SECONDS} s")
        end, rounds = time.monotonic() + TRANSACTION_SECONDS, 0
        while time.monotonic() < end:
            in_turn(behind, 1)
            rounds += 1
        with pools() as (_, free):
            found = in_turn({f"{kind} {order}": runs[order] for order in ORDERS
                             for kind, runs in (("free", free), ("behind", behind))}, plan.rounds)
    rates = {order: [Spread.of(found[f"{kind} {order}"]) for kind in ("free", "behind")]
             for order in ORDERS}
    return Findings("Behind a long transaction", [
        f"Tasks a second. In the ten minutes, each pool finished {rounds * ROUND:,} tasks.",
        table(["Order", "With none", "After ten minutes"],
              ([order, *both] for order, both in rates.items()))
    ], [ratio(f"`{order}` after ten minutes, against none", both[1], both[0], 0.5)
        for order, both in rates.items()])


def migration(_: Plan) -> Findings:
    seconds = []
    with postgres().running() as cluster:
        for version in (1, 2):
            database = cluster.database()
            dump = (ROOT / "tests" / "e2e" / f"schema_v{version}.sql").read_text()
            database.sql(dump.replace("SCHEMA_NAME", database.schema) + OLD_TASKS)
            start = time.monotonic()
            with replica(database, 4, MILLION):
                database.sql("SELECT FROM threadmill_queue LIMIT 1")
                seconds.append([version, number(time.monotonic() - start)])
    return Findings("Migration", [
        "From a replica's start until it listens, on a million tasks of an earlier schema:",
        table(["Schema version", "Seconds"], seconds)])
