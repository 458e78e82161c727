"""A Python app from end to end, beside Celery, and what each further function costs."""

import contextlib
import json
import subprocess
from collections.abc import Iterator

from .. import celery, peers
from ..program import Program, start
from ..report import Findings, Target, number, ratio, table
from ..rounds import Plan
from ..server import BINARY, Server, serve
from ..tools import SDK_PATH, SOURCE
from ..turns import Round, rates_of

PROGRAMS = SOURCE / "apps"
WORKERS = 2
ROUND_SECONDS = 2


@contextlib.contextmanager
def served(functions: int) -> Iterator[tuple[Server, Program]]:
    python = str(peers.apps() / "bin" / "python")
    env = {"PYTHONPATH": f"{SDK_PATH}:{PROGRAMS}", "FUNCTIONS": str(functions)}
    app = {"worker": [python, "-m", "threadmill.worker", "sdk_add:app"], "env": env}
    with serve({"pools": {"default": {"core_size": WORKERS}}, "apps": {"sums": app}}) as server:
        variables = [f"{name}={value}" for name, value in env.items()]
        with start(["env", *variables, f"THREADMILL_ADDRESS={server.address}", python,
                    str(PROGRAMS / "sdk_add.py")]) as client:
            yield server, client


@contextlib.contextmanager
def with_threadmill() -> Iterator[Round]:
    with served(functions=1) as (_, client):
        yield client.round


@contextlib.contextmanager
def with_celery(pool: str) -> Iterator[Round]:
    with (celery.serving(PROGRAMS / "celery_add.py", WORKERS, peers.apps(), pool) as command,
          start(command) as client):
        yield client.round


def additions(plan: Plan) -> Findings:
    rates = rates_of({"An app": with_threadmill(), "Celery, prefork": with_celery("prefork"),
                      "Celery, threads": with_celery("threads")}, plan.rounds, ROUND_SECONDS)
    ours, *theirs = rates.values()
    best = max(theirs, key=lambda spread: spread.median)
    return Findings("Additions", ["Tasks a second:", table(["What", "Rate"], rates.items())],
                    [ratio("Additions through the Python SDK, against Celery", ours, best, 20)])


def workers_mib(functions: int) -> float:
    with served(functions) as (server, client):
        client.round(100 * functions)
        listed = subprocess.run([BINARY, "worker", "list", "--json", "--address", server.address],
                                check=True, capture_output=True).stdout
    return sum(int(json.loads(line)["resident_size"]) for line in listed.splitlines()) / 2**20


def memory(_: Plan) -> Findings:
    sizes = {functions: workers_mib(functions) for functions in (1, 8)}
    times = sizes[8] / sizes[1]
    rows = [(functions, number(size)) for functions, size in sizes.items()]
    return Findings("Memory", [table(["Functions", "MiB"], rows)], [
        Target("Memory of eight functions, against one", "at most 1.2×", f"{number(times)}×",
               times <= 1.2)])
