"""The reference of the command line, from each command's --help."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

# The page describes these once, above the generated part.
COMMON_FLAGS = {"-h,--help", "--address"}
COMMON_MEANING = "Print JSON, one object a line"
COMMON_SECTION = "Access"
# The column in which --help begins each meaning.
COLUMN = 32


def helps(program: Path, *words: str) -> Iterator[tuple[str, str]]:
    """Each command that has no subcommands, with its help."""
    text = subprocess.check_output([program, *words, "--help"], text=True)
    subcommands = text.partition("\nSubcommands:\n")[2].partition("\n\n")[0]
    if not subcommands:
        yield " ".join(words), text
    for line in subcommands.splitlines():
        yield from helps(program, *words, line.split()[0])


def flags(text: str) -> Iterator[tuple[str, str]]:
    """Each flag of a help that is not common to all clients, with its meaning."""
    for section in re.split(r"\n\n+", text):
        if section.startswith(COMMON_SECTION):
            continue
        for line, next_line in re.findall(rf"^(  -.*)(?:\n {{{COLUMN}}}(.*))?", section, re.M):
            usage, meaning = (line, next_line) if next_line else (line[:COLUMN], line[COLUMN:])
            usage = re.sub(r" (Excludes:|Needs:|\.\.\.).*", "", usage).strip()
            if usage.split()[0] not in COMMON_FLAGS and meaning != COMMON_MEANING:
                yield usage, meaning


def notes(text: str) -> list[str]:
    """The paragraphs of a help that are prose, and no list under a heading."""
    paragraphs = re.split(r"\n\n+", text.strip())[1:]
    return [" ".join(lines.split()) for lines in paragraphs if ":\n  " not in lines]


def describe(program: Path) -> str:
    """A flag that an earlier command has too is only named."""
    blocks = []
    owners: dict[tuple[str, str], str] = {}
    for command, text in helps(program):
        summary, usage = text.splitlines()[:2]
        own = []
        repeated: dict[str, list[str]] = {}
        for flag, meaning in flags(text):
            owner = owners.setdefault((flag, meaning), command)
            if owner == command:
                own.append(f"{flag:<26} {meaning}")
            else:
                repeated.setdefault(owner, []).append(f"`{flag.split()[0]}`")
        heading = usage.removeprefix("Usage: threadmill ").replace(" [OPTIONS]", "")
        also = [f"As for `{owner}`: {', '.join(names)}." for owner, names in repeated.items()]
        blocks += [f"### `{heading}`", " ".join([f"{summary}.", *notes(text), *also])]
        if own:
            blocks.append("\n".join(["```text", *own, "```"]))
    return "\n\n".join(blocks)
