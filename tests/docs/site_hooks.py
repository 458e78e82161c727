"""MkDocs hooks. The pages are written to be read in a checkout, and these fit them to a site."""

import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parents[2]


def on_files(files: Any, config: Any) -> None:
    """Adds the changelog, which lies outside docs/."""
    files.append(File("CHANGELOG.md", str(ROOT), config["site_dir"], use_directory_urls=False))


def on_page_markdown(markdown: str, **_: Any) -> str:
    """A link to a file that the site lacks becomes that file's path in the checkout."""
    markdown = markdown.replace("](docs/", "](").replace("](../CHANGELOG.md", "](CHANGELOG.md")

    def as_path(link: re.Match[str]) -> str:
        text, path = link.groups()
        return f"`{path}`" if path.endswith(text.strip("`")) else f"{text} (`{path}`)"

    return re.sub(r"\[([^][]+)\]\(\.\./([^)#]+)[^)]*\)", as_path, markdown)
