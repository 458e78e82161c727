"""What is particular to Node's remote workers. node_remote_tasks.mjs is their side."""

import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from harness import PATIENCE, eventually
from node_programs import installed, runner
from programs import await_line, failure, output, status
from remote import Latch, Program, Supervisor, act, config, reconnect


@pytest.fixture
def work(node, tmp_path):
    """Starts one supervisor, on a fresh copy of its module, and kills it after the test."""
    installed(node, "remote_tasks.mjs")
    program = Program(runner(node), installed(node, "node_remote_tasks.mjs"), node.folder, node.env)
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(contextlib.closing(
            Supervisor(program, tmp_path / "log", *arguments, **options)))


@pytest.fixture
def latch(tmp_path):
    return Latch(tmp_path / "latch")


def child_pid(server):
    return json.loads(output(act(server, "describe")))["pid"]


@pytest.mark.parametrize("how", ["computing", "awaiting"])
def test_a_task_and_what_it_started_end_with_a_killed_supervisor(serve, work, latch, how):
    server = serve(config())
    supervisor = work(server.address)
    act(server, "linger", f"{how} {latch}", wait=False)
    pids = latch.await_pids("started", 2)
    supervisor.process.kill()
    eventually(lambda: all(status(pid)[0] in (None, "Z") for pid in pids))


def test_a_request_that_a_dead_child_never_read_is_no_attempt(serve, work, latch):
    server = serve(config())
    work(server.address, "--concurrency", 2)
    running = act(server, "wait", latch, wait=False)
    [pid] = latch.await_pids("started")
    os.kill(pid, signal.SIGSTOP)
    eventually(lambda: status(pid)[0] == "T")
    unread = act(server, "echo", "unread", wait=False)
    eventually(lambda: server.stats().running_task_count == 2)
    os.kill(pid, signal.SIGKILL)
    assert failure(server.result(running)) == ("WORKER_DIED", signal.SIGKILL)
    unread = server.result(unread)
    assert (output(unread), unread.attempt_count) == (b"unread", 1)


def test_an_uncaught_exception_is_in_the_log_of_each_task_that_it_ends(serve, work, latch):
    server = serve(config(act={"retry_neighbours": False}))
    work(server.address, "--concurrency", 2)
    neighbour = act(server, "wait", latch, wait=False)
    latch.await_pids("started")
    for task in act(server, "throw_later"), server.result(neighbour):
        assert failure(task) == ("WORKER_DIED", 1) and b"nothing catches this" in task.log


def test_a_child_that_loads_new_code_is_announced_with_its_version(serve, work, node):
    server = serve(config())
    supervisor = work(server.address)
    pid = child_pid(server)
    [old] = server.stats().workers
    module = Path(node.folder / "node_remote_tasks.mjs")
    code = module.read_text()
    module.write_text("not JavaScript")
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: "SyntaxError" in supervisor.log)
    module.write_text(code + "ACTIONS.echo = () => 'new';")
    assert output(act(server, "echo", "old")) == b"new"
    [new] = server.stats().workers
    assert new.version != old.version


def test_a_spilled_output_and_a_long_log_reach_a_restarted_server(serve, work, latch, tmp_path):
    settings = config(data_dir=str(tmp_path / "data"))
    server = serve(settings)
    supervisor = work(server.address)
    task = act(server, "spill", latch, wait=False)
    await_line(server, task)
    server.crash()
    latch.release()
    eventually(lambda: "\n19999\n" in supervisor.log)
    task = reconnect(serve(settings, listen=server.address)).result(task)
    assert output(task) == b"".join(bytes([i]) * 100_000 for i in range(40)) + b"end"
    assert task.log.endswith(b"".join(b"%d\n" % i for i in range(10_000, 20_000)))


def test_an_output_that_cannot_be_spilled_fails_only_its_task(serve, work, tmp_path):
    server = serve(config(), listen=f"unix:{tmp_path}/socket")
    work(server.address, TMPDIR=tmp_path / "absent")
    task = act(server, "large", 2)
    assert failure(task)[0] == "OUTPUT_TOO_LARGE" and "ENOENT" in task.failure.message
    assert len(output(act(server, "large", 1))) == 1 << 20


@pytest.mark.parametrize("flags, code, words", [
    ("--app main", 2, "--app needs --connect"),
    ("--connect unix:none", 2, "--connect needs --app"),
    ("--connect unix:none,nowhere --app main", 2, '--connect is "nowhere"; write HOST:PORT'),
    ("--connect unix:none --app main --processes 0", 2, '--processes is "0"'),
    ("--connect unix:none --app main --handler add", 1, "leave out --handler"),
    ("--connect unix:none --app main --token-file absent", 1, '--token-file is "absent"'),
    ("--connect unix:none --app main --tls-ca-file absent", 1, "cannot use the TLS files absent"),
])
def test_a_bad_flag_is_named(node, flags, code, words):
    command = runner(node, f"{installed(node, 'remote_tasks.mjs')}:app", *flags.split())
    done = subprocess.run(command, cwd=node.folder, env=node.env, capture_output=True, text=True,
                          timeout=PATIENCE)
    assert done.returncode == code and words in done.stderr, done.stderr
