"""Programs for handlers to run, and ways to see what became of them."""

import os
import subprocess
import sys
from pathlib import Path

from harness import eventually, state

SCRIPTED_WORKER = Path(__file__).with_name("scripted_worker.py")


def only(handler, limits=None, **pool):
    """A configuration with this `default` handler, on one thread unless `pool` says otherwise."""
    return {"pools": {"default": {"core_size": 1, **pool}}, "handlers": {"default": handler},
            "limits": limits}


def sh(script, *arguments, **keys):
    return {"command": ["sh", "-c", script, "sh", *arguments], **keys}


def worker(on_load="", **keys):
    """A worker that runs the Python in `on_load`, and then each payload."""
    return {"worker": [sys.executable, "-ISB", str(SCRIPTED_WORKER), on_load], **keys}


def preloading(name, folder):
    """Compiles NAME.c into `folder`. Returns a launcher that preloads it, to which variables may
    be appended."""
    library = folder / f"{name}.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-Wall", "-Werror", "-o", library,
                    Path(__file__).with_name(f"{name}.c")], check=True)
    # ASan's allocator would otherwise read the clock, and so enter a library that is still loading.
    return ["env", f"LD_PRELOAD={library}",
            "ASAN_OPTIONS=verify_asan_link_order=0:allocator_release_to_os_interval_ms=-1"]


def output(task):
    assert state(task) == "SUCCEEDED", task
    return task.output


def failure(task):
    assert state(task) == "FAILED", task
    return task.failure.reason, task.failure.code


def await_line(server, task):
    """The log of a running task, once it ends in a newline."""
    eventually(lambda: server.get(task).log.endswith(b"\n"))
    return server.get(task).log


def await_renewals(database, span):
    """Waits until some lease lasts past that span from now."""
    [[until]] = database.sql(f"SELECT now() + '{span}'")
    query = f"SELECT 1 FROM threadmill_leases WHERE expire_time > '{until}'"
    eventually(lambda: database.sql(query))


def status(pid):
    """A process's state letter and parent; nothing once it has been reaped."""
    try:
        letter, parent = Path(f"/proc/{int(pid)}/stat").read_text().rpartition(")")[2].split()[:2]
    except (FileNotFoundError, ProcessLookupError):
        return None, None
    return letter, int(parent)


def exists(pid):
    """True of a zombie too."""
    return status(pid)[0] is not None


def children(server):
    return {int(pid) for pid in os.listdir("/proc")
            if pid.isdigit() and status(pid)[1] == server.process.pid}


def count(server, name):
    """The sum of the series whose names begin with `name`."""
    return sum(value for series, value in server.metrics().items() if series.startswith(name))
