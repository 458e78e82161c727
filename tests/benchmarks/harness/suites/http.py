"""The HTTP API under wrk, beside FastAPI in front of a thread pool."""

import contextlib
import functools
import json
import os
from collections.abc import Iterator

from .. import peers
from ..baselines import await_port, free_port
from ..report import Findings, Spread, ratio, table
from ..rounds import Plan
from ..server import running, serve
from ..tools import BenchmarkError, output
from ..turns import in_turn
from .service import IN_FLIGHT, PROGRAMS, config

SECONDS = 2


@contextlib.contextmanager
def threadmill() -> Iterator[str]:
    with serve({**config("echo"), "http_listen": "127.0.0.1:0"}) as server:
        yield server.logged("listening")[0]["http_address"]


@contextlib.contextmanager
def fastapi(processes: int) -> Iterator[str]:
    port = free_port()
    with running([peers.python() / "bin" / "python", "-m", "uvicorn", "fastapi_echo:app",
                  f"--app-dir={PROGRAMS}", "--host=127.0.0.1", f"--port={port}",
                  f"--workers={processes}", "--loop=uvloop", "--http=httptools", "--no-access-log",
                  "--no-proxy-headers", "--no-server-header", "--no-date-header",
                  "--log-level=warning"], has_children=True):
        await_port(port)
        yield f"127.0.0.1:{port}"


def requests_a_second(address: str, clients: int = 1) -> float:
    report = output("wrk", f"--threads={clients}", f"--connections={clients * IN_FLIGHT}",
                    f"--duration={SECONDS}s", "--timeout=10s",
                    f"--script={PROGRAMS / 'post_echo.lua'}",
                    f"http://{address}/v1/handlers/echo")
    figures = json.loads(report.splitlines()[-1])
    if figures["failures"] or not figures["requests"]:
        raise BenchmarkError(f"not every request was answered with 200 and its payload:\n{report}")
    return float(figures["requests"] / figures["seconds"])


def run(plan: Plan) -> Findings:
    ours = "`POST /v1/handlers/echo`"
    theirs = {f"FastAPI with `--workers={count}`": fastapi(count)
              for count in sorted({1, len(os.sched_getaffinity(0))})}
    with contextlib.ExitStack() as stack:
        runs = {name: functools.partial(requests_a_second, stack.enter_context(server))
                for name, server in {ours: threadmill(), **theirs}.items()}
        in_turn(runs, 1)  # To warm up.
        rates = {name: Spread.of(values) for name, values in in_turn(runs, plan.rounds).items()}
    best = max(theirs, key=lambda name: rates[name].median)
    return Findings("HTTP", [table(["What", "Requests a second"], rates.items())],
                    [ratio(f"{ours}, against {best}", rates[ours], rates[best], 5, 10)])
