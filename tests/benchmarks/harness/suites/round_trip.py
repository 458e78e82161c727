"""The time from submitting a task to having its result."""

from ..contenders import OURS
from ..report import Findings, Spread, Target, number, table
from ..rounds import Plan, Shape, interleave

SHAPES = (Shape(1, 1), Shape(1, 2))
STATISTICS = ("median", "p99")


def run(plan: Plan) -> Findings:
    columns = {}
    targets = []
    for shape in SHAPES:
        rounds = interleave(plan, "round-trip", shape)
        for statistic in STATISTICS:
            columns[f"{shape} {statistic}"] = {
                who: Spread.of(figures[statistic] * 1e6 for figures in each)
                for who, each in rounds.items()
            }
        medians = {who: spread.median for who, spread in columns[f"{shape} median"].items()}
        ours = medians.pop(OURS)
        if medians:
            best = min(medians, key=medians.__getitem__)
            targets.append(Target(
                f"Median round trip, {shape}",
                f"at most the best peer's: {number(medians[best])} µs ({best.name})",
                f"{number(ours)} µs",
                ours <= medians[best],
            ))
    rows = [[who.name, *(column[who] for column in columns.values())] for who in plan.contenders]
    blocks = ["Microseconds, by callers × threads:", table(["Pool", *columns], rows)]
    return Findings("Round trips", blocks, targets)
