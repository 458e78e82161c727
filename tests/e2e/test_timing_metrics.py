"""The histograms, the counts of calls, and the process's own metrics."""

import contextlib
import os
import re
import socket
import time
from pathlib import Path

import grpc
import pytest
from harness import eventually, pb, refused

SERVICE = "threadmill.v1.ExecutorService"


def of_tasks(server, name, handler="default", more=""):
    return server.metrics()[f'threadmill_task_{name}{{pool="default",handler="{handler}"{more}}}']


def handled(server, method, kind="unary"):
    """The codes that calls to `method` have ended with, and how often."""
    start = (f'grpc_server_handled_total{{grpc_type="{kind}",grpc_service="{SERVICE}",'
             f'grpc_method="{method}",grpc_code="')
    return {series[len(start):-2]: value for series, value in server.metrics().items()
            if series.startswith(start) and value}


def test_queue_and_run_times_agree_with_the_tasks_own_timestamps(serve):
    server = serve({"pools": {"default": {"core_size": 1}}})
    tasks = [server.submit("sleep", b"120ms", wait=False) for _ in range(2)]
    tasks = [server.result(task) for task in tasks]

    def total(start, end):
        return sum(getattr(task, end).ToNanoseconds() - getattr(task, start).ToNanoseconds()
                   for task in tasks) / 1e9

    assert of_tasks(server, "queue_seconds_sum", "sleep") == pytest.approx(
        total("create_time", "start_time"), abs=0.1)
    assert 0.24 <= of_tasks(server, "run_seconds_sum", "sleep") < 0.1 + total("start_time",
                                                                              "end_time")
    assert [of_tasks(server, "run_seconds_bucket", "sleep", f',le="{bound}"')
            for bound in ("0.1", "60", "+Inf")] == [0, 2, 2]


def test_neither_a_delay_nor_a_back_off_counts_as_queue_time(serve):
    retry = {"max_attempts": 2, "initial_backoff": "400ms"}
    server = serve({"handlers": {"default": {"command": ["false"], "retry": retry}}})
    task = server.submit(delay={"nanos": 400_000_000})
    lifetime = (task.end_time.ToNanoseconds() - task.create_time.ToNanoseconds()) / 1e9
    assert of_tasks(server, "queue_seconds_count") == of_tasks(server, "run_seconds_count") == 2
    assert 0 < of_tasks(server, "queue_seconds_sum") < lifetime - 0.4


def test_calls_are_counted_by_code_before_they_are_answered(serve):
    server = serve()
    server.submit()
    with refused("NOT_FOUND", "UNKNOWN_HANDLER"):
        server.submit("chosen-by-the-client")
    assert not list(server.stub.SubmitStream(iter([])))
    assert handled(server, "Submit") == {"OK": 1, "NotFound": 1}
    assert handled(server, "SubmitStream", "bidi_stream") == {"OK": 1}
    metrics = server.metrics()
    assert metrics['grpc_server_handling_seconds_count{grpc_type="unary",'
                   f'grpc_service="{SERVICE}",grpc_method="Submit"}}'] == 2
    assert not [series for series in metrics if "chosen" in series]


def test_abandoned_calls_are_counted_as_cancelled_or_past_their_deadline(serve, gate):
    server = serve(gate.config())
    call = server.start("Submit", wait=True)
    gate.await_arrivals(1)
    call.cancel()
    assert eventually(lambda: handled(server, "Submit")) == {"Canceled": 1}

    def time_out():  # A request that was slow to arrive looks cancelled, so this may take a few.
        with pytest.raises(grpc.RpcError):
            server.stub.Submit(pb.SubmitRequest(wait=True), timeout=0.1)
        return "DeadlineExceeded" in handled(server, "Submit")
    eventually(time_out)


def test_process_metrics_agree_with_the_kernel(serve):
    before = time.time()
    server = serve()
    proc = Path(f"/proc/{server.process.pid}")
    metrics = server.metrics()
    status = dict(re.findall(r"(\w+):\s+(\d+)", (proc / "status").read_text()))
    assert before - 2 < metrics["process_start_time_seconds"] < time.time() + 2
    assert 0 < metrics["process_cpu_seconds_total"] < (time.time() - before) * os.cpu_count()
    for name, key in (("resident", "VmRSS"), ("virtual", "VmSize")):
        assert metrics[f"process_{name}_memory_bytes"] == pytest.approx(int(status[key]) * 1024,
                                                                        rel=0.5)
    assert metrics["process_threads"] == pytest.approx(int(status["Threads"]), abs=4)
    address = server.address.rsplit(":", 1)
    with contextlib.ExitStack() as stack:
        for _ in range(20):
            stack.enter_context(socket.create_connection(address))
        expected = pytest.approx(metrics["process_open_fds"] + 20, abs=3)
        eventually(lambda: server.metrics()["process_open_fds"] == expected)
    limit = re.search(r"open files\s+(\d+)", (proc / "limits").read_text())[1]
    assert metrics["process_max_fds"] == int(limit)
