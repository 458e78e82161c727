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
COMMANDS: dict[str, dict[str, object]] = {
    "`/bin/true`": {"command": ["/bin/true"]},
    "`sh -c 'cat | gzip'`": {"command": ["sh", "-c", "cat | gzip"]},
    "`cp in out`, with files": {"command": ["cp", "in", "out"], "input_file": "in",
                                "output_file": "out"},
}


@contextlib.contextmanager
def served(handler: Mapping[str, object]) -> Iterator[Round]:
    config = {"pools": {"default": {"core_size": THREADS}}, "handlers": {"command": handler}}
    with serve(config) as server, server.load("stream", "command", IN_FLIGHT) as client:
        yield client.round


def run(plan: Plan) -> Findings:
    rows = []
    targets: list[Target] = []
    for name, handler in COMMANDS.items():
        plain, sandboxed = rates_of(
            {name: served(handler), "sandboxed": served({**handler, "sandbox": True})},
            plan.rounds, ROUND_SECONDS).values()
        rows.append((name, plain, sandboxed))
        targets.append(ratio(f"{name} in the sandbox, against none", sandboxed, plain, 0.9))
    return Findings("Sandboxed commands", [
        f"Tasks a second, on {THREADS} threads:",
        table(["Command", "No sandbox", "Sandboxed"], rows)], targets)
