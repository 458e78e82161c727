"""`threadmill map`. With the `sh` handler, each line is a script."""

import contextlib
import gzip
import json
import os
import random
import re
import signal
import subprocess
from pathlib import Path

import pytest
from harness import BINARY, PATIENCE, eventually, state

HANDLERS = {"default": {"builtin": "echo"}, "sh": {"command": ["sh"]},
            "gzip": {"command": ["gzip", "-1"]}, "size": {"command": ["wc", "-c"]}}


@pytest.fixture
def start(serve):
    def start_server(limits={}, **pool):
        return serve({"handlers": HANDLERS, "limits": limits,
                      "pools": {"default": {"core_size": 2, **pool}}})
    return start_server


@contextlib.contextmanager
def mapping(server, *arguments, input=b""):
    """A running `map`, whose standard input stays open."""
    command = ["env", "--default-signal", BINARY, "map", "--address", server.address, *arguments]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, bufsize=0, **pipes) as process:
        try:
            process.stdin.write(input)
            yield process
        finally:
            process.kill()


def numbers(count):
    return b"".join(b"%d\n" % number for number in range(count))


def until(path):
    return f"until [ -e {path} ]; do sleep 0.01; done"


def test_many_lines_come_back_in_order_without_overfilling_the_pool(start):
    server = start()
    result = server.cli("map", input=numbers(20_000))
    assert (result.returncode, result.stdout, result.stderr) == (0, numbers(20_000), b"")
    assert server.stats().rejected_task_count == 0


@pytest.mark.parametrize("text, sizes", [
    (b"", b""),
    (b"\xef\xbb\xbf", b""),
    (b"one\n\nthree\n", b"3\n0\n5\n"),
    (b"\xef\xbb\xbfone\r\n\r\nthree", b"3\n0\n5\n"),
    (b"\0\xff\n" + b"x" * 5_000_000, b"2\n5000000\n"),
], ids=["empty", "only a mark", "clean", "as Windows saves it", "binary and long"])
def test_a_line_is_sent_without_its_ending(start, text, sizes):
    result = start().cli("map", "size", input=text)
    assert (result.returncode, result.stdout) == (0, sizes)


def test_utf16_is_named(start):
    result = start().cli("map", input="one\n".encode("utf-16"))
    assert (result.returncode, b"UTF-16" in result.stderr) == (2, True)


def test_a_closed_standard_input_is_an_error(start):
    result = start().cli("map", launcher=["sh", "-c", 'exec "$@" <&-', "sh"])
    assert (result.returncode, b"standard input: Bad file" in result.stderr) == (2, True)


def test_a_result_is_printed_while_the_input_is_still_open(start):
    with mapping(start(), input=b"one\ntw") as process:
        assert process.stdout.readline() == b"one\n"
        assert process.communicate(b"o", PATIENCE) == (b"two\n", b"")


def test_outputs_behind_a_slow_task_wait_in_bounded_memory(start, tmp_path):
    server = start()
    count, size = 60, 1_000_000
    script = [f"{until(tmp_path / 'go')}; echo first"]
    script += [f"printf '%0{size}d' {number}" for number in range(count)]
    with mapping(server, "sh", input="\n".join([*script, ""]).encode()) as process:
        process.stdin.close()

        def has_spilled():
            with contextlib.suppress(FileNotFoundError):  # A descriptor has just been closed.
                return sum(fd.stat().st_size for fd in Path(f"/proc/{process.pid}/fd").iterdir()
                           if fd.is_file()) >= count * size - (32 << 20) - size
        eventually(has_spilled)
        (tmp_path / "go").touch()
        with open(process.stdout.fileno(), "rb", closefd=False) as output:
            assert output.readline() == b"first\n"
            assert [int(line[-9:]) for line in output] == list(range(count))
        assert process.wait(PATIENCE) == 0


def test_failures_are_named_and_summed_up_and_the_rest_goes_on(start):
    script = b"echo a\necho half; echo 'bad\033[0m' >&2; exit 3\nkill -9 $$\nexit 1\necho b"
    result = start().cli("map", "sh", input=script)
    assert (result.returncode, result.stdout) == (1, b"a\nb\n")
    assert re.search(rb"line 2: failed: .*\(EXIT_CODE\): bad\\u001b\[0m\n", result.stderr)
    assert b"2 tasks succeeded and 3 failed (EXIT_CODE: 2, SIGNAL: 1)" in result.stderr


