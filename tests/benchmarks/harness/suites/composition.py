"""Chains and joins of futures, and parallel loops, beside their peers."""

import dataclasses
import os
from collections.abc import Mapping, Sequence

from ..contenders import Contender, Family
from ..report import Findings, Spread, Target, number, table
from ..rounds import Plan, Shape, interleave

FUTURES = (
    Contender("Threadmill", Family.OURS, "futures_threadmill"),
    Contender("folly", Family.CPP, "futures_folly"),
    Contender("CompletableFuture, ForkJoinPool", Family.FORK_JOIN, "futures_jdk", "fork-join"),
    Contender("CompletableFuture, JDK pool", Family.JDK_POOL, "futures_jdk", "linked"),
)
LOOPS = (
    Contender("Threadmill", Family.OURS, "loops_threadmill"),
    Contender("oneTBB", Family.CPP, "loops_tbb"),
)


def compare(plan: Plan, contenders: Sequence[Contender], cases: Mapping[str, str],
            floor: float) -> tuple[str, list[Target]]:
    """`cases` maps a title to the programs' name for it. The first contender is ours."""
    plan = dataclasses.replace(plan, contenders=contenders)
    shape = Shape(1, len(os.sched_getaffinity(0)))
    columns = {}
    targets = []
    for title, case in cases.items():
        columns[title] = [Spread.of(each["seconds"] / each["tasks"] * 1e9 for each in rounds)
                          for rounds in interleave(plan, case, shape).values()]
        ours, *peers = (spread.median for spread in columns[title])
        lead = min(peers) / ours
        targets.append(Target(f"{title}, against the fastest peer", f"{floor:g}×",
                              f"{number(lead)}×", lead >= floor))
    rows = zip((who.name for who in contenders), *columns.values())
    return table(["Library", *columns], rows), targets


def futures(plan: Plan) -> Findings:
    grid, targets = compare(plan, FUTURES, {
        "`Then`, inline": "chain", "`Then`, on a pool": "chain-on-pool",
        "`WhenAll` of promises": "all", "`WhenAll` of tasks": "all-on-pool"}, 2)
    return Findings("Futures", ["Nanoseconds a stage or input:", grid], targets)


def loops(plan: Plan) -> Findings:
    grid, targets = compare(plan, LOOPS, {
        "`ParallelFor`, even": "even", "`ParallelFor`, skewed": "skewed"}, 0.9)
    return Findings("Parallel loops", ["Nanoseconds an index:", grid], targets)
