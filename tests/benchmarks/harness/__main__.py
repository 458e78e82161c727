"""Builds and runs the benchmarks, and prints a report. A missed target is not an error."""

import argparse
import sys

from . import build, machine, publish, report
from .contenders import EVERYONE, OURS
from .rounds import Plan
from .suites import SUITES
from .suites.throughput import SHAPES
from .tools import BenchmarkError

SHAPES_BY_NAME = {f"{shape.producers}x{shape.threads}": shape for shape in SHAPES}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tests/benchmarks/run", description=__doc__)
    parser.add_argument("--suite", action="append", choices=SUITES,
                        help="run only this suite; may be repeated")
    parser.add_argument("--shape", action="append", choices=SHAPES_BY_NAME,
                        help="measure throughput only at this shape; may be repeated")
    parser.add_argument("--ours-only", action="store_true", help="leave out the peers")
    parser.add_argument("--rounds", type=int, default=5, help="default: %(default)s")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--update-docs", action="store_true",
                      help="rewrite the figures and the chart of docs/performance.md")
    mode.add_argument("--build-only", action="store_true", help="stop before measuring")
    mode.add_argument("--configure-only", action="store_true",
                      help="stop at build/benchmarks/compile_commands.json")
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    if args.update_docs and (args.suite or args.shape or args.ours_only):
        parser.error("--update-docs needs a full run; drop --suite, --shape and --ours-only")
    return args


def main() -> None:
    args = parse_arguments()
    plan = Plan(
        contenders=[OURS] if args.ours_only else EVERYONE,
        shapes=[SHAPES_BY_NAME[name] for name in args.shape or SHAPES_BY_NAME],
        rounds=args.rounds,
    )
    suites = [SUITES[name] for name in args.suite or SUITES]
    build.configure()
    if args.configure_only:
        return
    build.build(target for suite in suites for target in suite.targets(plan))
    if args.build_only:
        return
    setting = f"{machine.describe()}\n- Rounds: {plan.rounds}. Figures are median (lowest–highest)."
    findings = [suite.run(plan) for suite in suites]
    text = report.render(setting, findings)
    charts = {name: svg for found in findings for name, svg in found.charts.items()}
    print(text, end="")
    publish.to_build(text, charts)
    if args.update_docs:
        publish.to_docs(text, charts)


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(f"benchmarks: {error}")