def test_json_has_a_line_for_every_input(start):
    result = start().cli("map", "sh", "--json", input=b"exit 1\ntrue")
    entries = map(json.loads, result.stdout.splitlines())
    assert [(entry["input"], entry["task"]["state"]) for entry in entries] == [
        ("line 1", "TASK_STATE_FAILED"), ("line 2", "TASK_STATE_SUCCEEDED")]


def test_files_of_any_name_go_to_a_folder(start, tmp_path):
    generator = random.Random(2)
    files = {"[a,b]": b"", "two words": b"text", "\udcff": b"x", "stats": b"y",
             "-dash": generator.randbytes(5 << 20)}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    result = start().cli("map", "gzip", "-o", "new/out", "--suffix", ".gz", "--", *files,
                         cwd=tmp_path)
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")
    outputs = (tmp_path / "new/out").iterdir()
    assert {file.stem: gzip.decompress(file.read_bytes()) for file in outputs} == files


def test_the_first_word_is_a_file_unless_it_is_a_handler(start, tmp_path):
    server = start()
    (tmp_path / "size").write_text("12345")
    (tmp_path / "b").write_text("b")
    assert server.cli("map", "./size", "b", cwd=tmp_path).stdout == b"12345b"
    assert server.cli("map", "size", "b", cwd=tmp_path).stdout == b"1\n"


