"""What a command's helpers still hold when it exits, and what a failed one printed."""

import pytest
from harness import state
from programs import await_line, failure, only, output, sh


def bash(script, **keys):
    return only({"command": ["bash", "-c", script], **keys})


@pytest.mark.parametrize("filter", ["tee /dev/null", "sleep 1.5; cat", "setsid sort"])
def test_output_that_is_still_in_a_filter_is_waited_for(serve, filter):
    server = serve(bash(f"exec > >({filter}); echo done", kill_grace="1h"))
    runs = 30 if filter.startswith("tee") else 1
    assert [output(server.submit()) for _ in range(runs)] == [b"done\n"] * runs


@pytest.mark.parametrize("keys", [{}, {"output_file": "out"}], ids=["stdout", "file"])
def test_what_a_background_job_writes_late_is_part_of_the_output(serve, keys):
    to = ">>out" if keys else ""
    script = f"(sleep 1.5; echo second {to}) & echo first {to}"
    assert output(serve(bash(script, kill_grace="1h", **keys)).submit()) == b"first\nsecond\n"


@pytest.mark.parametrize("script", ["exec > >(sleep 600; cat); echo done", "sleep 600 & echo done",
                                    "while :; do echo more; sleep 0.01; done &"])
def test_output_that_does_not_end_within_kill_grace_fails_the_task(serve, script):
    task = serve(bash(script, kill_grace="1ms")).submit()
    assert failure(task) == ("OUTPUT_INCOMPLETE", 0) and ">/dev/null 2>&1" in task.failure.message


@pytest.mark.parametrize("detach", [">/dev/null 2>&1", ">/dev/null"])
def test_a_daemon_whose_output_is_detached_is_not_waited_for(serve, detach):
    server = serve(bash(f"sleep 600 {detach} & echo done", kill_grace="1h"))
    assert output(server.submit()) == b"done\n"


def test_a_program_keeps_its_kill_grace_when_its_wrapper_dies_first(serve, gate):
    # The child says that it is up, since one that started after the signal would outlive the test.
    program = f"trap 'head -c1 {gate.fifo} >&2; exit' TERM; (echo up >&2; exec sleep 600) & wait"
    server = serve(only(sh('sh -c "$1"; true', program, kill_grace="1h")))
    task = server.submit(wait=False)
    await_line(server, task)
    cancel = server.start("CancelTask", id=task.id)
    still = server.call("GetTask", id=task.id, wait_timeout={"nanos": 300_000_000}).task
    assert state(still) == "RUNNING"
    gate.release()
    assert cancel.result().task.log.endswith(b".")


@pytest.mark.parametrize("script, log", [
    ("echo row 7 has no price; exit 3", b"row 7 has no price\n"),
    ("printf oops >&2; echo row 7; kill $$", b"oops\n[standard output]\nrow 7\n"),
    ("yes | head -c 100000; exit 1", b"y\n" * 2048),
    ("echo fine", b"")], ids=["exit", "signal", "long", "success"])
def test_the_end_of_a_failed_commands_output_is_in_its_log(serve, script, log):
    assert serve(only(sh(script))).submit().log == log
