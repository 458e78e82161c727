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
PLAIN_TYPE = "application/octet-stream"
HTTP_POOL = "http"  # A remote app has its pool to itself.


def has_workers(config):
    return any("worker" in entry for section in ("apps", "handlers")
               for entry in ((config or {}).get(section) or {}).values())


def arguments_for(entry):
    """Takes the program's keys out of `entry`, and returns them as arguments."""
    flags = [word for key in PROGRAM_KEYS if key in entry
             for word in ("--" + key.replace("_", "-"), entry.pop(key))]
    flags += [word for key, value in entry.pop("batch", {}).items()
              for word in (f"--batch-{key}", value)]
    if "worker" in entry:
        return [*flags, "--worker", "--", *entry.pop("worker")]
    return [*flags, "--", *(entry.pop("command", None) or BUILTINS[entry.pop("builtin")])]


class RemoteSetup:
    """`config` is the given one with remote apps. Each program gets a worker for each thread."""

    def __init__(self, config):
        self.config = json.loads(json.dumps(config))
        self.workers = []  # Each is an app's name and the arguments.
        self.plain_handlers = []
        pools = self.config.setdefault("pools", {})
        apps = self.config.setdefault("apps", {})
        pool = pools.setdefault("default", {})
        self.threads = max(pool.pop(key, 1) for key in THREAD_KEYS)
        for name, app in apps.items():
            self.workers.append((name, arguments_for(app)))
            app["remote"] = True
        for name, handler in (self.config.get("handlers") or {}).items():
            if "http" in handler:
                pools[handler.setdefault("pool", HTTP_POOL)] = {}
            elif "app" not in handler:
                apps["default"] = {"remote": True}
                self.workers.append(("default", ["--handler", name, *arguments_for(handler)]))
                self.plain_handlers.append(name)
                handler["app"] = "default"

    def has_declarations(self, server):
        """A server applies a declaration a moment after its Welcome. Until then, a function in
        the configuration has the default type, and an app's other functions are missing."""
        handlers = handlers_of(server)
        if self.plain_handlers:
            return all(handlers[name].content_type == PLAIN_TYPE for name in self.plain_handlers)
        return handlers.keys() - (self.config.get("handlers") or {})

    @contextlib.contextmanager
    def running(self, server):
        """Yields the workers, which share the server's folder, once the server has them all."""
        with contextlib.ExitStack() as stack:
            started = []
            for number, (app, arguments) in enumerate(self.workers):
                work = Work(server.folder, server.address, app,
                            ["--processes", self.threads, *arguments], f"work-{number}.log")
                stack.callback(work.close)
                started.append(work)
            for work in started:
                work.await_log("connected", self.threads)
            eventually(lambda: self.has_declarations(server))
            yield started
