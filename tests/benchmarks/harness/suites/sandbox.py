"""What the sandbox costs a command. A program that does almost nothing shows the most."""

import contextlib
from collections.abc import Iterator, Mapping

from ..report import Findings, Target, ratio, table
from ..rounds import Plan
from ..server import serve
from ..turns import Round, rates_of

THREADS = 4
IN_FLIGHT = 256
ROUND_SECONDS = 2  # Longer than a sandbox is used, so that each round pays for new ones.
# By handler. The client checks that each but `true` gives back its payload.
COMMANDS: dict[str, tuple[str, dict[str, object]]] = {
    "true": ("`/bin/true`", {"command": ["/bin/true"]}),
    "shell": ("`sh -c cat`", {"command": ["sh", "-c", "cat"]}),
    "files": ("`cp in out`, from file to file",
              {"command": ["cp", "in", "out"], "input_file": "in", "output_file": "out"}),
}


@contextlib.contextmanager
def served(name: str, handler: Mapping[str, object]) -> Iterator[Round]:
    config = {"pools": {"default": {"core_size": THREADS, "queue_capacity": 8192}},
              "handlers": {name: handler}}
    with serve(config) as server, server.load("stream", name, IN_FLIGHT) as client:
        yield client.round


def run(plan: Plan) -> Findings:
    rows = []
    targets: list[Target] = []
    for name, (title, handler) in COMMANDS.items():
        plain, sandboxed = rates_of(
            {title: served(name, handler), "sandboxed": served(name, {**handler, "sandbox": True})},
            plan.rounds, ROUND_SECONDS).values()
        rows.append((title, plain, sandboxed))
        targets.append(ratio(f"{title} in the sandbox, against none", sandboxed, plain, 0.9))
    return Findings("Sandboxed commands", [
        f"Tasks a second, on {THREADS} threads:",
        table(["Command", "No sandbox", "Sandboxed"], rows)], targets)
