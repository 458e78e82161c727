"""The service under weight: each case at its full size and at a tenth of it."""

import contextlib
import resource
import socket
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .. import stubs
from ..program import PATIENCE_SECONDS, Figures
from ..report import Findings, Target, number, table
from ..rounds import Plan
from ..server import Server, serve, wait_for
from ..tools import BenchmarkError, progress

MIB = 2**20
UNBOUNDED = {"pools": {"default": {"core_size": 4, "queue_capacity": "unbounded"}}}
# What "no faster than the work" is taken to mean, for ten times the work.
MAX_GROWTH = 15
FLOOD_LIMITS = {"payload_size": 8 * MIB, "pending_size": 128 * MIB}
FLOOD_DATA_LIMIT = 1024 * MIB
FLOOD_DESCRIPTORS = 256


def stats_milliseconds(stub: Any) -> list[float]:
    times = []
    for _ in range(100):
        before = time.monotonic()
        stub.Stats(stubs.messages().StatsRequest(), timeout=PATIENCE_SECONDS)
        times.append((time.monotonic() - before) * 1e3)
    return times


def require_full_service(server: Server) -> None:
    """Over a new connection."""
    pb = stubs.messages()
    with stubs.connect(server.address) as stub:
        stub.UpdatePool(pb.UpdatePoolRequest(update_mask={"paths": ["paused"]}),
                        timeout=PATIENCE_SECONDS, wait_for_ready=True)
        wait_for("the backlog", lambda: server.metrics()["threadmill_pending_tasks"] == 0)
        payload = b"x" * (8 * MIB)
        if stub.Submit(pb.SubmitRequest(payload=payload, wait=True)).task.output != payload:
            raise BenchmarkError("the server did not recover")


def waiting_calls(count: int) -> Figures:
    with serve(UNBOUNDED) as server, stubs.connect(server.address) as stub:
        server.pause()
        threads, resident = server.status("Threads"), server.resident_mib()
        request = stubs.messages().SubmitRequest(payload=b"x" * 64, wait=True)
        calls = [stub.Submit.future(request) for _ in range(count)]
        wait_for("the calls", lambda: server.metrics()["threadmill_pending_tasks"] == count)
        times = stats_milliseconds(stub)
        figures = {"Extra threads": max(server.status("Threads") - threads, 0),
                   "Extra MiB": server.resident_mib() - resident,
                   "Stats, median ms": statistics.median(times), "Stats, worst ms": max(times)}
        require_full_service(server)
        if any(call.result().task.output != request.payload for call in calls):
            raise BenchmarkError("a waiting call got the wrong answer")
    return figures


def seconds_to_run(server: Server, count: int) -> float:
    """Resumes a paused pool that holds so many tasks."""
    with stubs.connect(server.address) as stub:
        wanted, before = stubs.stats(stub).completed_task_count + count, time.monotonic()
        stubs.update(stub, paused=False)
        wait_for("the tasks", lambda: stubs.stats(stub).completed_task_count >= wanted)
        return time.monotonic() - before


def queued_tasks(count: int) -> Figures:
    with serve({**UNBOUNDED, "limits": {"pending_count": 2 * count}}) as server:
        server.pause()
        resident = server.resident_mib()
        figures = {}
        for mode, in_flight in (("fill", 256), ("list", 1), ("cancel", 64)):
            with server.load(mode, "echo", in_flight) as client:
                figures[f"Seconds to {mode}"] = client.round(count)["seconds"]
            figures.setdefault("Bytes a task", (server.resident_mib() - resident) * MIB / count)
        with server.load("fill", "echo", 256) as client:
            client.round(count)
        figures["Seconds to run"] = seconds_to_run(server, count)
    return figures


def payload_flood(count: int) -> Figures:
    """All at once, on eight connections, at a paused pool."""
    cap = ["prlimit", f"--data={FLOOD_DATA_LIMIT}"]
    with serve({**UNBOUNDED, "limits": FLOOD_LIMITS}, cap) as server:
        server.pause()
        request = stubs.messages().SubmitRequest(payload=b"x" * FLOOD_LIMITS["payload_size"])
        with contextlib.ExitStack() as stack:
            clients = [stack.enter_context(stubs.connect(server.address)) for _ in range(8)]
            before = time.monotonic()
            calls = [clients[n % 8].Submit.future(request, timeout=PATIENCE_SECONDS)
                     for n in range(count)]
            codes = [call.code().name for call in calls]
            seconds = time.monotonic() - before
        if set(codes) - {"OK", "RESOURCE_EXHAUSTED"}:
            raise BenchmarkError(f"the flood was answered with {set(codes)}")
        figures = {"Accepted": codes.count("OK"), "Refused": codes.count("RESOURCE_EXHAUSTED"),
                   "Seconds until all are answered": seconds,
                   "Peak resident MiB": server.resident_mib("VmHWM")}
        require_full_service(server)
    return figures


