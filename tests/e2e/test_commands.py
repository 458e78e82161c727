"""The command handler: params, files, environment, limits and the log."""

import os
import random
import sys

import pytest
from harness import eventually, refused, state
from programs import await_line, failure, only, output, sh, status


def test_a_failure_has_its_exit_code_or_signal_and_its_log(serve):
    server = serve(only({"command": ["sh"]}))
    task = server.submit(payload=b"echo why >&2; exit 3")
    assert (failure(task), task.log) == (("EXIT_CODE", 3), b"why\n")
    assert failure(server.submit(payload=b"kill -KILL $$")) == ("SIGNAL", 9)
    assert output(server.submit(payload=b"echo next")) == b"next\n"


def test_a_param_is_one_argument_whatever_it_holds(serve):
    server = serve(only({"command": ["printf", "[%s]", "{text}", "{n}px", "{{n}}", "{other}"],
                         "params": {"text": None, "n": {"default": 128}}}))
    text = "a b; $(id) `id` 'q' \"q\" * {n}\n\u00e9"
    task = server.submit(params={"text": text})
    assert output(task).decode() == f"[{text}][128px][{{n}}][{{other}}]"


def test_a_bad_request_names_its_field_and_runs_nothing(serve):
    server = serve(only(
        {"command": ["echo", "{word}", "{width}"], "input_file": "{name}",
         "params": {"width": {"pattern": "[0-9]+"}, "word": {"default": "w"},
                    "name": {"default": "in"}}},
        limits={"payload_size": 10}))
    for name, value in [("height", "1"), ("width", "1x"), ("width", "1\n"), ("width", ""),
                        ("word", "a\0b"), ("word", "-n"), ("word", "x" * 65537),
                        ("name", "../in"), ("name", ".."), ("name", "x" * 256)]:
        with refused("INVALID_ARGUMENT", "INVALID_REQUEST", f'"{name}"'):
            server.submit(params={"width": "1", name: value})
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", '"width" is required'):
        server.submit()
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "payload"):
        server.submit(payload=b"x" * 11, params={"width": "1"})
    assert server.stats().task_count == 0
    assert output(server.submit(payload=b"x" * 10, params={"width": "1"})) == b"w 1\n"


def test_files_replace_stdin_and_stdout_in_a_private_folder(serve):
    server = serve(only(sh('cat; stat -c %a .; cp in/data "out/$1"', "{name}.bin",
                           input_file="in/data", output_file="out/{name}.bin",
                           params={"name": None})))
    payload = random.Random(1).randbytes(1 << 20)
    task = server.submit(payload=payload, params={"name": "r\u00e9sum\u00e9 2"})
    assert (output(task), task.log) == (payload, b"700\n")


def test_what_is_not_a_regular_file_is_a_missing_output(serve):
    server = serve(only({"command": ["sh"], "output_file": "out"}))
    for script in [b"true", b"mkdir out", b"mkfifo out", b"ln -s /dev/zero out", b"ln -s out out"]:
        task = server.submit(payload=script)
        assert failure(task) == ("OUTPUT_MISSING", 0) and '"out"' in task.failure.message
    assert output(server.submit(payload=b"touch out")) == b""


@pytest.mark.parametrize("keys, flood, fill", [
    ({}, b"yes", b"head -c 1000 /dev/zero"),
    ({"output_file": "out"}, b"truncate -s 1001 out", b"truncate -s 1000 out")])
def test_output_past_the_limit_fails_that_task_alone(serve, keys, flood, fill):
    server = serve(only({"command": ["sh"], **keys}, limits={"output_size": 1000}))
    task = server.submit(payload=flood)
    assert (failure(task), task.output) == (("OUTPUT_TOO_LARGE", 0), b"")
    assert output(server.submit(payload=fill)) == bytes(1000)


