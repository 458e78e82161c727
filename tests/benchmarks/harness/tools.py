"""Where things are, and how outside tools are run."""

import shutil
import subprocess
import sys
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1]
ROOT = SOURCE.parents[1]
BUILD = ROOT / "build" / "benchmarks"
BIN = BUILD / "bin"
RELEASE = ROOT / "build" / "release"
SERVICE_BIN = RELEASE / "tests" / "benchmarks" / "service"
SDK_PATH = ROOT / "sdk" / "python" / "src"
PEERS = ROOT / "build" / "benchmark-peers"


class BenchmarkError(Exception):
    """The run cannot give figures that can be trusted."""


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def require(tool: str) -> str:
    path = shutil.which(tool)
    if path is None:
        raise BenchmarkError(f"{tool} is not on PATH; install it (see tests/benchmarks/README.md)")
    return path


def run(tool: str, *args: object) -> None:
    """Runs a tool, keeping standard output free for the report."""
    command = [require(tool), *map(str, args)]
    if subprocess.run(command, stdout=sys.stderr).returncode != 0:
        raise BenchmarkError(f"failed: {' '.join(command)}")


def output(tool: str, *args: str) -> str:
    result = subprocess.run([require(tool), *args], capture_output=True, text=True)
    if result.returncode != 0:
        raise BenchmarkError(f"{tool} failed: {result.stderr.strip()}")
    return result.stdout.strip()