def connection_flood(count: int) -> Figures:
    """Connections that say nothing, while a client that came earlier runs a command."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    config = {"handlers": {"default": {"command": ["cat"]}}}
    cap = ["prlimit", f"--nofile={FLOOD_DESCRIPTORS}"]
    with serve(config, cap) as server, stubs.connect(server.address) as stub:
        stats_milliseconds(stub)
        host, port = server.address.split(":")
        with contextlib.ExitStack() as stack:
            before = time.monotonic()
            for _ in range(count):
                last = stack.enter_context(socket.create_connection((host, int(port))))
            if last.recv(1):
                raise BenchmarkError("the last connection should have been closed")
            seconds = time.monotonic() - before
            request = stubs.messages().SubmitRequest(payload=b"x", wait=True)
            if stub.Submit(request).task.output != request.payload:
                raise BenchmarkError("the flood left no descriptors for a command")
            figures = {"Seconds until the last is refused": seconds,
                       "Descriptors": server.descriptors(),
                       "Peak resident MiB": server.resident_mib("VmHWM")}
        require_full_service(server)
    return figures


def at_rest() -> Figures:
    with serve({}) as server:
        with server.load("submit", "echo", 1) as client:
            client.round(100)
        time.sleep(1)

        def cpu_seconds() -> float:
            threads = Path(f"/proc/{server.process.pid}/task").iterdir()
            return sum(int((each / "schedstat").read_text().split()[0]) for each in threads) / 1e9

        before = cpu_seconds()
        time.sleep(5)
        figures = {"mib": server.resident_mib(), "cpu": (cpu_seconds() - before) / 5}
        before = time.monotonic()
        server.process.terminate()
        server.process.wait()
        return {**figures, "stop": time.monotonic() - before}


def both_sizes(case: Callable[[int], Figures], count: int, what: str, blocks: list[str]
               ) -> tuple[Figures, Figures]:
    progress(what)
    small, large = case(count // 10), case(count)
    blocks.append(table([what, f"{count // 10:,}", f"{count:,}"],
                        [[name, show(small[name]), show(large[name])] for name in large]))
    return small, large


def show(value: float) -> str:
    return str(value) if isinstance(value, int) else number(value)


def under(what: str, value: float, limit: float, unit: str = "") -> Target:
    return Target(what, f"under {limit:g}{unit}", f"{show(value)}{unit}", value < limit)


def run(_: Plan) -> Findings:
    blocks: list[str] = []
    few_waiting, waiting = both_sizes(waiting_calls, 10_000, "Waiting calls", blocks)
    few_queued, queued = both_sizes(queued_tasks, 1_000_000, "Queued tasks", blocks)
    _few, flood = both_sizes(payload_flood, 400, "Payloads of 8 MiB at once", blocks)
    both_sizes(connection_flood, 5_000, "Silent connections", blocks)
    rest = at_rest()
    blocks.append(f"An idle server takes {show(rest['mib'])} MiB and {show(rest['cpu'] * 100)}% of "
                  f"a CPU, and stops in {show(rest['stop'])} s.")
    growth = max(waiting["Extra MiB"] / few_waiting["Extra MiB"],
                 10 * queued["Bytes a task"] / few_queued["Bytes a task"],
                 *(queued[name] / few_queued[name] for name in queued if "Seconds" in name))
    return Findings("The service under weight", blocks, [
        under("Extra threads for 10,000 waiting calls", waiting["Extra threads"], 1),
        under("Slowest of 100 Stats calls meanwhile", waiting["Stats, worst ms"], 10, " ms"),
        under("Memory for each of a million queued tasks", queued["Bytes a task"], 1024, " bytes"),
        under("Greatest growth in time or memory, for ten times the calls or tasks", growth,
              MAX_GROWTH, "×"),
        under("Peak memory in a flood of payloads, against `pending_size`",
              flood["Peak resident MiB"] * MIB / FLOOD_LIMITS["pending_size"], 3, "×"),
        under("Resident memory of an idle server", rest["mib"], 40, " MiB"),
        under("CPU time of an idle server", rest["cpu"] * 100, 0.1, "%"),
        under("Time for an idle server to stop", rest["stop"], 1, " s"),
    ])
