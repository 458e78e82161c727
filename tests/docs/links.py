"""links.py SITE: finds broken links and anchors, in the Markdown files and in the built site.

It fetches nothing, so links to other sites are not checked.
"""

import functools
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

ROOT = Path(__file__).resolve().parents[2]


def without_code_blocks(page: Path) -> str:
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)


def links(page: Path) -> list[str]:
    if page.suffix == ".html":
        return re.findall(r'<\w[^>]* (?:href|src)="([^"]*)"', page.read_text("utf-8"))
    return re.findall(r"\]\(([^)]*)\)", re.sub(r"``.*?``|`[^`]*`", "", without_code_blocks(page)))


@functools.cache
def anchors(page: Path) -> set[str]:
    if page.suffix == ".html":
        return set(re.findall(r' id="([^"]*)"', page.read_text("utf-8")))
    headings = re.findall(r"^#+ (.*)", without_code_blocks(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def faults(page: Path) -> Iterator[str]:
    for link in links(page):
        url = urlsplit(link)
        if url.scheme:
            continue
        target = page.parent / unquote(url.path) if url.path else page
        if not target.exists():
            yield f"{page}: the link {link} leads to no file"
        elif url.fragment and url.fragment not in anchors(target):
            yield f"{page}: the link {link} leads to no heading"


def main(site: Path) -> None:
    names = subprocess.check_output(
        ["git", "ls-files", "--cached", "--others", "--exclude-standard", "*.md"],
        cwd=ROOT, text=True)
    sources = [ROOT / name for name in names.splitlines()]
    # The page for a missing address links from the root of a web server.
    built = [page for page in site.glob("*.html") if page.name != "404.html"]
    if not built:
        sys.exit(f"{site} has no pages; run ./dev docs")
    if found := [fault for page in sources + built for fault in faults(page)]:
        sys.exit("\n".join(found))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
