"""What a suite finds, and how that is written as Markdown."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Spread:
    median: float
    low: float
    high: float

    @staticmethod
    def of(values: Iterable[float]) -> "Spread":
        ordered = sorted(values)
        return Spread(statistics.median(ordered), ordered[0], ordered[-1])

    def __str__(self) -> str:
        return f"{number(self.median)} ({number(self.low)}–{number(self.high)})"


@dataclass(frozen=True)
class Target:
    what: str
    goal: str
    measured: str
    met: bool


@dataclass(frozen=True)
class Findings:
    title: str
    blocks: Sequence[str]
    targets: Sequence[Target] = ()
    # SVG documents, by file name.
    charts: dict[str, str] = field(default_factory=dict)
    is_for_tuning: bool = False  # If so, the manual leaves it out.


def number(value: float) -> str:
    """At least three significant digits, and never an exponent."""
    if value == 0:
        return "0"
    return f"{value:.{max(0, 2 - math.floor(math.log10(abs(value))))}f}"


def ratio(what: str, ours: Spread, theirs: Spread, floor: float, goal: float | None = None
          ) -> Target:
    """The verdict is on the floor. The goal is only shown."""
    times = ours.median / theirs.median
    wanted = f"{floor:g}×" + (f" (goal {goal:g}×)" if goal else "")
    return Target(what, wanted, f"{number(times)}×", times >= floor)


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def figures(findings: Sequence[Findings]) -> str:
    """The measurements, with no targets."""
    return "\n\n".join(block for found in findings
                       for block in (f"### {found.title}", *found.blocks)) + "\n"


def render(setting: str, findings: Sequence[Findings]) -> str:
    blocks = [setting]
    verdicts = [
        [target.what, target.goal, target.measured, "met" if target.met else "**missed**"]
        for found in findings
        for target in found.targets
    ]
    if verdicts:
        blocks += ["### Targets", table(["What", "Target", "Measured", "Verdict"], verdicts)]
    return "\n\n".join([*blocks, figures(findings)])
