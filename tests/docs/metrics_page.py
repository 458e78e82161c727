"""The reference of the metrics, from the page of a server that has every kind of series."""

import contextlib
import json
import re
import secrets
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

PATIENCE_SECONDS = 60
ENVIRONMENT = {"PATH": "/usr/bin:/bin"}
# Series that appear only after a remote worker, a call over HTTP and a named client's task.
LATE_SERIES = ("threadmill_remote_worker_slots{", "threadmill_http_requests_total{",
               "threadmill_client_tasks_total{")
# The labels whose values the server defines, and the manual so lists.
FIXED_LABELS = ("state", "result")


def config(folder: Path, collector_port: int) -> dict[str, Any]:
    """The database is a socket that does not exist, and no span is sampled."""
    return {
        "listen": "127.0.0.1:0", "http_listen": "127.0.0.1:0", "metrics_listen": "127.0.0.1:0",
        "auth": {"worker_token_file": str(folder / "worker"),
                 "clients": {"acme": {"token_file": str(folder / "client")}}},
        "data_dir": str(folder / "data"),
        "postgres": {"url": f"host={folder}"},
        "tracing": {"endpoint": f"http://127.0.0.1:{collector_port}", "sample_ratio": 0},
        "pools": {"default": {"prestart": False, "rate": "1/s", "max_running": 1}, "far": {}},
        "handlers": {"default": {"worker": ["cat"], "on_end": "echo"}, "echo": {"builtin": "echo"}},
        "apps": {"app": {"remote": True, "pool": "far"}},
        "schedules": {"leap": {"cron": "0 0 29 2 *"}},
    }


@contextlib.contextmanager
def running(*command: str | Path) -> Iterator[Iterator[str]]:
    """Gives the lines of the program's log."""
    with subprocess.Popen(command, env=ENVIRONMENT, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        try:
            yield process.stderr
        finally:
            process.kill()


def fetch(address: str, path: str) -> str:
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with without_proxy.open(f"http://{address}{path}", timeout=PATIENCE_SECONDS) as response:
        return str(response.read().decode())


def await_listening(log: Iterator[str]) -> Any:
    lines = []
    for line in log:
        if '"listening"' in line:
            return json.loads(line)
        lines.append(line)
    sys.exit(f"the server did not start:\n{''.join(lines)}")


def scrape(program: Path) -> str:
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        collector = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        for holder in ("worker", "client"):
            (folder / holder).write_text(secrets.token_hex())
        file = folder / "threadmill.yaml"
        file.write_text(json.dumps(config(folder, collector.getsockname()[1])))
        server = await_listening(stack.enter_context(running(program, "serve", "--config", file)))
        stack.enter_context(running(program, "work", "--connect", server["address"], "--app", "app",
                                    "--token-file", folder / "worker", "--handler", "far",
                                    "--", "cat"))
        subprocess.run([program, "submit", "echo", "--address", server["address"], "--token-file",
                        folder / "client"],
                       input=b"", env=ENVIRONMENT, timeout=PATIENCE_SECONDS, check=True)
        fetch(server["http_address"], "/")
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            page = fetch(server["metrics_address"], "/metrics")
            if all(series in page for series in LATE_SERIES):
                return page
            time.sleep(0.05)
    sys.exit(f"the metrics page lacks one of {LATE_SERIES}")


def describe(page: str) -> list[tuple[str, ...]]:
    """Each metric's name, type, and meaning with its labels."""
    rows: list[tuple[str, ...]] = []
    for name, meaning, kind, samples in sorted(re.findall(
            r"^# HELP (\w+) (.*)\n# TYPE \w+ (\w+)\n((?:[^#].*\n)*)", page, re.MULTILINE)):
        labels: dict[str, list[str]] = {}
        for label, value in re.findall(r'(\w+)="([^"]*)"', samples):
            labels.setdefault(label, []).append(value)
        labels.pop("le", None)
        if name.startswith("threadmill_pool_"):
            del labels["pool"]
        names = [f"`{label}`" + (f" ({', '.join(sorted(set(values)))})" * (label in FIXED_LABELS))
                 for label, values in labels.items()
                 if label != "pool" or "handler" not in labels]
        rows.append((f"`{name}`", kind, meaning + (f" By {', '.join(names)}." if names else "")))
    return rows
