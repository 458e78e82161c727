"""Writes a report to the build directory or into the docs."""

from collections.abc import Mapping

from .tools import BUILD, ROOT, BenchmarkError, progress

PAGE = ROOT / "docs" / "performance.md"
BEGIN = "<!-- BEGIN generated figures -->\n"
END = "<!-- END generated figures -->\n"


def to_build(report: str, charts: Mapping[str, str]) -> None:
    for name, content in {"report.md": report, **charts}.items():
        (BUILD / name).write_text(content, encoding="utf-8")
        progress(f"wrote {BUILD / name}")


def to_docs(report: str, charts: Mapping[str, str]) -> None:
    head, _, rest = PAGE.read_text(encoding="utf-8").partition(BEGIN)
    _, found, tail = rest.partition(END)
    if not found:
        raise BenchmarkError(f"{PAGE} needs the lines {BEGIN.strip()} and {END.strip()}")
    PAGE.write_text(f"{head}{BEGIN}\n{report}\n{END}{tail}", encoding="utf-8")
    for name, content in charts.items():
        (PAGE.parent / name).write_text(content, encoding="utf-8")
