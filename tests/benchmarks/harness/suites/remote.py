"""Remote workers: a thousand on one server, their rate beside local ones, and a long round trip."""

import contextlib
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from typing import NamedTuple

from .. import peers
from ..delay import delayed
from ..program import start
from ..report import Findings, Spread, Target, number, ratio, table
from ..rounds import Plan
from ..server import Server, running, serve, wait_for
from ..tools import SDK_PATH, SOURCE
from ..turns import Round, rates_of

CROWD = 1000
HEARTBEAT_SECONDS = 5  # A sixth of the default lease.
OUTAGE_SECONDS = 5  # By then every worker's wait between dials has grown to its limit.
ROUND_TRIP_SECONDS = 0.02
ROUND_SECONDS = 1
STREAM_BATCH = 256
ENV = {"PYTHONPATH": f"{SDK_PATH}:{SOURCE / 'service'}:{SOURCE / 'apps'}", "FUNCTIONS": "1"}
# Only with `redeliver` are tasks sent ahead to a remote worker.
REMOTE_APP: dict[str, object] = {"main": {"remote": True, "redeliver": True}}


class Case(NamedTuple):
    reference: str
    processes: int
    batch_size: int = 0

    @property
    def is_app(self) -> bool:
        return self.reference.endswith(":app")


CASES = {"A function, 1 worker": Case("sdk_echo:echo_one", 1),
         "A function, 4 workers": Case("sdk_echo:echo_one", 4),
         "A function with `batch.size: 64`, 4 workers": Case("sdk_echo:echo", 4, 64),
         "An app, 2 workers": Case("sdk_add:app", 2)}


def python(*arguments: object) -> list[str]:
    return ["env", *(f"{name}={value}" for name, value in ENV.items()),
            str(peers.apps() / "bin" / "python"), *map(str, arguments)]


def connected(server: Server) -> float:
    return server.metrics()['threadmill_remote_workers{pool="default",app="main"}']


def load_note() -> str:
    return f"The machine's load average at the end was {os.getloadavg()[0]:.1f}."


def config(case: Case, is_remote: bool) -> dict[str, object]:
    pool = {"queue_capacity": 8192, **({} if is_remote else {"core_size": case.processes})}
    local: dict[str, object] = {"worker": python("-m", "threadmill.worker", case.reference)}
    batch: dict[str, object] = {"batch": {"size": case.batch_size}} if case.batch_size else {}
    if case.is_app:
        return {"pools": {"default": pool}, "apps": REMOTE_APP if is_remote else {"main": local}}
    handler: dict[str, object] = {"app": "main"} if is_remote else local
    return {"pools": {"default": pool}, "apps": REMOTE_APP if is_remote else {},
            "handlers": {"echo": handler | batch}}


@contextlib.contextmanager
def served(case: Case, is_remote: bool, round_trip_seconds: float = 0) -> Iterator[Server]:
    with serve(config(case, is_remote)) as server, contextlib.ExitStack() as stack:
        if is_remote:
            address = (stack.enter_context(delayed(server.address, round_trip_seconds))
                       if round_trip_seconds else server.address)
            command = python("-m", "threadmill.worker", case.reference, "--connect", address,
                             "--app", "main", "--processes", case.processes,
                             *([] if case.is_app else ["--handler", "echo"]))
            stack.enter_context(running(command, stderr=subprocess.DEVNULL))
            wait_for("the workers", lambda: connected(server) == case.processes)
            time.sleep(1)  # A declared function appears a moment after its worker.
        yield server


@contextlib.contextmanager
def loaded(case: Case, is_remote: bool) -> Iterator[Round]:
    with served(case, is_remote) as server:
        adder = ["env", f"THREADMILL_ADDRESS={server.address}", *python(SOURCE / "apps/sdk_add.py")]
        with start(adder) if case.is_app else server.load("stream", "echo", STREAM_BATCH) as client:
            yield client.round


def loopback(plan: Plan) -> Findings:
    rows, targets = [], []
    for name, case in CASES.items():
        sides = {f"{name}, local": loaded(case, False), "remote": loaded(case, True)}
        local, remote = rates_of(sides, plan.rounds, ROUND_SECONDS).values()
        rows.append([name, local, remote])
        targets.append(ratio(f"{name}: remote against local", remote, local, 0.5))
    return Findings("Over loopback", [
        load_note(), table(["Tasks a second", "Local", "Remote"], rows)], targets)


def distant(plan: Plan) -> Findings:
    with (served(Case("sdk_echo:echo_one", 1), True, ROUND_TRIP_SECONDS) as server,
          server.load("submit", "echo", 1) as lone,
          server.load("stream", "echo", STREAM_BATCH) as stream):
        rates = rates_of({"One task at a time": contextlib.nullcontext(lone.round),
                          "SubmitStream": contextlib.nullcontext(stream.round)},
                         plan.rounds, ROUND_SECONDS)
    bound = Spread.of([1 / ROUND_TRIP_SECONDS])
    title = f"{1000 * ROUND_TRIP_SECONDS:g} ms of round trip"
    return Findings(f"With {title}", [
        load_note(), table(["What", "Tasks a second"], rates.items())], [
        ratio(f"One slot with {title}, against one task for each round trip",
              rates["SubmitStream"], bound, 10)])


def crowd_round() -> tuple[float, int, float]:
    """The server's extra MiB and threads, and the seconds until all are back after a restart."""
    with contextlib.ExitStack() as stack:
        data_dir = stack.enter_context(tempfile.TemporaryDirectory())
        settings = {"apps": REMOTE_APP, "data_dir": data_dir}
        server = stack.enter_context(serve(settings))
        connected(server)  # The first page of metrics costs memory too.
        mib, threads = server.resident_mib(), server.status("Threads")
        stack.enter_context(running(
            python(SOURCE / "apps/idle_workers.py", server.address, "main", CROWD)))
        wait_for("the workers", lambda: connected(server) == CROWD)
        time.sleep(2 * HEARTBEAT_SECONDS)
        mib, threads = server.resident_mib("VmHWM") - mib, server.status("Threads") - threads
        server.process.kill()
        time.sleep(OUTAGE_SECONDS)
        restart_time = time.monotonic()
        server = stack.enter_context(serve({**settings, "listen": server.address}))
        wait_for("the workers to return", lambda: connected(server) == CROWD)
        seconds = time.monotonic() - restart_time
    return mib, threads, seconds


def crowd(plan: Plan) -> Findings:
    mib, threads, seconds = map(Spread.of, zip(*(crowd_round() for _ in range(plan.rounds))))
    rows = [("Extra resident MiB, at the peak", mib), ("Extra threads", threads),
            ("Seconds from a restart until all are back", seconds)]
    return Findings(f"{CROWD:,} connected workers", [
        load_note(), table(["What", "Measured"], rows)], [
        Target(f"Extra memory for {CROWD:,} workers, worst round", "under 100 MiB",
               f"{number(mib.high)} MiB", mib.high < 100),
        Target("Extra threads for them, worst round", "under 10", f"{threads.high:g}",
               threads.high < 10),
        Target("Time until all are back after a restart, worst round", "under 10 s",
               f"{number(seconds.high)} s", seconds.high < 10)])