def test_a_file_may_be_a_pipe(start, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    with mapping(start(), tmp_path / "fifo") as process:
        (tmp_path / "fifo").write_bytes(b"x" * 200_000)
        assert process.communicate(timeout=PATIENCE) == (b"x" * 200_000, b"")


def test_a_mistake_in_the_files_is_found_before_anything_runs(start, tmp_path):
    server = start()
    (tmp_path / "sub").mkdir()
    for name in ("a", "sub/a"):
        (tmp_path / name).write_text("kept")
    for arguments, naming in [
            ("gzp a", "neither a file nor a handler; the handlers are default, gzip"),
            ("a missing", "missing: No such file"),
            ("a sub", "sub: Is a directory"),
            ("a sub/a -o out", "would both be written to out/a"),
            ("gzip a -o sub/..", "would replace the input a"),
            ("a -o sub/a", "--out-dir"),
            ("a -o out --suffix /../x", "--suffix")]:
        result = server.cli("map", *arguments.split(), cwd=tmp_path)
        assert result.returncode == 2 and naming in result.stderr.decode(), result.stderr
    assert server.stats().task_count == 0


def test_an_oversize_input_fails_alone(start):
    text = b"\n".join([b"a", b"x" * 101, b"b", b"x" * (5 << 20), b"c"])
    result = start(limits={"payload_size": 100}).cli("map", input=text)
    assert (result.returncode, result.stdout) == (1, b"a\nb\nc\n")
    assert sorted(re.findall(rb"line (\d): .*payload_size", result.stderr)) == [b"2", b"4"]


@pytest.mark.parametrize("settings, reason", [
    ({"queue_capacity": 2}, b"POOL_FULL"),
    ({"queue_capacity": 2, "rejection": "discard"}, b"POOL_FULL"),
    ({"queue_capacity": 2, "rejection": "discard_oldest"}, b"POOL_FULL"),
    ({"limits": {"pending_count": 5}}, b"PENDING_LIMIT")])
def test_it_backs_off_and_runs_each_task_once(start, settings, reason):
    server = start(**settings)
    server.update(paused=True)
    with mapping(server, "--jobs", "50", input=numbers(300)) as process:
        assert b"is paused" in process.stderr.readline()
        assert re.search(b"backing off.*" + reason, process.stderr.readline())
        server.update(paused=False)
        assert process.communicate(timeout=PATIENCE) == (numbers(300), b"")
        assert process.returncode == 0
    assert server.stats().completed_task_count == 300


def test_it_waits_for_a_pool_that_others_have_filled(start):
    server = start(core_size=1, queue_capacity=0)
    blocker = server.submit("sh", b"exec sleep 1000", wait=False)
    with mapping(server, input=b"a\nb\n") as process:
        eventually(lambda: server.stats().rejected_task_count >= 2)
        server.cancel(blocker)
        assert process.communicate(timeout=PATIENCE)[0] == b"a\nb\n"


def test_it_fills_the_queue_of_a_pool_that_grows_only_then(start):
    server = start(core_size=1, max_size=3, queue_capacity=4)
    with mapping(server, "sh", input=b"exec sleep 1000\n" * 20):
        eventually(lambda: server.stats().active_count == 3)
        assert server.stats().rejected_task_count == 0


def test_a_refusal_that_every_task_would_meet_is_said_once(start):
    result = start().cli("map", "--param", "x=1", input=numbers(5000))
    assert result.returncode == 3
    assert result.stderr.count(b"INVALID_REQUEST") == 1


def test_json_names_the_inputs_that_met_such_a_refusal(start):
    result = start().cli("map", "--json", "--param", "x=1", input=b"a\n")
    entry = json.loads(result.stdout)
    assert (entry["input"], entry["refusal"]["reason"]) == ("line 1", "INVALID_REQUEST")


def test_a_shutdown_stops_it_once_admitted_tasks_have_finished(start, tmp_path):
    server = start()
    with mapping(server, "sh", input=f"{until(tmp_path / 'go')}; echo a\n".encode()) as process:
        eventually(lambda: server.stats().active_count == 1)
        server.call("Shutdown")
        process.stdin.write(b"echo b\n")
        eventually(lambda: server.stats().rejected_task_count == 1)
        (tmp_path / "go").touch()
        assert process.wait(PATIENCE) == 3
        assert process.stdout.read() == b"a\n"
        assert b"POOL_SHUT_DOWN" in process.stderr.read()


def test_a_server_that_dies_is_reported(start):
    server = start()
    with mapping(server, input=b"a\n") as process:
        assert process.stdout.readline() == b"a\n"
        server.process.kill()
        server.process.wait(PATIENCE)
        assert process.wait(PATIENCE) == 3
        assert b"cannot reach the server" in process.stderr.read()


@pytest.fixture
def restartable(serve, tmp_path):
    """Starts a server with one thread, at the address and in the folder of the one before."""
    def start_server(**pool):
        return serve({"handlers": HANDLERS, "data_dir": str(tmp_path / "data"),
                      "pools": {"default": {"core_size": 1, **pool}}},
                     listen=f"unix:{tmp_path}/socket")
    return start_server


def test_what_a_draining_server_refuses_is_sent_to_the_next(restartable, tmp_path):
    server = restartable()
    with mapping(server, "sh", input=f"{until(tmp_path / 'go')}; echo a\n".encode()) as process:
        eventually(lambda: server.stats().active_count == 1)
        server.process.terminate()
        server.await_log("draining")
        process.stdin.write(b"echo b\n")
        eventually(lambda: server.stats().rejected_task_count == 1)
        (tmp_path / "go").touch()
        assert server.process.wait(PATIENCE) == 0
        restartable()
        assert process.communicate(b"echo c\n", PATIENCE)[0] == b"a\nb\nc\n"
        assert process.returncode == 0


def test_a_task_that_stays_stored_is_awaited_after_the_restart(restartable):
    server = restartable(durable=True, rate="1/h")
    with mapping(server, input=b"a\nb\n") as process:
        assert process.stdout.readline() == b"a\n"
        eventually(lambda: server.stats().queue_depth == 1)
        assert server.terminate() == 0
        server = restartable(durable=True)
        assert (process.communicate(timeout=PATIENCE)[0], process.returncode) == (b"b\n", 0)
    assert len(server.call("ListTasks").tasks) == 2


def test_after_a_crash_it_goes_on_but_repeats_no_task_that_may_have_run(restartable):
    server = restartable()
    with mapping(server, "sh", input=b"exec sleep 1000\n") as process:
        eventually(lambda: server.stats().active_count == 1)
        server.crash()
        assert b"may have run the task" in process.stderr.readline()
        restartable()
        assert process.communicate(b"echo b\n", PATIENCE)[0] == b"b\n"
        assert process.returncode == 1


def test_a_signal_cancels_what_was_sent_even_when_nobody_reads_the_output(start):
    server = start()
    script = b"head -c 1000000 /dev/zero\n" + b"exec sleep 1000\n" * 4
    with mapping(server, "sh", input=script) as process:
        assert process.stdout.read(1) == b"\0"
        eventually(lambda: server.stats().task_count == 5)
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == -signal.SIGINT
    eventually(lambda: [state(task) for task in server.call("ListTasks").tasks]
               == ["SUCCEEDED"] + ["CANCELLED"] * 4)
