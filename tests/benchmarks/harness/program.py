"""A running benchmark program. driver/protocol.h describes the conversation."""

import contextlib
import ctypes
import json
import select
import subprocess
import time
from collections.abc import Iterator, Sequence

from .tools import BenchmarkError

Figures = dict[str, float]

PATIENCE_SECONDS = 120


class Program:
    def __init__(self, process: "subprocess.Popen[str]", name: str) -> None:
        self._process = process
        self._name = name
        self._read_answer()
        self._cpu_clock = ctypes.c_int()
        if ctypes.CDLL(None).clock_getcpuclockid(process.pid, ctypes.byref(self._cpu_clock)) != 0:
            raise BenchmarkError(f"cannot read the CPU clock of {name}")

    def round(self, count: int) -> Figures:
        """Runs one round. Adds `cpu_seconds`, the CPU time of the whole process meanwhile."""
        before = time.clock_gettime(self._cpu_clock.value)
        print(count, file=self._process.stdin, flush=True)
        figures = self._read_answer()
        return {**figures, "cpu_seconds": time.clock_gettime(self._cpu_clock.value) - before}

    def _read_answer(self) -> Figures:
        answers = self._process.stdout
        assert answers is not None
        if not select.select([answers], [], [], PATIENCE_SECONDS)[0]:
            raise BenchmarkError(f"no answer in {PATIENCE_SECONDS} s from {self._name}")
        line = answers.readline()
        if not line.startswith("{"):
            raise BenchmarkError(f"{self._name} failed. {line}".strip())
        return {name: float(value) for name, value in json.loads(line).items()}


@contextlib.contextmanager
def start(command: Sequence[str]) -> Iterator[Program]:
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
        try:
            yield Program(process, " ".join(command))
        finally:
            process.kill()
