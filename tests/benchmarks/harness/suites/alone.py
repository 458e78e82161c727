"""The measurements that involve no peer."""

from ..program import Figures, start
from ..report import Findings, Spread, Target, number, table
from ..rounds import Plan
from ..tools import BIN, progress

# For the programs whose rounds take seconds.
MAX_SLOW_ROUNDS = 3
# What "none", "unchanged" and "given back" are taken to mean.
MAX_IDLE_MICROSECONDS = 100
MAX_BACKLOG_COST = 1.1
MAX_KEPT_PERCENT = 1
MIN_SHARE_PERCENT = 95


def measure(name: str, count: int, rounds: int) -> list[Figures]:
    """Each round gets a new process, so that none inherits another's heap."""
    progress(name)
    results = []
    for _ in range(rounds):
        with start([str(BIN / f"alone_{name}")]) as program:
            results.append(program.round(count))
    return results


def spread(rounds: list[Figures], name: str, scale: float) -> Spread:
    return Spread.of(figures[name] * scale for figures in rounds)


def allocations(plan: Plan) -> Findings:
    rounds = measure("allocations", 1_000_000, min(plan.rounds, MAX_SLOW_ROUNDS))
    steady, growing = spread(rounds, "steady", 1), spread(rounds, "growing", 1)
    return Findings(
        "Allocations",
        [table(["Backlog", "Allocations per `Execute`"],
               [["Up to 1,000, again and again", steady], ["Growing to a million", growing]])],
        [Target("Allocations per `Execute`, 48 bytes of captures, backlog up to 1,000", "0",
                number(steady.high), steady.high == 0)],
    )


def idle(plan: Plan) -> Findings:
    rounds = measure("idle", 100_000, min(plan.rounds, MAX_SLOW_ROUNDS))
    used = spread(rounds, "cpu_share", 1e6)
    return Findings(
        "Idle",
        [f"An idle pool uses {used} µs of CPU time a second."],
        [Target("CPU time when idle", f"under {MAX_IDLE_MICROSECONDS} µs a second",
                f"{number(used.median)} µs", used.median < MAX_IDLE_MICROSECONDS)],
    )


def efficiency(plan: Plan) -> Findings:
    rounds = measure("efficiency", 10_000, plan.rounds)
    share = spread(rounds, "share", 100)
    return Findings(
        "Tasks of 10 µs",
        [f"The pool reaches {share} percent of the throughput of bare threads, on which a task "
         f"took {spread(rounds, 'task_seconds', 1e6)} µs."],
        [Target("Share of ideal throughput, 10 µs tasks", f"{MIN_SHARE_PERCENT}%",
                f"{number(share.median)}%", share.median >= MIN_SHARE_PERCENT)],
    )


def backlog(plan: Plan) -> Findings:
    rounds = measure("backlog", 10_000_000, min(plan.rounds, MAX_SLOW_ROUNDS))
    rows: list[list[object]] = []
    targets = []
    for which, prefix in (("first", ""), ("fastest", "fastest_")):
        small, large = f"{prefix}small", f"{prefix}large"
        cost = Spread.of(each[large] / each[small] for each in rounds).median
        rows += [
            [f"Nanoseconds a task, 10,000 queued, {which} attempt", spread(rounds, small, 1e9)],
            [f"Nanoseconds a task, ten million queued, {which} attempt",
             spread(rounds, large, 1e9)],
        ]
        targets.append(
            Target(f"Cost of a task with ten million queued, against 10,000: {which} attempt",
                   f"at most {MAX_BACKLOG_COST}×", f"{number(cost)}×", cost <= MAX_BACKLOG_COST))
    kept = Spread.of(
        100 * max(each["after"] - each["before"], 0) / (each["peak"] - each["before"])
        for each in rounds
    ).median
    rows += [
        ["Resident MiB before", spread(rounds, "before", 2**-20)],
        ["Resident MiB at the peak", spread(rounds, "peak", 2**-20)],
        ["Resident MiB afterwards", spread(rounds, "after", 2**-20)],
    ]
    targets.append(Target("Share of that backlog's memory kept afterwards",
                          f"at most {MAX_KEPT_PERCENT}%", f"{number(kept)}%",
                          kept <= MAX_KEPT_PERCENT))
    return Findings("Ten million queued", [table(["What", "Measured"], rows)], targets)
