"""Minutes of mixed handlers with crashes, cancels and reloads. Nothing may grow or go missing."""

import collections
import concurrent.futures
import http.server
import random
import statistics
import sys
import threading
import time
from typing import Any

from .. import stubs
from ..program import PATIENCE_SECONDS, Figures
from ..report import Findings, Target, number, table
from ..rounds import Plan
from ..server import Server, serve, wait_for, write_config
from ..tools import SOURCE, BenchmarkError, progress

SECONDS = 600
CLIENTS = 6
RELOAD_SECONDS = 5
# Between calls, so that the machine is busy but each sample is comparable.
PAUSE_SECONDS = 0.02
# What "flat" is taken to mean: the last fifth of the run against the second.
MAX_GROWTH = 1.15

Tally = collections.Counter[str]


class Backend(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(500 if body == b"crash" else 200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_: Any) -> None:
        pass


def configuration(backend_port: int, generation: int) -> dict[str, object]:
    """Each generation replaces every handler but the builtin one, and resizes the pools."""
    changing: dict[str, Any] = {"kill_grace": f"{100 + generation % 2}ms",
                                "retry": {"max_attempts": 2, "initial_backoff": "5ms"}}
    pool = {"core_size": 1 + generation % 2, "max_size": 4, "keep_alive": "1s", "queue_capacity": 2,
            "rejection": "block"}
    script = 'x=$(cat); sleep 60 & [ "$x" != crash ] || kill -SEGV $$; [ "$x" != slow ] || wait'
    return {
        "retention": {"count": 1000},
        "pools": {"default": pool, "workers": pool},
        "handlers": {
            "echo": {"builtin": "echo"},
            "command": {"command": ["sh", "-c", script], **changing},
            "files": {"command": ["cp", "in", "out"], "input_file": "in", "output_file": "out",
                      **changing},
            "worker": {"worker": [sys.executable, str(SOURCE / "service" / "moody_worker.py")],
                       "pool": "workers", "max_tasks": 100, **changing},
            "http": {"http": f"http://127.0.0.1:{backend_port}/", **changing},
        },
    }


def client(address: str, seed: int, until: float) -> Tally:
    """Returns the final states of the tasks that it was given."""
    pb = stubs.messages()
    dice = random.Random(seed)
    ended: Tally = collections.Counter()
    with stubs.connect(address) as stub:
        while time.monotonic() < until:
            payload = dice.choices([dice.randbytes(2000).hex().encode(), b"crash", b"slow"],
                                   [96, 2, 2])[0]
            task = stub.Submit(pb.SubmitRequest(
                handler=dice.choice(["echo", "command", "files", "worker", "http"]),
                payload=payload, timeout={"nanos": 200_000_000},
                delay={"nanos": dice.choice([0, 0, 1_000_000])}), timeout=PATIENCE_SECONDS).task
            if dice.random() < 0.1:
                task = stub.CancelTask(pb.CancelTaskRequest(id=task.id)).task
            else:
                wait = {"seconds": PATIENCE_SECONDS}
                task = stub.GetTask(pb.GetTaskRequest(id=task.id, wait_timeout=wait)).task
            ended[pb.TaskState.Name(task.state).removeprefix("TASK_STATE_").lower()] += 1
            time.sleep(PAUSE_SECONDS)
    return ended


def sample(server: Server) -> Figures:
    # Not all that is resident: the kernel reclaims file pages, which could hide a leak.
    return {"Anonymous MiB": server.resident_mib("RssAnon"), "Descriptors": server.descriptors(),
            "Threads": server.status("Threads"), "Children": server.children()}


def counted(server: Server) -> Tally:
    ended: Tally = collections.Counter()
    for series, value in server.metrics().items():
        if series.startswith("threadmill_tasks_total") and value:
            ended[series.split('state="')[1].split('"')[0]] += int(value)
    return ended


def run(_: Plan) -> Findings:
    progress(f"soak, for {SECONDS} s")
    backend = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Backend)
    threading.Thread(target=backend.serve_forever, daemon=True).start()
    samples = []
    with serve(configuration(backend.server_port, 0)) as server, \
            concurrent.futures.ThreadPoolExecutor(CLIENTS) as threads:
        until = time.monotonic() + SECONDS
        clients = [threads.submit(client, server.address, seed, until) for seed in range(CLIENTS)]
        while time.monotonic() < until:
            samples.append(sample(server))
            if len(samples) % RELOAD_SECONDS == 0:
                generation = len(samples) // RELOAD_SECONDS
                write_config(server.folder, configuration(backend.server_port, generation))
            time.sleep(1)
        seen = sum((each.result() for each in clients), Tally())
        wait_for("the last replies", lambda: server.metrics()["threadmill_pending_tasks"] == 0)
        accounted = counted(server) == seen
        reloads = len(server.logged("configuration reloaded"))
        server.process.terminate()
        if server.process.wait() != 0:
            raise BenchmarkError("the server did not stop cleanly")

    fifth = len(samples) // 5
    fifths = {name: [statistics.mean(each[name] for each in samples[n * fifth:(n + 1) * fifth])
                     for n in range(5)] for name in samples[0]}
    growth = max(means[4] / means[1] for means in fifths.values())
    outcomes = ", ".join(f"{count:,} {state}" for state, count in seen.most_common())
    return Findings("Soak", [
        f"{SECONDS} s, {reloads} reloads, and {seen.total():,} tasks: {outcomes}.",
        table(["Mean in each fifth of the run", 1, 2, 3, 4, 5],
              [[name, *map(number, means)] for name, means in fifths.items()]),
    ], [
        Target("Greatest growth from the second fifth to the last", f"at most {MAX_GROWTH}×",
               f"{number(growth)}×", growth <= MAX_GROWTH),
        Target("Final states that clients saw, against the server's counters", "equal",
               "equal" if accounted else "different", accounted),
    ])
