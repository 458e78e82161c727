"""What replacing workers costs their callers, under steady load."""

import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ..report import Findings, Target, number, table
from ..rounds import Plan
from ..server import Server, serve, wait_for, write_config
from ..stubs import connect, messages, stats

SECONDS = 20
RATE = 50
WORKER = """
import os, sys, time
time.sleep(4)
exec(sys.argv[1])
leaked = []
with open(os.environ["THREADMILL_REPLIES"], "w", buffering=1) as replies:
    print('{"ready": true}', file=replies)
    for _ in open(os.environ["THREADMILL_REQUESTS"]):
        leaked.append(b"x" * 200_000)
        time.sleep(0.025)
        print('{"output": ""}', file=replies)
"""


def config(on_load: str = "", **keys: Any) -> dict[str, object]:
    return {"pools": {"default": {"core_size": 2}},
            "handlers": {"default": {"worker": [sys.executable, "-ISc", WORKER, on_load], **keys}}}


def under_load(keys: dict[str, Any], change: Callable[[Server], object]) -> tuple[float, int, int]:
    """The 99th percentile in milliseconds, the tasks that failed, and the workers that started."""
    with serve(config(**keys)) as server, connect(server.address) as stub:
        wait_for("the workers", lambda: sum(each.ready for each in stats(stub).workers) == 2)

        def submit(due: float) -> tuple[float, bool]:
            task = stub.Submit(messages().SubmitRequest(wait=True)).task
            return time.monotonic() - due, task.HasField("failure")

        start, calls = time.monotonic(), []
        with ThreadPoolExecutor(SECONDS * RATE) as callers:
            for i in range(SECONDS * RATE):
                time.sleep(max(start + i / RATE - time.monotonic(), 0))
                calls.append(callers.submit(submit, start + i / RATE))
                if i == RATE:
                    change(server)
        times, failures = zip(*(call.result() for call in calls))
        starts = server.metrics()[
            'threadmill_worker_starts_total{pool="default",handler="default"}'
        ]
    return 1000 * statistics.quantiles(times, n=100)[-1], sum(failures), int(starts) - 2


def run(_: Plan) -> Findings:
    cases: dict[str, tuple[dict[str, Any], Callable[[Server], object]]] = {
        "Nothing": ({}, id),
        "A good rollout": ({}, lambda server: write_config(server.folder, config("pass"))),
        "A bad rollout": ({}, lambda server: write_config(server.folder, config("import nope"))),
        "`max_tasks: 50`": ({"max_tasks": 50}, id),
        "`max_memory: 32MiB`": ({"max_memory": "32MiB"}, id)}
    with ThreadPoolExecutor(len(cases)) as servers:
        found = dict(zip(cases, servers.map(lambda case: under_load(*case), cases.values())))
    worst = max(p99 for p99, _, _ in found.values()) / found["Nothing"][0]
    failed = sum(failures for _, failures, _ in found.values())
    return Findings(
        "Replacing workers under load",
        [
            table(
                ["What happens", "99th percentile, ms", "Failed tasks", "Workers started"],
                ([name, number(p99), *counts] for name, (p99, *counts) in found.items()),
            )
        ],
        [
            Target(
                "Worst 99th percentile, against the usual",
                "under 2×",
                f"{number(worst)}×",
                worst < 2,
            ),
            Target("Tasks that failed", "0", str(failed), failed == 0),
        ],
    )
