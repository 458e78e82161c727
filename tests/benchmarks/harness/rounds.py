"""Warms the contenders up, then has them take turns, so that noise falls on all alike."""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .contenders import Contender
from .program import Figures, Program, start
from .tools import progress

ROUND_SECONDS = 0.15
WARM_UP_SECONDS = 0.25
JAVA_WARM_UP_SECONDS = 1.0
# Enough for a 99th percentile.
MIN_COUNT = 2_000
# ARRAY_CAPACITY in jdk/Pools.java must be no smaller.
MAX_COUNT = 10_000_000
# Lets the last contender's threads stop spinning.
SETTLE_SECONDS = 0.01


class Shape(NamedTuple):
    producers: int
    threads: int

    def __str__(self) -> str:
        return f"{self.producers}×{self.threads}"


@dataclass(frozen=True)
class Plan:
    """What the command line asked for."""

    contenders: Sequence[Contender]
    shapes: Sequence[Shape]
    rounds: int


def warm_up(program: Program, seconds: float) -> int:
    """Returns the count that makes a round last about ROUND_SECONDS."""
    count = MIN_COUNT
    while True:
        taken = program.round(count)["seconds"]
        seconds -= taken
        fitting = max(MIN_COUNT, min(MAX_COUNT, int(count * ROUND_SECONDS / taken)))
        if seconds <= 0 and fitting <= 2 * count:
            return fitting
        count = min(fitting, 10 * count)


def interleave(
    plan: Plan, benchmark: str, shape: Shape, prefix: Sequence[str] = ()
) -> dict[Contender, list[Figures]]:
    """Returns each contender's rounds. `prefix` is a command to run the programs under."""
    progress(" ".join([benchmark, str(shape), *prefix]))
    results: dict[Contender, list[Figures]] = {contender: [] for contender in plan.contenders}
    with contextlib.ExitStack() as stack:
        turns = []
        for contender in plan.contenders:
            program = stack.enter_context(start([*prefix, *contender.command(benchmark, *shape)]))
            count = warm_up(program, JAVA_WARM_UP_SECONDS if contender.is_java else WARM_UP_SECONDS)
            turns.append((contender, program, count))
        for _ in range(plan.rounds):
            for contender, program, count in turns:
                time.sleep(SETTLE_SECONDS)
                results[contender].append(program.round(count))
            turns.append(turns.pop(0))
    return results
