"""A real `threadmill serve` on loopback, and what it costs the machine."""

import contextlib
import json
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from .program import PATIENCE_SECONDS, Program, start
from .tools import RELEASE, SERVICE_BIN, BenchmarkError

BINARY = RELEASE / "threadmill"


def wait_for(what: str, condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise BenchmarkError(f"gave up waiting for {what}")
        time.sleep(0.01)


@contextlib.contextmanager
def running(command: Sequence[object], has_children: bool = False, **options: Any
            ) -> Iterator["subprocess.Popen[bytes]"]:
    """One that `has_children` is asked to stop, since killing it would leave them behind."""
    with subprocess.Popen([str(word) for word in command], **options) as process:
        try:
            yield process
        finally:
            if has_children:
                process.terminate()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(PATIENCE_SECONDS)
            process.kill()


class Server:
    def __init__(self, process: "subprocess.Popen[bytes]", folder: Path) -> None:
        self.process = process
        self.folder = folder
        wait_for("the server", lambda: self.logged("listening") or process.poll() is not None)
        if process.poll() is not None:
            raise BenchmarkError((folder / "log").read_text())
        listening = self.logged("listening")[0]
        self.address: str = listening["address"]
        self.metrics_address: str = listening["metrics_address"]

    def logged(self, message: str) -> list[dict[str, Any]]:
        lines = (self.folder / "log").read_text().split("\n")[:-1]
        entries = [json.loads(line) for line in lines if line.startswith("{")]
        return [entry for entry in entries if entry["message"] == message]

    def load(self, mode: str, handler: str, in_flight: int
             ) -> contextlib.AbstractContextManager[Program]:
        """The native client. service/load.cc describes the modes."""
        return load(self.address, mode, handler, in_flight)

    def pause(self) -> None:
        subprocess.run([BINARY, "pool", "update", "--address", self.address, "--pause"],
                       check=True, stdout=subprocess.DEVNULL)

    def metrics(self) -> dict[str, float]:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{self.metrics_address}/metrics") as page:
            lines = page.read().decode().splitlines()
        samples = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {series: float(value) for series, value in samples}

    def status(self, field: str) -> int:
        """A number from /proc/PID/status, such as Threads or, in KiB, VmRSS."""
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return int(dict(line.split(":", 1) for line in lines)[field].split()[0])

    def resident_mib(self, field: str = "VmRSS") -> float:
        return self.status(field) / 1024

    def descriptors(self) -> int:
        return int(self.metrics()["process_open_fds"])

    def children(self) -> int:
        found = subprocess.run(["pgrep", "-P", str(self.process.pid)], capture_output=True)
        return len(found.stdout.split())


def load(address: str, mode: str, handler: str, in_flight: int
         ) -> contextlib.AbstractContextManager[Program]:
    return start([str(SERVICE_BIN / "bench_load"), address, mode, handler, str(in_flight)])


def write_config(folder: Path, config: Mapping[str, object]) -> None:
    addresses = {"listen": "127.0.0.1:0", "metrics_listen": "127.0.0.1:0"}
    (folder / "draft").write_text(json.dumps({**addresses, **config}))
    (folder / "draft").replace(folder / "config.yaml")


@contextlib.contextmanager
def serve(config: Mapping[str, object], prefix: Sequence[str] = ()) -> Iterator[Server]:
    """`prefix` is a command that replaces itself with the server, such as prlimit."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_config(folder, config)
        command = [*prefix, BINARY, "serve", "--config", folder / "config.yaml"]
        with (folder / "log").open("wb") as log, running(command, stderr=log) as process:
            yield Server(process, folder)
