"""Turns a PDF into text: a child reads each page, and `merge` joins the pages."""

import subprocess
import tempfile
from pathlib import Path

import threadmill

app = threadmill.App()


def poppler(*command: str | Path, pdf: bytes = b"") -> bytes:
    """Runs one of Poppler's programs. Their exit code 1 means that they cannot open the PDF."""
    done = subprocess.run(command, input=pdf, capture_output=True)
    complaint = done.stderr.decode(errors="replace").strip()
    if done.returncode == 1:
        raise threadmill.InvalidInput(f"the file is not a PDF that can be read: {complaint}")
    if done.returncode != 0:
        raise RuntimeError(f"{command[0]} exited with {done.returncode}: {complaint}")
    return done.stdout


@app.task(timeout=60)
def convert(pdf: bytes, title: str = "Document") -> threadmill.Fork[str]:
    """Gives the text of a PDF, with a heading for each page."""
    with tempfile.TemporaryDirectory() as name:
        whole = Path(name, "whole.pdf")
        whole.write_bytes(pdf)
        poppler("pdfinfo", whole)  # pdfseparate has one exit code for every kind of failure.
        poppler("pdfseparate", whole, Path(name, "page-%06d.pdf"))
        calls = [read_page.call(page.read_bytes()) for page in sorted(Path(name).glob("page-*"))]
    return threadmill.fork(calls, then=merge.call(title=title), on_failure="continue")


@app.task(timeout=30, max_attempts=3)
def read_page(page: bytes) -> str:
    return poppler("pdftotext", "-layout", "-nopgbrk", "-", "-", pdf=page).decode(errors="replace")


@app.task
def merge(results: list[str | threadmill.ChildFailed], title: str) -> str:
    """A page that cannot be read leaves a note, and does not cost the rest of the document."""
    sections = [f"# {title}\n"]
    for number, page in enumerate(results, 1):
        text = page.rstrip() if isinstance(page, str) else f"(It cannot be read: {page.reason})"
        sections.append(f"## Page {number}\n\n{text}\n")
    return "\n".join(sections)
