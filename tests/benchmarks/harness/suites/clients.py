"""What one named client notices of another's flood, on a server with default settings."""

import contextlib
import multiprocessing
import random
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..report import Findings, Spread, Target, number, table
from ..rounds import Plan
from ..server import serve, wait_for
from ..stubs import connect, messages, module
from ..tools import progress
from .durable import postgres

TASK = {"handler": "sleep", "payload": b"20ms", "wait": True}
THREADS = 4
CALLS = 100  # In each round.
BATCH = 100
BATCH_PAUSE = 0.02  # So the flood offers 25 times what the threads can run.


def token_of(name: str) -> list[tuple[str, str]]:
    return [("authorization", f"Bearer {name}")]


def flood(address: str) -> None:
    """Offers tasks until its process ends, whatever is refused."""
    def batches() -> Iterator[Any]:
        batch = messages().SubmitStreamRequest(items=[TASK] * BATCH)
        while True:
            yield batch
            time.sleep(BATCH_PAUSE)

    with connect(address) as stub:
        for _ in stub.SubmitStream(batches(), metadata=token_of("loud")):
            pass


@contextlib.contextmanager
def flooding(address: str, stub: Any) -> Iterator[None]:
    """The flood has a process of its own, so that it shares no interpreter with the measuring."""
    def depth() -> int:
        reply = stub.Stats(messages().StatsRequest(), metadata=token_of("operator"))
        return int(reply.pools[0].queue_depth)

    process = multiprocessing.get_context("spawn").Process(target=flood, args=[address])
    process.start()
    try:
        wait_for("the flood to fill its share", lambda: depth() > 300)
        yield
    finally:
        process.kill()
        process.join()
    wait_for("the flood's tasks to end", lambda: depth() == 0)


def median_wait(stub: Any) -> tuple[float, int]:
    """Milliseconds from a call to its result, and how many calls were refused."""
    waits, refusals = [], 0
    for _ in range(CALLS):
        time.sleep(random.uniform(0, 0.02))  # Or each call would come just as a thread is free.
        start = time.perf_counter()
        try:
            stub.Submit(messages().SubmitRequest(**TASK), metadata=token_of("quiet"))
            waits.append(1000 * (time.perf_counter() - start))
        except module("grpc").RpcError:
            refusals += 1
    return statistics.median(waits or [float("inf")]), refusals


def measure(database: Any, rounds: int) -> tuple[Spread, Spread, int]:
    """The quiet client's median waits, alone and beside the flood, and its refusals."""
    with tempfile.TemporaryDirectory() as folder:
        files = {name: f"{folder}/{name}" for name in ("operator", "loud", "quiet")}
        for name, file in files.items():
            Path(file).write_text(name)
        config: dict[str, object] = {
            "auth": {"token_file": files.pop("operator"),
                     "clients": {name: {"token_file": file} for name, file in files.items()}},
            "pools": {"default": {"core_size": THREADS, "durable": bool(database)}},
            **({"postgres": {"url": database.url}} if database else {})}
        alone, beside = [], []
        with serve(config) as server, connect(server.address) as stub:
            for _ in range(rounds):
                alone.append(median_wait(stub))
                with flooding(server.address, stub):
                    beside.append(median_wait(stub))
    return (Spread.of([wait for wait, _ in alone]), Spread.of([wait for wait, _ in beside]),
            sum(refusals for _, refusals in alone + beside))


def run(plan: Plan) -> Findings:
    found = {}
    with postgres().running() as cluster:
        for kind, database in (("local", None), ("durable", cluster.database())):
            progress(f"clients: {kind}")
            found[kind] = measure(database, plan.rounds)
    return Findings("One client's flood", [
        f"Two named clients run 20 ms tasks on {THREADS} threads. One calls for one task at a "
        "time. The other offers 25 times what the threads can run. The first client's median "
        "wait for a result, in milliseconds:",
        table(["Pool", "Alone", "Beside the flood", "Refusals"],
              ([kind, *figures] for kind, figures in found.items()))], [
        Target(f"A client's wait beside a flood in a {kind} pool, and its refusals", "2×, none",
               f"{number(beside.median / alone.median)}×, {refusals}",
               beside.median <= 2 * alone.median and refusals == 0)
        for kind, (alone, beside, refusals) in found.items()])
