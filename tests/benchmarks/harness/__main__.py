"""Builds and runs the benchmarks, and prints a report. A missed target is not an error."""

import argparse
import sys

from . import build, machine, publish, report
from .contenders import EVERYONE, OURS
from .rounds import Plan
from .suites import LONG_SECTIONS, SECTIONS, SUITES, Suite
from .suites.throughput import SHAPES
from .tools import BenchmarkError

SHAPES_BY_NAME = {f"{shape.producers}x{shape.threads}": shape for shape in SHAPES}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION",
                        help=f"any of {', '.join(SECTIONS)}; by default all but the last two")
    parser.add_argument("--suite", action="append", choices=SUITES,
                        help="run only this suite; may be repeated")
    parser.add_argument("--shape", action="append", choices=SHAPES_BY_NAME,
                        help="measure the library's throughput only at this shape; may be repeated")
    parser.add_argument("--ours-only", action="store_true", help="leave out the library's peers")
    parser.add_argument("--rounds", type=int, default=5, help="default: %(default)s")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--update-docs", action="store_true",
                      help="rewrite those sections' figures and charts in docs/")
    mode.add_argument("--build-only", action="store_true", help="stop before measuring")
    mode.add_argument("--configure-only", action="store_true",
                      help="stop at build/benchmarks/compile_commands.json")
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    if unknown := set(args.sections) - set(SECTIONS):
        parser.error(f"there is no section {min(unknown)}; choose from {', '.join(SECTIONS)}")
    if args.suite and args.sections:
        parser.error("give sections or --suite, not both")
    if args.update_docs and (args.suite or args.shape or args.ours_only):
        parser.error("--update-docs needs whole sections; drop --suite, --shape and --ours-only")
    return args


def measure(section: str, suites: list[Suite], plan: Plan, update_docs: bool) -> None:
    setting = machine.describe()
    if section in machine.PEER_VERSIONS:
        setting += f"\n- Peers: {machine.PEER_VERSIONS[section]()}."
    if section != "soak":
        setting += f"\n- Rounds: {plan.rounds}. Figures are median (lowest–highest)."
    findings = [suite.run(plan) for suite in suites]
    text = report.render(setting, findings)
    charts = {name: svg for found in findings for name, svg in found.charts.items()}
    print(text, flush=True)
    publish.to_build(section, text, charts)
    if update_docs:
        shown = [found for found in findings if not found.is_for_tuning]
        publish.to_docs(section, setting, report.figures(shown), charts)


def main() -> None:
    args = parse_arguments()
    if args.configure_only:
        build.configure()
        return
    plan = Plan(
        contenders=[OURS] if args.ours_only else EVERYONE,
        shapes=[SHAPES_BY_NAME[name] for name in args.shape or SHAPES_BY_NAME],
        rounds=args.rounds,
    )
    sections = args.sections or set(SECTIONS) - LONG_SECTIONS
    suites = [suite for name, suite in SUITES.items()
              if (name in args.suite if args.suite else suite.section in sections)]
    build.build({target for suite in suites for target in suite.targets(plan)},
                {target for suite in suites for target in suite.main_targets})
    if args.build_only:
        return
    for section in SECTIONS:
        if chosen := [suite for suite in suites if suite.section == section]:
            measure(section, chosen, plan, args.update_docs)


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(f"benchmarks: {error}")
