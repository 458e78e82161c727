"""An attempt starts clean and leaves nothing behind, however it ends."""

import contextlib
import itertools
import os
import random
import subprocess
import sys

import grpc
import pytest
from harness import eventually, state
from programs import await_line, children, exists, failure, only, output, sh, status, worker

AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups",
             "--inh-caps=+dac_override", "--ambient-caps=+dac_override"] * (os.geteuid() == 0)
LARGE = random.Random(3).randbytes(4 << 20)


def descriptors(server):
    """By its own count, since only root may list them."""
    return server.metrics()["process_open_fds"]


@pytest.fixture
def confined(serve, tmp_path):
    """Like `serve`, but with TMPDIR at `server.scratch`, and never as root, whom limits spare."""
    (tmp_path / "scratch").mkdir()

    def start(config):
        server = serve(config, launcher=AS_NOBODY,
                       env={**os.environ, "TMPDIR": str(tmp_path / "scratch")})
        server.scratch = tmp_path / "scratch"
        return server
    return start


@contextlib.contextmanager
def limited(server, name, soft):
    """Lowers one of a confined server's limits for a while."""
    def prlimit(*arguments):
        return subprocess.check_output(
            [*AS_NOBODY, "prlimit", f"--pid={server.process.pid}", *arguments], text=True).strip()
    before = prlimit(f"--{name}", "--output=SOFT", "--noheadings")
    prlimit(f"--{name}={soft}:")
    try:
        yield
    finally:
        prlimit(f"--{name}={before}:")


def test_a_large_payload_cannot_deadlock_against_output_or_log(serve):
    task = serve(only(sh("head -c 1M /dev/zero; head -c 1M /dev/zero >&2; cat"))).submit(
        payload=LARGE)
    assert output(task) == bytes(1 << 20) + LARGE


@pytest.mark.parametrize("script", ["echo ok", "exec <&-; sleep 0.05; echo ok",
                                    "echo ok; exec >&- 2>&-; cat >/dev/null"])
def test_a_child_may_ignore_or_close_its_pipes(serve, script):
    assert output(serve(only(sh(script))).submit(payload=LARGE)) == b"ok\n"


def test_a_grandchild_that_holds_the_input_is_killed_when_the_child_exits(serve):
    server = serve(only(sh("exec 3<&0; sleep 600 <&3 >&- 2>&- & echo $!")))
    task = server.submit(payload=LARGE)
    assert not exists(output(task))


def test_a_group_that_ignores_term_is_killed_whole(serve):
    server = serve(only(sh("trap '' TERM; sleep 600 & echo $$ $! >&2; wait", kill_grace="50ms")))
    task = server.submit(wait=False)
    pids = await_line(server, task).split()
    assert state(server.cancel(task)) == "CANCELLED"
    assert [exists(pid) for pid in pids] == [False, False]


def test_a_timeout_at_any_moment_of_the_start_reaches_the_whole_group(serve):
    server = serve(only(sh("sleep 600; true", kill_grace="100ms"), core_size=4))
    tasks = [server.submit(wait=False, timeout={"nanos": 1 + i * 50_000}) for i in range(60)]
    assert {state(server.result(task)) for task in tasks} == {"TIMED_OUT"}
    assert children(server) == set()


@pytest.mark.parametrize("launcher", ["setsid", "env -i setsid", "setsid -f setsid -f"])
def test_a_daemon_ends_with_its_task_and_with_no_other(serve, gate, launcher):
    script = (f"mkfifo up; {launcher} sh -c 'echo $$ >up; exec sleep 600' >&- 2>&- & cat up >&2; "
              f"head -c1 {gate.fifo}")
    server = serve({"pools": {"default": {"core_size": 2}},
                    "handlers": {"default": sh(script), "other": sh("setsid -f true")}})
    task = server.submit(wait=False)
    pid = await_line(server, task)
    assert state(server.submit("other")) == "SUCCEEDED" and exists(pid)
    gate.release()
    assert state(server.result(task)) == "SUCCEEDED" and not exists(pid)


def test_reaping_orphans_never_steals_an_exit_status(serve):
    server = serve(only(sh('(true &); (setsid true &); exit "$1"', "{code}", params={"code": None}),
                        core_size=8))
    tasks = {code: server.submit(wait=False, params={"code": str(code)}) for code in range(1, 200)}
    for code, task in tasks.items():
        assert failure(server.result(task)) == ("EXIT_CODE", code)
    eventually(lambda: not children(server))


def test_a_child_starts_clean_even_if_the_server_did_not(serve):
    spoil = ["sh", "-c", 'exec "$@" <&- >&-', "sh", "prlimit", "--nofile=500:1000",
             "env", "--ignore-signal=CHLD,HUP", "--block-signal=USR1"]
    handlers = {"signals": {"command": ["grep", "^Sig[BI]", "/proc/self/status"]},
                "files": sh("exec >&2; ls /proc/$$/fd; ulimit -n; cat; exit 7")}
    with open(os.devnull) as inherited:
        server = serve({"handlers": handlers}, launcher=spoil, pass_fds=[inherited.fileno()])
    assert output(server.submit("signals")).split()[1::2] == [b"0" * 16] * 2
    task = server.submit("files", b"in")
    assert (failure(task), task.log) == (("EXIT_CODE", 7), b"0\n1\n2\n500\nin")


