"""An SDK's remote workers, and the servers that they dial."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import grpc
from harness import CHANNEL_OPTIONS, PATIENCE, eventually, executor_pb2_grpc


def config(lease="30s", act=None, **sections):
    """The remote app `main`, with these keys for its function `act`, and a local `echo`."""
    return {"pools": {"default": {}, "local": {}},
            "apps": {"main": {"remote": True, "lease": lease}},
            "handlers": {"act": {"app": "main", **(act or {})},
                         "echo": {"builtin": "echo", "pool": "local"}}, **sections}


def act(server, name, argument="", **fields):
    return server.submit("act", f"{name} {argument}".encode(), **fields)


def slots(server):
    """The slot count of each connected worker, from the lowest."""
    return sorted(worker.slot_count for worker in server.stats().workers)


def reconnect(server, credentials=None):
    """Gives `server` a channel that shares no connection with an earlier server's."""
    options = [*CHANNEL_OPTIONS, ("grpc.use_local_subchannel_pool", 1)]
    server.channel.close()
    server.channel = (grpc.secure_channel(server.address, credentials, options) if credentials
                      else grpc.insecure_channel(server.address, options))
    server.stub = executor_pb2_grpc.ExecutorServiceStub(server.channel)
    return server


@dataclass
class Program:
    """An SDK's worker program. `module` is in `folder`, and has the tasks."""

    command: list
    module: str
    folder: Path
    env: dict
    source: str = ""  # The module's file.


class Supervisor:
    """Serves `name` from the program's module. A later flag overrides an earlier one."""

    def __init__(self, program, log_file, address, *flags, name="act", **env):
        self.log_file = log_file
        plain = ["--handler", "act", "--setup", f"{program.module}:load"] if name == "act" else []
        command = [*program.command, f"{program.module}:{name}", "--connect", address,
                   "--app", "main", *plain, *map(str, flags)]
        with log_file.open("wb") as log:
            self.process = subprocess.Popen(command, cwd=program.folder, env={**program.env, **env},
                                            stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    @property
    def log(self):
        return self.log_file.read_text()

    def exit_code(self):
        return self.process.wait(PATIENCE)

    def close(self):
        self.process.kill()
        self.process.wait()
        print(self.log[-5000:])  # pytest shows it if the test has failed.


class Latch:
    """The file for which `wait` waits, or the FIFO on which `block` blocks."""

    def __init__(self, path, is_fifo=False):
        self.path = path
        if is_fifo:
            os.mkfifo(path)

    def __str__(self):
        return str(self.path)

    def pids(self, event):
        """The process of each task that has noted `event`."""
        notes = Path(f"{self.path}.{event}")
        return [int(pid) for pid in notes.read_text().split()] if notes.exists() else []

    def await_pids(self, event, count=1):
        eventually(lambda: len(self.pids(event)) >= count)
        return self.pids(event)

    def release(self):
        self.path.write_bytes(b"")
