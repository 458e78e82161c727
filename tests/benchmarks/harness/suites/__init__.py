"""The suites, in the order of the report. A new one needs only an entry in SUITES."""

from collections.abc import Callable
from dataclasses import dataclass

from ..report import Findings
from ..rounds import Plan
from . import alone, round_trip, throughput


@dataclass(frozen=True)
class Suite:
    run: Callable[[Plan], Findings]
    # The CMake targets that it runs.
    targets: Callable[[Plan], list[str]]


def pools(plan: Plan) -> list[str]:
    return [contender.target for contender in plan.contenders]


SUITES = {
    "throughput": Suite(throughput.on_every_cpu, pools),
    "pinned": Suite(throughput.on_one_cpu, pools),
    "round-trip": Suite(round_trip.run, pools),
    "allocations": Suite(alone.allocations, lambda _: ["alone_allocations"]),
    "idle": Suite(alone.idle, lambda _: ["alone_idle"]),
    "efficiency": Suite(alone.efficiency, lambda _: ["alone_efficiency"]),
    "backlog": Suite(alone.backlog, lambda _: ["alone_backlog"]),
}
