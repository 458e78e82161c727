"""Hosts that limit the server: an old kernel, a file size limit, a log that nobody reads."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import grpc
import pytest
from harness import (BINARY, CHANNEL_OPTIONS, PATIENCE, eventually, executor_pb2_grpc, fetch, pb,
                     run)
from programs import await_line, failure, only, output, sh, worker

ANY_PORTS = ["--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"]
DROPPED = "threadmill_log_lines_dropped_total"


@pytest.mark.parametrize("name, number", [("pidfd_open", 434), ("close_range", 436)])
def test_a_missing_system_call_is_named_at_start_up_if_a_handler_needs_it(serve, name, number):
    launcher = [sys.executable, Path(__file__).with_name("without_call.py"), str(number)]
    done = run("serve", *ANY_PORTS, "--", "cat", launcher=launcher)
    assert done.returncode == 2 and name in done.stderr.decode()
    server = serve({}, launcher=launcher)
    assert output(server.submit(payload=b"a")) == b"a"
    assert name in server.reload(only(sh("cat")), "configuration not reloaded")["error"]


def test_a_file_size_limit_fails_only_the_write_that_meets_it(serve):
    server = serve(only({"command": ["cat", "in"], "input_file": "in"}),
                   launcher=["prlimit", "--fsize=4000"])
    task = server.submit(payload=b"x" * 2_000_000)
    assert failure(task) == ("START_FAILED", 0) and "File too large" in task.failure.message
    for _ in range(100):
        server.update(paused=False)
    eventually(lambda: server.metrics()[DROPPED] > 0)
    assert output(server.submit(payload=b"a")) == b"a"


def test_a_log_that_nobody_reads_stalls_no_call_and_no_drain(tmp_path):
    name = "p" * 63
    (tmp_path / "c.yaml").write_text(json.dumps({"pools": {name: {}}}))
    request = pb.UpdatePoolRequest(pool=name, update_mask={"paths": ["paused"]})
    with subprocess.Popen([BINARY, "serve", *ANY_PORTS, "--config", tmp_path / "c.yaml"],
                          stderr=subprocess.PIPE) as process:
        try:
            listening = json.loads(process.stderr.readline())
            with grpc.insecure_channel(listening["address"], CHANNEL_OPTIONS) as channel:
                update = executor_pb2_grpc.ExecutorServiceStub(channel).UpdatePool
                while f"\n{DROPPED} 0\n" in fetch(f"http://{listening['metrics_address']}/metrics"):
                    for call in [update.future(request, timeout=PATIENCE) for _ in range(500)]:
                        call.result()
            process.terminate()
            assert process.wait(PATIENCE) == 0
        finally:
            process.kill()


def test_the_next_server_removes_the_folders_of_one_that_was_killed(serve, tmp_path):
    options = {"env": {**os.environ, "TMPDIR": str(tmp_path)}}
    config = {"handlers": {"default": sh("echo >&2; exec sleep 600", input_file="in"),
                           "w": worker()}, "pools": {"default": {"core_size": 1}}}
    (tmp_path / "threadmill-abcdef").mkdir()  # As an earlier version names its own.
    killed = serve(config, **options)
    await_line(killed, killed.submit(wait=False))
    eventually(lambda: len(os.listdir(tmp_path)) == 3)
    serve(**options)
    assert len(os.listdir(tmp_path)) == 3
    killed.process.kill()
    killed.process.wait()
    serve(**options)
    assert os.listdir(tmp_path) == ["threadmill-abcdef"]


def test_every_interface_means_both_families_for_probes_too():
    with subprocess.Popen([BINARY, "serve", "--listen", "127.0.0.1:0", "--metrics-listen", ":0"],
                          stderr=subprocess.PIPE) as process:
        try:
            port = int(json.loads(process.stderr.readline())["metrics_address"].split(":")[-1])
            for host in ("127.0.0.1", "::1"):
                with socket.create_connection((host, port), PATIENCE) as probe:
                    probe.sendall(b"GET /livez HTTP/1.0\r\n\r\n")
                    assert probe.recv(12) == b"HTTP/1.1 200"
        finally:
            process.kill()
