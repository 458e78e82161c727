"""Tiny tasks a second, on every CPU and on one."""

import os
from collections.abc import Callable
from statistics import geometric_mean

from .. import chart
from ..contenders import OURS, Contender, Family
from ..program import Figures
from ..report import Findings, Spread, Target, number, table
from ..rounds import Plan, Shape, interleave
from ..tools import require

SHAPES = (Shape(1, 1), Shape(1, 2), Shape(2, 2), Shape(4, 4), Shape(2, 32))
GOALS = {Family.JDK_POOL: 6, Family.CPP: 14, Family.FORK_JOIN: 4}
CHART = "performance.svg"
UNIT = "Millions of tasks a second"

Rounds = dict[Shape, dict[Contender, list[Figures]]]
Grid = dict[Shape, dict[Contender, Spread]]


def summarise(rounds: Rounds, figure: Callable[[Figures], float]) -> Grid:
    return {
        shape: {contender: Spread.of(map(figure, each)) for contender, each in column.items()}
        for shape, column in rounds.items()
    }


def millions_a_second(figures: Figures) -> float:
    return figures["tasks"] / figures["seconds"] / 1e6


def grid_table(plan: Plan, grid: Grid) -> str:
    rows = [[who.name, *(column[who] for column in grid.values())] for who in plan.contenders]
    return table(["Pool", *grid], rows)


def leads(plan: Plan, rates: Grid) -> dict[Family, list[float]]:
    """For each family that ran: our median over its best median, shape by shape."""
    return {
        family: [
            column[OURS].median / max(column[who].median for who in members)
            for column in rates.values()
        ]
        for family in GOALS
        if (members := [who for who in plan.contenders if who.family is family])
    }


def rate_blocks(plan: Plan, rates: Grid) -> list[str]:
    blocks = [f"{UNIT}, by producers × threads:", grid_table(plan, rates)]
    rows = [
        [family.value, *(f"{number(lead)}×" for lead in [*each, geometric_mean(each)])]
        for family, each in leads(plan, rates).items()
    ]
    if rows:
        blocks.append(table(["Threadmill against", *rates, "Geometric mean"], rows))
    return blocks


def on_every_cpu(plan: Plan) -> Findings:
    rounds = {shape: interleave(plan, "throughput", shape) for shape in plan.shapes}
    rates = summarise(rounds, millions_a_second)
    means = {family: geometric_mean(each) for family, each in leads(plan, rates).items()}
    targets = [
        Target(f"Throughput against {family.value}", f"{GOALS[family]}×", f"{number(mean)}×",
               mean >= GOALS[family])
        for family, mean in means.items()
        # The goals are for the mean over every shape.
        if set(rates) == set(SHAPES)
    ]
    svg = chart.draw(
        f"{UNIT}, by producers × threads",
        f"Bars are medians of {plan.rounds} rounds; lines run from the slowest to the fastest.",
        {str(shape): {who.name: rate for who, rate in rates[shape].items()} for shape in rates},
        OURS.name,
    )
    blocks = [f"![{UNIT}]({CHART})", *rate_blocks(plan, rates)]
    return Findings("Throughput", blocks, targets, {CHART: svg})


def pin_to_one_cpu() -> list[str]:
    return [require("taskset"), "--cpu-list", str(max(os.sched_getaffinity(0)))]


def on_one_cpu(plan: Plan) -> Findings:
    pin = pin_to_one_cpu()
    rounds = {shape: interleave(plan, "throughput", shape, pin) for shape in plan.shapes}
    costs = summarise(rounds, lambda figures: figures["cpu_seconds"] / figures["tasks"] * 1e9)
    return Findings("Throughput on one CPU", [
        *rate_blocks(plan, summarise(rounds, millions_a_second)),
        "Nanoseconds of CPU time a task:",
        grid_table(plan, costs),
    ], is_for_tuning=True)
