"""Runs a test's handlers in `threadmill work`, as remote apps."""

import contextlib
import json

from apps import handlers_of
from harness import eventually
from work_process import Work

# What a remote app leaves to its workers. Each is a flag of `threadmill work`.
PROGRAM_KEYS = ["concurrency", "input_file", "output_file", "progress_pattern"]
THREAD_KEYS = ["core_size", "max_size"]
BUILTINS = {"echo": ["cat"]}
HTTP_POOL = "http"  # A remote app has its pool to itself.


def has_workers(config):
    return any("worker" in entry for section in ("apps", "handlers")
               for entry in ((config or {}).get(section) or {}).values())


def arguments_for(entry, threads):
    """Takes the program's keys out of `entry`, and returns them as arguments."""
    flags = [word for key in PROGRAM_KEYS if key in entry
             for word in ("--" + key.replace("_", "-"), entry.pop(key))]
    flags += [word for key, value in entry.pop("batch", {}).items()
              for word in (f"--batch-{key}", value)]
    if "worker" in entry:
        return [*flags, "--processes", threads, "--worker", "--", *entry.pop("worker")]
    command = entry.pop("command", None) or BUILTINS[entry.pop("builtin")]
    return [*flags, "--concurrency", threads, "--", *command]


class RemoteSetup:
    """`config` is the given one with remote apps. A pool's threads become its workers' slots."""

    def __init__(self, config):
        self.config = json.loads(json.dumps(config))
        self.workers = []  # Each is an app's name and the arguments.
        pools = self.config.setdefault("pools", {})
        apps = self.config.setdefault("apps", {})
        pool = pools.setdefault("default", {})
        threads = max(pool.pop(key, 1) for key in THREAD_KEYS)
        for name, app in apps.items():
            self.workers.append((name, arguments_for(app, threads)))
            app["remote"] = True
        for name, handler in (self.config.get("handlers") or {}).items():
            if "http" in handler:
                pools[handler.setdefault("pool", HTTP_POOL)] = {}
            elif "app" not in handler:
                apps["default"] = {"remote": True}
                arguments = ["--handler", name, *arguments_for(handler, threads)]
                self.workers.append(("default", arguments))
                handler["app"] = "default"

    @contextlib.contextmanager
    def running(self, server):
        """Yields the workers, which share the server's folder, once the server has them all."""
        with contextlib.ExitStack() as stack:
            started = []
            for number, (app, arguments) in enumerate(self.workers):
                work = Work(server.folder, server.address, app, arguments, f"work-{number}.log")
                stack.callback(work.close)
                started.append(work)
            for work in started:
                work.await_log("connected")
            eventually(lambda: handlers_of(server))
            yield started
