#!/usr/bin/python3 -B
"""config_keys.py PROGRAM: fails unless the manual has the very keys that the program accepts."""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

PAGES = [Path(__file__).resolve().parents[2] / "docs" / name
         for name in ("configuration.md", "traces.md")]
KINDS = {"command": ["true"], "worker": ["true"], "http": "http://127.0.0.1", "builtin": "echo",
         "steps": ["b"], "app": "b"}
WORKER = {"handlers": {"a": {"worker": ["true"]}}}
# Each map whose keys are fixed, with what else its handler or app needs.
SECTIONS: list[tuple[str, object]] = [
    *((path, {}) for path in ["", "auth", "auth.clients.a", "tls", "limits", "retention",
                              "postgres", "tracing", "pools.a", "pools.a.per_key",
                              "pools.a.per_key.keys.a", "schedules.a", "handlers.a.http"]),
    *(("handlers.a", {"handlers": {"a": {kind: value}}, "apps": {"b": {"remote": True}}})
      for kind, value in KINDS.items()),
    *((f"handlers.a.{name}", WORKER)
      for name in ["retry", "breaker", "on_end", "params.a", "sandbox", "batch", "env.A"]),
    ("apps.a", {"apps": {"a": {"worker": ["true"]}}}),
    ("apps.a", {"apps": {"a": {"remote": True}}}),
]


def accepted_keys(program: str, path: str, rest: object) -> set[str]:
    """The program lists them when it refuses an unknown key."""
    config = section = json.loads(json.dumps(rest))
    for key in filter(None, path.split(".")):
        section = section.setdefault(key, {})
    section["no_such_key"] = 1
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        print(json.dumps(config), file=file, flush=True)
        error = subprocess.run([program, "check", file.name], capture_output=True, text=True).stderr
    if not (found := re.search(r"no_such_key is not a key here; the keys are (.*)", error)):
        sys.exit(f"{program} did not list the keys of '{path}': {error}")
    return set(found[1].split(", "))


def words_in_code(text: str) -> set[str]:
    code = re.findall(r"```.*?```|`.*?`", text, re.DOTALL)
    return set(re.findall(r"\b[a-z][a-z_]*\b", " ".join(code)))


def main() -> None:
    accepted = {key for section in SECTIONS for key in accepted_keys(sys.argv[1], *section)}
    page = "".join(each.read_text("utf-8") for each in PAGES)
    tables = "".join(re.findall(r"^\| Key \|.*\n(?:\|.*\n)+", page, re.MULTILINE))
    listed = words_in_code("\n".join(row.split("|")[1] for row in tables.splitlines()))
    problems = [*(f"lacks the key {key}" for key in sorted(accepted - words_in_code(page))),
                *(f"lists {key}, which is no key" for key in sorted(listed - accepted))]
    if problems:
        sys.exit("\n".join(f"the manual {problem}" for problem in problems))


if __name__ == "__main__":
    main()
