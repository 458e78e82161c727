"""Writes a section's report to the build directory or into the docs."""

from collections.abc import Mapping

from .tools import BUILD, ROOT, BenchmarkError, progress


def to_build(section: str, report: str, charts: Mapping[str, str]) -> None:
    BUILD.mkdir(exist_ok=True)
    for name, content in {f"{section}.md": report, **charts}.items():
        (BUILD / name).write_text(content, encoding="utf-8")
        progress(f"wrote {BUILD / name}")


def to_docs(section: str, report: str, charts: Mapping[str, str]) -> None:
    """Into whichever page has the section's markers."""
    begin, end = (f"<!-- {edge} generated figures: {section} -->\n" for edge in ("BEGIN", "END"))
    for page in (ROOT / "docs").glob("*.md"):
        head, _, rest = page.read_text(encoding="utf-8").partition(begin)
        _, found, tail = rest.partition(end)
        if found:
            page.write_text(f"{head}{begin}\n{report}\n{end}{tail}", encoding="utf-8")
            for name, content in charts.items():
                (page.parent / name).write_text(content, encoding="utf-8")
            return
    raise BenchmarkError(f"a page in docs/ needs the lines {begin.strip()} and {end.strip()}")