def test_a_command_gets_only_the_variables_meant_for_it(serve, tmp_path):
    (tmp_path / "secret").write_text("from-a-file\n")
    basics = {"PATH": os.environ["PATH"], "HOME": "/h", "LANG": "C", "TZ": "UTC", "TMPDIR": "/t"}
    server = serve(
        only({"command": ["env"], "pass_env": ["AWS_*", "ONE", "UNSET"],
              "env": {"TZ": "CET", "A": {"file": str(tmp_path / "secret")}, "B": {"env": "KEY"}}}),
        env={**basics, "AWS_REGION": "r", "ONE": "1", "ONE_MORE": "2", "KEY": "from-a-variable"})
    task = server.submit()
    assert dict(line.split("=", 1) for line in output(task).decode().splitlines()) == {
        **basics, "TZ": "CET", "AWS_REGION": "r", "ONE": "1", "A": "from-a-file",
        "B": "from-a-variable", "THREADMILL_TASK_ID": task.id}
    assert "from-a-" not in server.log_file.read_text()


def test_a_relative_program_is_found_in_the_working_dir(serve, tmp_path):
    (tmp_path / "where").symlink_to("/bin/pwd")
    server = serve(only({"command": ["./where"], "working_dir": str(tmp_path)}))
    assert output(server.submit()).decode() == f"{tmp_path}\n"


@pytest.mark.parametrize("script", ["#!/bin/sh\r\ntrue\r\n", "true\n"])
def test_a_script_with_a_bad_first_line_says_so(serve, tmp_path, script):
    (tmp_path / "script").write_text(script)
    (tmp_path / "script").chmod(0o755)
    task = serve(only({"command": [str(tmp_path / "script")]})).submit()
    assert failure(task) == ("START_FAILED", 0) and "#! line" in task.failure.message


def test_memory_past_the_limit_is_denied_to_the_command_alone(serve):
    server = serve(only({"command": [sys.executable, "-IS"], "memory_limit": "64MiB"}))
    task = server.submit(payload=b"bytearray(100 << 20)")
    assert failure(task) == ("EXIT_CODE", 1) and b"MemoryError" in task.log
    assert output(server.submit(payload=b"print(len(bytearray(1 << 20)))")) == b"1048576\n"


def test_the_log_is_the_last_64_kib_of_any_bytes(serve):
    payload = random.Random(2).randbytes(1 << 20)
    task = serve(only(sh("cat >&2; exit 1"))).submit(payload=payload)
    assert (failure(task), task.log) == (("EXIT_CODE", 1), payload[-65536:])


def test_an_endless_log_does_not_put_off_the_timeout(serve):
    task = serve(only(sh("yes >&2", timeout="100ms"))).submit()
    assert (state(task), task.failure.reason) == ("TIMED_OUT", "TIMEOUT")


def test_a_stopped_command_gets_term_and_time_to_tidy_up(serve):
    server = serve(only(sh("trap 'echo tidied >&2; exit' TERM; echo $$ >&2; kill -STOP $$",
                           kill_grace="1h")))
    task = server.submit(wait=False)
    pid = await_line(server, task)
    eventually(lambda: status(pid)[0] == "T")
    assert state(server.get(task)) == "RUNNING"
    task = server.cancel(task)
    assert (state(task), task.log) == ("CANCELLED", pid + b"tidied\n")


def test_only_the_listed_exit_codes_are_retried(serve):
    retry = {"max_attempts": 3, "initial_backoff": "1ms", "codes": [75]}
    server = serve(only({"command": ["sh"], "retry": retry}))
    assert server.submit(payload=b"exit 75").attempt_count == 3
    assert server.submit(payload=b"exit 1").attempt_count == 1


def test_a_cancelled_command_is_not_retried_and_frees_one_thread(serve):
    retry = {"max_attempts": 3, "initial_backoff": "1ms"}
    server = serve(only(sh("echo up >&2; exec sleep 600", retry=retry)))
    first, second, _ = (server.submit(wait=False) for _ in range(3))
    await_line(server, first)
    for _ in range(2):
        task = server.cancel(first)
        assert (state(task), task.attempt_count) == ("CANCELLED", 1)
    eventually(lambda: state(server.get(second)) == "RUNNING")
    stats = server.stats()
    assert (stats.completed_task_count, stats.active_count, stats.queue_depth) == (1, 1, 1)
