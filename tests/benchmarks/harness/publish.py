"""Writes a section's report to the build directory or into the docs."""

from collections.abc import Mapping

from .tools import BUILD, ROOT, BenchmarkError, progress

PAGE = ROOT / "docs/performance.md"


def to_build(section: str, report: str, charts: Mapping[str, str]) -> None:
    BUILD.mkdir(exist_ok=True)
    for name, content in {f"{section}.md": report, **charts}.items():
        (BUILD / name).write_text(content, encoding="utf-8")
        progress(f"wrote {BUILD / name}")


def to_docs(section: str, setting: str, figures: str, charts: Mapping[str, str]) -> None:
    """Between the section's markers, without the setting's lines that the page opens with."""
    begin, end = (f"<!-- {edge} generated figures: {section} -->\n" for edge in ("BEGIN", "END"))
    page = PAGE.read_text(encoding="utf-8")
    head, _, rest = page.partition(begin)
    _, found, tail = rest.partition(end)
    if not found:
        raise BenchmarkError(f"{PAGE} needs the lines {begin.strip()} and {end.strip()}")
    opening = page.partition("\n## ")[0].splitlines()
    own_setting = "\n".join(line for line in setting.splitlines() if line not in opening)
    report = f"{own_setting}\n\n{figures}".lstrip()
    PAGE.write_text(f"{head}{begin}\n{report}\n{end}{tail}", encoding="utf-8")
    for name, content in charts.items():
        (PAGE.parent / name).write_text(content, encoding="utf-8")