@pytest.mark.parametrize("launcher", [[], AS_NOBODY], ids=["as_is", "unprivileged"])
def test_a_child_cannot_read_the_servers_environment(serve, launcher):
    handler = sh("cat /proc/$PPID/environ /proc/$PPID/task/*/environ; echo $PASSED",
                 pass_env=["PASSED"])
    server = serve(only(handler), launcher=launcher,
                   env={**os.environ, "DATABASE_URL": "s3cret", "PASSED": "on"})
    assert output(server.submit()).strip(b"\0") == b"on\n"


def test_a_child_cannot_open_the_servers_memory_or_descriptors(serve):
    handler = sh("for file in mem fd/2; do (exec </proc/$PPID/$file) && echo $file; done; true")
    # With no capability, root is held to the rules for any other user.
    launcher = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] * (os.geteuid() == 0)
    assert output(serve(only(handler), launcher=launcher).submit()) == b""


def test_no_ending_leaves_a_process_descriptor_or_folder(serve, tmp_path):
    scratch, kept = tmp_path / "scratch", tmp_path / "kept"
    scratch.mkdir()
    kept.mkdir(0o750)
    (kept / "file").touch()
    server = serve(only({"command": ["sh", "in"], "input_file": "in", "output_file": "out",
                         "kill_grace": "20ms"}, limits={"output_size": 10}),
                   env={**os.environ, "TMPDIR": str(scratch)})
    server.submit()
    before = descriptors(server)
    for script, ending in [
            ("touch out; sleep 600 >&- 2>&- &", "SUCCEEDED"),
            (f"touch out; ln -s {kept} link; mkdir -p a/b; chmod 0 a/b a", "SUCCEEDED"),
            ("(while :; do : >$((i += 1)); done) >&- 2>&- & sleep 0.02", "FAILED"),
            ('rm -r "$PWD"', "FAILED"),
            ("kill -KILL 0", "FAILED"),
            ("seq 100 >out", "FAILED"),
            ("trap '' TERM; sleep 600 | sleep 600", "TIMED_OUT")]:
        timeout = {"nanos": 50_000_000 if ending == "TIMED_OUT" else 0}
        assert state(server.submit(payload=script.encode(), timeout=timeout)) == ending, script
        assert (children(server), os.listdir(scratch)) == (set(), []), script
        eventually(lambda: descriptors(server) <= before)
    assert (os.listdir(kept), kept.stat().st_mode & 0o777) == (["file"], 0o750)


@pytest.mark.parametrize("handler, payload", [
    (sh("trap '' TERM HUP; echo $$ >&2; exec sleep 600"), b""),
    (worker(), b"print(os.getpid()); time.sleep(600)")], ids=["command", "worker"])
def test_children_die_with_a_server_that_is_killed_outright(serve, tmp_path, handler, payload):
    server = serve(only(handler), env={**os.environ, "TMPDIR": str(tmp_path)})
    pid = await_line(server, server.submit(payload=payload, wait=False))
    server.process.kill()
    server.process.wait()
    eventually(lambda: status(pid)[0] in (None, "Z"))


@pytest.mark.parametrize("handler", [{"command": ["cat"], "input_file": "in"}, worker(max_tasks=1)],
                         ids=["command", "worker"])
def test_a_process_that_cannot_be_made_fails_its_task(confined, handler):
    server = confined(only(handler))
    output(server.submit())
    with limited(server, "nproc", 1):
        # A worker that was already loaded takes one more task.
        task = [server.submit() for _ in range(2)][-1]
        assert failure(task) == ("START_FAILED", 0)
        assert "Resource temporarily unavailable" in task.failure.message
    eventually(lambda: state(server.submit()) == "SUCCEEDED")
    server.close()
    assert os.listdir(server.scratch) == []


def test_running_out_of_descriptors_at_any_step_fails_the_task_and_leaves_nothing(confined):
    server = confined(only({"command": ["sh", "in"], "input_file": "in", "output_file": "out"}))
    # UBSan needs descriptors of its own the first time that it meets a type.
    assert [state(server.submit(payload=script)) for script in (b">out", b"true")] == [
        "SUCCEEDED", "FAILED"]
    for limit in itertools.count(8):
        with limited(server, "nofile", limit):
            task = server.submit(payload=b"printf enough >out")
        assert (children(server), os.listdir(server.scratch)) == (set(), [])
        if task.output == b"enough":
            break
        assert failure(task)[0] == "START_FAILED" and "Too many open files" in task.failure.message
    assert limit > 8


def test_a_thread_that_cannot_be_made_is_a_refusal(confined):
    server = confined(only({"command": ["cat"]}))
    server.stats()
    with limited(server, "nproc", 1), pytest.raises(grpc.RpcError) as caught:
        server.submit()
    assert caught.value.code().name == "RESOURCE_EXHAUSTED"
    assert output(server.submit(payload=b"again")) == b"again"


def test_a_child_is_scheduled_as_the_server_was_started(serve):
    script = "import os; print(os.sched_getscheduler(0))"
    server = serve({"handlers": {"default": {"command": [sys.executable, "-c", script]}}})
    assert int(server.submit().output) == os.sched_getscheduler(0)
