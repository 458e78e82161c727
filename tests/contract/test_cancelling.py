"""Cancelling by filter, and by leaving."""

import signal
import subprocess

import pytest
from harness import BINARY, PATIENCE, eventually, refused, state

HOUR = {"seconds": 3600}


def states(server):
    return [state(task) for task in server.call("ListTasks").tasks]


def test_a_filter_cancels_the_unfinished_tasks_that_meet_all_its_fields(serve, gate):
    server = serve(gate.config(core_size=1))
    done = server.submit("echo")
    running = server.submit(wait=False)
    gate.await_arrivals(1)
    queued = [server.submit(name, wait=False, request_id=name) for name in ("default", "echo")]
    scheduled = server.submit("echo", wait=False, delay=HOUR)
    for expected, filter in [
            (4, {"pool": "default"}), (2, {"handler": "echo"}), (1, {"request_id": "echo"}),
            (3, {"states": ["TASK_STATE_QUEUED", "TASK_STATE_RUNNING"]}),
            (1, {"handler": "echo", "states": ["TASK_STATE_QUEUED"]}),
            (2, {"ids": [done.id, running.id, scheduled.id, "nonsense"]}), (0, {"ids": ["x"]}),
            (1, {"created_after": queued[1].create_time}),
            (1, {"created_before": queued[0].create_time}), (0, {"failure_reason": "EXIT_CODE"})]:
        assert server.call("CancelTasks", filter=filter, validate_only=True).task_count == expected
    assert server.cli("task", "cancel", "--handler", "echo", "--dry-run").stdout == (
        b"2 tasks would be cancelled\n")
    assert server.cli("task", "cancel", "--state", "scheduled").stdout == b"1 task cancelled\n"
    assert server.call("CancelTasks", filter={"pool": "default"}).task_count == 3
    server.result(running)
    assert states(server) == ["SUCCEEDED"] + ["CANCELLED"] * 4 and len(gate.arrived()) == 1
    series = 'threadmill_tasks_total{pool="default",handler="echo",state="cancelled"}'
    assert server.metrics()[series] == 2


def test_a_filter_that_selects_everything_or_nothing_real_is_refused(serve):
    server = serve()
    for filter in ({}, {"states": [0]}, {"created_after": {"seconds": 2**62}}):
        with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "filter"):
            server.call("CancelTasks", filter=filter)
    with refused("NOT_FOUND", "UNKNOWN_POOL"):
        server.call("CancelTasks", filter={"pool": "nowhere"})


@pytest.mark.parametrize("command, count", [("submit", 1), ("map", 5)])
def test_ctrl_c_cancels_what_the_command_line_waits_for(serve, gate, command, count):
    server = serve(gate.config(core_size=1))
    with subprocess.Popen([BINARY, command, "--address", server.address],
                          stdin=subprocess.PIPE) as process:
        process.stdin.write(b"line\n" * 5)
        process.stdin.close()
        gate.await_arrivals(1)
        eventually(lambda: len(states(server)) == count)
        process.send_signal(signal.SIGINT)
        process.wait(PATIENCE)
    eventually(lambda: states(server) == ["CANCELLED"] * count)
