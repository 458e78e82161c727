"""Has the service and its peers take turns, so that noise falls on all alike."""

import contextlib
from collections.abc import Callable, Mapping
from typing import TypeVar

from .program import Figures
from .report import Spread
from .tools import progress

ROUND_SECONDS = 0.5

Result = TypeVar("Result")
# Runs so many tasks.
Round = Callable[[int], Figures]
Contenders = Mapping[str, contextlib.AbstractContextManager[Round]]


def in_turn(runs: Mapping[str, Callable[[], Result]], rounds: int) -> dict[str, list[Result]]:
    """A different one goes first in each round."""
    results: dict[str, list[Result]] = {name: [] for name in runs}
    order = list(runs)
    for _ in range(rounds):
        for name in order:
            results[name].append(runs[name]())
        order.append(order.pop(0))
    return results


def warmed_up(run: Round, seconds: float = ROUND_SECONDS) -> Callable[[], Figures]:
    """Gives a round that lasts about so long, and adds `rate` to its figures."""
    count = 20
    # Twice, so that one stall does not leave a contender with rounds too short for its best rate.
    for _ in range(2):
        while (taken := run(count)["seconds"]) < seconds / 2:
            count *= 2
        count = max(int(count * seconds / taken), 20)

    def fitted() -> Figures:
        figures = run(count)
        return {**figures, "rate": count / figures["seconds"]}
    return fitted


def take_turns(contenders: Contenders, rounds: int, seconds: float = ROUND_SECONDS
               ) -> dict[str, list[Figures]]:
    progress(", ".join(contenders))
    with contextlib.ExitStack() as stack:
        runs = {name: stack.enter_context(contender) for name, contender in contenders.items()}
        results = in_turn({name: warmed_up(run, seconds) for name, run in runs.items()}, rounds)
    return results


def rates_of(contenders: Contenders, rounds: int, seconds: float = ROUND_SECONDS
             ) -> dict[str, Spread]:
    return {name: Spread.of(figures["rate"] for figures in results)
            for name, results in take_turns(contenders, rounds, seconds).items()}
