"""A real server on loopback, and ways to talk to it and wait for it."""

import contextlib
import json
import os
import signal
import subprocess
import time
import urllib.request
from pathlib import Path

import grpc
import pytest
from durable import durable
from threadmill.v1 import executor_pb2 as pb
from threadmill.v1 import executor_pb2_grpc

BINARY = os.environ["THREADMILL_BINARY"]
ROOT = Path(__file__).resolve().parents[2]
PATIENCE = 45  # Seconds. Only a failing test waits this long.
SANITIZED = "asan" in BINARY  # Its memory is then mostly the sanitizer's.
CHANNEL_OPTIONS = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]


def eventually(probe):
    """Polls until `probe` returns something true, and returns that."""
    deadline = time.monotonic() + PATIENCE
    while not (result := probe()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)
    return result


def fetch(url):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(url, timeout=PATIENCE) as response:
        return response.read().decode()


def run(*arguments, input=b"", launcher=(), **options):
    """Runs the program to its end. `launcher` is a command that replaces itself with it."""
    return subprocess.run([*launcher, BINARY, *map(str, arguments)], input=input,
                          capture_output=True, timeout=PATIENCE, **options)


@contextlib.contextmanager
def refused(code, reason, naming=""):
    """Expects a call to fail with this status code and reason, and `naming` in its message."""
    with pytest.raises(grpc.RpcError) as caught:
        yield caught
    error = caught.value
    assert error.code().name == code, error.details()
    assert dict(error.trailing_metadata())["threadmill-reason"] == reason
    assert naming in error.details()


def state(task):
    return pb.TaskState.Name(task.state).removeprefix("TASK_STATE_")


class Program:
    """A `process` that writes JSON lines to its `log_file`."""

    def logged(self, message):
        lines = self.log_file.read_text().split("\n")[:-1]
        entries = [json.loads(line) for line in lines if line.startswith("{")]
        return [entry for entry in entries if entry["message"] == message]

    def await_log(self, message, count=1):
        def probe():
            alive = self.process.poll() is None
            entries = self.logged(message)[count - 1:]
            assert entries or alive, self.log_file.read_text()
            return entries
        return eventually(probe)[0]

    def peak_memory(self):
        """The most bytes that have been resident."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) << 10

    def crash(self):
        self.process.kill()
        self.process.wait()

    def terminate(self):
        """Returns the exit code."""
        self.process.terminate()
        return self.process.wait(PATIENCE)


class Server(Program):
    """`threadmill serve`, run in `folder`. `config` is YAML text, or a dict.

    With `database_url`, its pools are durable, also after a reload.
    """

    def __init__(self, folder, config=None, arguments=(), listen="127.0.0.1:0", launcher=(),
                 database_url=None, **popen_options):
        self.folder = folder
        self.database_url = database_url
        self.config_file = folder / "threadmill.yaml"
        self.log_file = folder / "server.log"
        command = [*launcher, BINARY, "serve", "--listen", listen,
                   "--metrics-listen", "127.0.0.1:0"]
        if config is not None or database_url:
            self.write_config(config)
            command += ["--config", self.config_file]
        with self.log_file.open("wb") as log:
            self.process = subprocess.Popen([*command, *arguments], stdin=subprocess.DEVNULL,
                                            stderr=log, **{"cwd": folder, **popen_options})
        listening = self.await_log("listening")
        self.address = listening["address"]
        self.http_address = listening.get("http_address")
        self.metrics_address = listening["metrics_address"]
        self.channel = grpc.insecure_channel(self.address, CHANNEL_OPTIONS)
        self.stub = executor_pb2_grpc.ExecutorServiceStub(self.channel)

    def write_config(self, config):
        if self.database_url:
            config = durable(self.database_url, config)
        draft = self.config_file.with_suffix(".draft")
        draft.write_text(config if isinstance(config, str) else json.dumps(config))
        draft.replace(self.config_file)

    def reload(self, config, expected="configuration reloaded"):
        """Returns the log's entry. SIGHUP spares the test the wait for the next poll."""
        count = len(self.logged(expected))
        self.write_config(config)
        self.process.send_signal(signal.SIGHUP)
        return self.await_log(expected, count + 1)

    def call(self, method, **fields):
        request = getattr(pb, method + "Request")(**fields)
        return getattr(self.stub, method)(request, timeout=PATIENCE)

    def start(self, method, **fields):
        """Like `call`, but returns a future."""
        request = getattr(pb, method + "Request")(**fields)
        return getattr(self.stub, method).future(request, timeout=PATIENCE)

    def submit(self, handler="", payload=b"", wait=True, **fields):
        return self.call("Submit", handler=handler, payload=payload, wait=wait, **fields).task

    def get(self, task):
        return self.call("GetTask", id=task.id).task

    def result(self, task):
        return self.call("GetTask", id=task.id, wait_timeout={"seconds": PATIENCE}).task

    def cancel(self, task):
        return self.call("CancelTask", id=task.id).task

    def stats(self, pool="default"):
        return self.call("Stats", pool=pool).pools[0]

    def update(self, pool="default", **settings):
        mask = {"paths": list(settings)}
        return self.call("UpdatePool", pool=pool, settings=settings, update_mask=mask).pool

    def metrics(self):
        """Each series, spelled as on the page, with its value."""
        lines = fetch(f"http://{self.metrics_address}/metrics").splitlines()
        samples = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {series: float(value) for series, value in samples}

    def run(self, *pieces, **fields):
        """The call of Run, with `pieces` as more of the payload."""
        messages = [pb.RunRequest(request=fields), *(pb.RunRequest(payload=p) for p in pieces)]
        return self.stub.Run(iter(messages), timeout=PATIENCE)

    def watch(self, task, **fields):
        return self.stub.WatchTask(pb.WatchTaskRequest(id=task.id, **fields), timeout=PATIENCE)

    def cli(self, *arguments, **options):
        return run(*arguments, env={**os.environ, "THREADMILL_ADDRESS": self.address}, **options)

    def close(self):
        """Stops the server, and fails if it crashed or a sanitizer complained."""
        try:
            if self.process.poll() is None:
                try:
                    self.call("Shutdown", mode="SHUTDOWN_MODE_NOW", exit_process=True)
                except grpc.RpcError:  # It wants credentials, or is on its way out already.
                    self.process.terminate()
                assert self.process.wait(PATIENCE) in (0, 1), self.log_file.read_text()
        finally:
            self.channel.close()
            self.process.kill()
        log = self.log_file.read_text()
        assert self.process.wait() in (0, 1, -9) and "Sanitizer" not in log, log
