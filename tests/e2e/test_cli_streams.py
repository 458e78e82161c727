"""`submit --stream`, `task watch`, and `map` on large files and trees."""

import json
import os
import random
import re
import signal
import subprocess

import pytest
from harness import BINARY, PATIENCE, eventually
from programs import only, sh, worker
from pty_harness import Terminal

LARGE = random.Random(1).randbytes(17 << 20)


def start(server, *arguments, **options):
    return subprocess.Popen([BINARY, *arguments, "--address", server.address],
                            stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, **options)


def test_a_stream_goes_past_the_limits_of_submit_and_can_be_fetched_later(serve):
    server = serve(only(sh("cat; echo log >&2"), limits={"payload_size": 9, "output_size": 9}))
    done = server.cli("submit", "--stream", input=LARGE)
    assert (done.returncode, done.stdout == LARGE, done.stderr) == (0, True, b"log\n")
    (task,) = server.call("ListTasks").tasks
    for command in (["watch", task.id], ["get", task.id, "--output"]):
        is_whole = server.cli("task", *command).stdout == LARGE
        assert is_whole
    events = server.cli("task", "watch", task.id, "--json").stdout.splitlines()
    assert json.loads(events[-1])["task"]["state"] == "TASK_STATE_SUCCEEDED"
    assert server.cli("submit", "nobody", "--stream", input=LARGE).returncode == 3


@pytest.mark.parametrize("to_file", [True, False])
def test_two_attempts_are_never_passed_on_as_one_output(serve, gate, tmp_path, to_file):
    script = (f"if mkdir tried 2>&-; then echo wrong one; head -c1 {gate.fifo} >/dev/null; exit 1; "
              "fi; echo right")
    server = serve(only(sh(script, retry={"max_attempts": 2, "initial_backoff": "1ms"})))
    out = tmp_path / "out"
    with out.open("wb") as file, start(server, "submit", "--stream",
                                       stdout=file if to_file else subprocess.PIPE) as process:
        eventually(out.read_bytes if to_file else process.stdout.readline)
        gate.release()
        printed, complaint = process.communicate(timeout=PATIENCE)
    if to_file:
        assert (process.returncode, out.read_bytes()) == (0, b"right\n")
    else:
        assert (process.returncode, printed) == (1, b"") and b"starts the output again" in complaint


def test_a_terminal_shows_progress_and_whole_printable_characters(serve):
    server = serve(only(worker()))
    task = server.submit(wait=False, payload=rb"""
say(None, progress=0.5, message="page 4 \x1b[31m"); await_file("go")
say(None, chunk=chunk(b"\x1b[2J \xe2\x82")); time.sleep(0.05); reply = answer(b"\xac")""")
    with Terminal(server, "task", "watch", task.id) as terminal:
        terminal.expect(re.compile(r"█{15}░{15} +50%  page 4 \\u001b"))
        (server.folder / "go").touch()
        assert terminal.wait() == 0 and "\\u001b[2J €\r\n" in terminal.text()


@pytest.mark.parametrize("to_folder", [True, False])
def test_map_takes_files_of_any_size_in_order(serve, tmp_path, to_folder):
    server = serve(only(sh("cat"), limits={"payload_size": 1000}))
    files = {"a": b"small", "b": LARGE, "c": b"x" * 1001, "d": b"last"}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    done = server.cli("map", *files, *["-o", "out"] * to_folder, cwd=tmp_path)
    outputs = [path.read_bytes() for path in sorted(tmp_path.glob("out/*"))] or [done.stdout]
    assert (done.returncode, b"".join(outputs) == b"".join(files.values())) == (0, True)


def test_map_keeps_a_tree_shows_logs_and_fails_a_long_name_alone(serve, tmp_path):
    server = serve(only(sh("cat; echo warning >&2")))
    names = ["in/a/x.txt", "in/b/x.txt", "in/new\nline", "in/" + "n" * 255]
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    listing = subprocess.check_output(["find", "in", "-print0"], cwd=tmp_path)
    done = server.cli("map", "--files-from", "-", "-0", "-o", "out", "--out-name",
                      "{dir}/{stem}.{ext}.copy", input=listing, cwd=tmp_path)
    assert (done.returncode, done.stderr.count(b"warning\n")) == (1, 3)
    assert b"File name too long" in done.stderr
    written = {str(path.relative_to(tmp_path)): path.read_text()
               for path in (tmp_path / "out").rglob("*") if path.is_file()}
    assert written == {"out/in/a/x.txt.copy": names[0], "out/in/b/x.txt.copy": names[1],
                       "out/in/new\nline..copy": names[2]}


@pytest.mark.parametrize("arguments, listing, code, said", [
    (["--files-from", "-"], b"\xef\xbb\xbfa\r\n\r\n", 0, b""),
    (["--files-from", "-"], b"", 0, b""),
    (["--files-from", "-"], b"a\0", 2, b"add -0"),
    (["a", "--out-name", "{base}"], b"", 2, b"{stem}"),
    (["a", "--out-name", "{name}"], b"", 2, b"replace the input"),
    (["a", "-o", "out", "--out-name", "../{name}.b"], b"", 2, b"outside --out-dir"),
    (["a", "--skip-existing"], b"", 2, b"needs --out-dir")])
def test_a_list_or_a_pattern_is_taken_or_its_fault_is_named(serve, tmp_path, arguments, listing,
                                                            code, said):
    (tmp_path / "a").write_text("A")
    done = serve().cli("map", *arguments, input=listing, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (code, b"A" * (code == 0 and listing != b""))
    assert said in done.stderr


def test_an_interrupted_map_says_what_is_left_and_resumes(serve, gate, tmp_path):
    server = serve(gate.config(core_size=1))
    for name in "abcde":
        (tmp_path / name).write_text(name)
    command = ["map", *"abcde", "-o", "out", "--skip-existing"]
    gate.release(2)
    with start(server, *command, cwd=tmp_path) as process:
        eventually(lambda: (tmp_path / "out/b").exists() and len(gate.arrived()) == 3)
        process.send_signal(signal.SIGINT)
        assert b"3 files left; resume with --skip-existing" in process.communicate()[1]
    eventually(lambda: server.metrics()["threadmill_pending_tasks"] == 0)
    gate.release()
    assert b"skipping 2 files" in server.cli(*command, cwd=tmp_path).stderr
    assert sorted(os.listdir(tmp_path / "out")) == list("abcde")


def test_a_missing_output_lists_what_was_written_instead(serve):
    server = serve(only(sh("touch out-0.png out-1.png", input_file="in", output_file="out.png")))
    assert server.submit().failure.message.endswith('it wrote "out-0.png", "out-1.png"')
