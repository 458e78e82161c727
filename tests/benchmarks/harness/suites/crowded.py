"""Whether spinning costs more than it saves where threads outnumber CPUs."""

import dataclasses

from ..contenders import Family
from ..report import Findings, Spread, Target, number, table
from ..rounds import Plan, Shape, interleave
from .throughput import pin_to_one_cpu

# The benchmark, its shape, and whether it is pinned to one CPU.
CASES = (("round-trip", Shape(1, 1), True), ("round-trip", Shape(32, 32), True),
         ("round-trip", Shape(4, 4), False), ("round-trip", Shape(32, 32), False),
         ("throughput", Shape(32, 32), False))


def narrow(plan: Plan) -> Plan:
    return dataclasses.replace(plan, contenders=[
        who for who in plan.contenders if who.family in (Family.OURS, Family.JDK_POOL)])


def run(plan: Plan) -> Findings:
    plan = narrow(plan)
    rows = []
    leads = []
    for benchmark, shape, pinned in CASES:
        results = interleave(plan, benchmark, shape, pin_to_one_cpu() if pinned else ())
        rates = [Spread.of(each["tasks"] / each["seconds"] / 1e3 for each in rounds)
                 for rounds in results.values()]
        rows.append([f"{benchmark.capitalize()}, {shape}{', one CPU' if pinned else ''}", *rates])
        leads += [rates[0].median / peer.median for peer in rates[1:]]
    targets = [Target("With more threads than CPUs, the worst case against the JDK's pool", "1×",
                      f"{number(min(leads))}×", min(leads) >= 1)] if leads else []
    return Findings("More threads than CPUs", [
        "Thousands of tasks a second, by callers × threads:",
        table(["Case", *(who.name for who in plan.contenders)], rows)], targets)
