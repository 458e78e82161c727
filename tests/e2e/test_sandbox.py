"""What the kernel enforces for a sandboxed program. On a kernel before Linux 6.12 the server
refuses these configurations, and the tests fail with its message."""

import ctypes
import errno
import json
import os
import socket
import sys
import tempfile
from pathlib import Path

import pytest
from harness import Server, eventually, run
from programs import await_line, exists, failure, only, output, sh, worker

NOTE = "it was sandboxed; the keys sandbox.read, sandbox.write and sandbox.network"
LANDLOCK_CREATE_RULESET = 444
LANDLOCK_VERSION = ctypes.CDLL(None).syscall(LANDLOCK_CREATE_RULESET, None, 0, 1)
# The capability lets the server reach its program in a checkout that is root's.
AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups",
             "--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
LAUNCHERS = {"root": [], "nobody": AS_NOBODY} if os.geteuid() == 0 else {"user": []}


def shell(**sandbox):
    """A command that runs its payload."""
    return sh('eval "$(cat)"', sandbox=sandbox)


def python(**sandbox):
    return {"command": [sys.executable, "-IS", "-"], "sandbox": sandbox}


@pytest.fixture(scope="module", params=LAUNCHERS)
def server(request):
    """Its folder is open to everyone, so that only the sandbox refuses."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for part in ("fonts", "out"):
            (folder / part).mkdir()
        for file in ("admin-tokens", "fonts/serif"):
            (folder / file).write_text("content\n")
        for path in (folder, *folder.rglob("*")):
            path.chmod(0o777)
        handlers = {"default": shell(), "wide": shell(read=["fonts", "/proc"], write=["out"]),
                    "free": sh('eval "$(cat)"'), "python": python(),
                    "online": python(network=True), "signals": shell(signals=True),
                    "writer": python(write=["out"]),
                    "files": sh(". ./in", input_file="in", output_file="out", sandbox=True)}
        config = {"handlers": handlers, "data_dir": "data", "pools": {"default": {"core_size": 2}},
                  "auth": {"admin_token_file": "admin-tokens"}}
        started = Server(folder, config, launcher=LAUNCHERS[request.param])
        yield started
        started.close()


def does(server, script, handler="default"):
    return output(server.submit(handler, script.encode())).decode()


def is_denied(server, script, handler="default"):
    task = server.submit(handler, script.encode())
    assert failure(task)[0] == "EXIT_CODE" and NOTE in task.failure.message
    return b"Permission denied" in task.log or b"Operation not permitted" in task.log


@pytest.mark.parametrize("script", [
    "cat admin-tokens", "cat threadmill.yaml", "ls data", "wc data/journal.db", "cat fonts/serif",
    "ls /tmp", "cat /proc/$PPID/cmdline", ": >>admin-tokens", ": >out/a", "kill -0 $PPID"])
def test_what_a_plain_command_may_do_is_denied(server, script):
    does(server, script, "free")
    assert is_denied(server, script)


def test_the_keys_widen_it(server):
    assert does(server, "echo a >out/b; mv out/b out/c; cat fonts/serif out/c", "wide") == (
        "content\na\n")
    assert is_denied(server, "echo a >fonts/serif", "wide")
    assert is_denied(server, "import os; os.truncate('admin-tokens', 0)", "python")
    does(server, "kill -0 $PPID", "signals")


def test_it_can_use_pipes_devices_and_its_own_children(server):
    script = ("echo a | cat /dev/stdin >/dev/stdout && head -c1 /dev/urandom >/dev/null && "
              "{ sleep 600 & kill $!; }")
    assert does(server, script) == "a\n"


def test_it_has_no_descriptor_or_capability_of_the_servers(server):
    assert does(server, "ls /proc/self/fd", "wide").split() == ["0", "1", "2", "3"]
    held = does(server, "grep CapPrm /proc/self/status", "wide").split()[1]
    assert int(held, 16) in (0, 2)  # Root keeps CAP_DAC_OVERRIDE.


def test_another_tasks_scratch_folder_and_environment_are_closed(server):
    script = b"echo private >$TMPDIR/a; echo $TMPDIR $$ >&2; exec sleep 600"
    other = server.submit("wide", script, wait=False)
    folder, pid = await_line(server, other).decode().split()
    for path in (f"{folder}/a", f"/proc/{pid}/environ"):
        assert does(server, f"cat {path}", "free")
        assert is_denied(server, f"cat {path}", "wide")
    server.result(server.cancel(other))


def test_each_task_starts_with_an_empty_home(server):
    for leftover in ("mkdir -p a/b; chmod 0 a", "touch .a", "chmod 500 .", "touch a"):
        assert does(server, f'cd; [ "$HOME" = "$TMPDIR" ] && ls -A && {leftover}') == ""


def test_no_task_gets_the_folder_of_a_process_that_outlived_its_own_task(server):
    daemon = ("import os, resource, time\n"
              "resource.setrlimit(resource.RLIMIT_RSS, (0, 0))\n"
              "if os.fork() == 0:\n"
              "    os.setsid(); print(os.getpid(), os.environ['TMPDIR'], flush=True)\n"
              "    os.closerange(0, 3); os.mkdir(os.environ['TMPDIR'] + '/a'); time.sleep(600)\n"
              "while not os.listdir(os.environ['TMPDIR']): time.sleep(0.002)")
    pid, folder = does(server, daemon, "python").split()
    try:
        assert exists(pid) and not os.path.exists(folder)
    finally:
        os.kill(int(pid), 9)
    eventually(lambda: not exists(pid))


def test_the_server_follows_no_link_out_of_the_scratch_folder(server):
    assert does(server, "echo a >real; ln -s real out", "files") == "a\n"
    task = server.submit("files", f"ln -s {server.folder}/admin-tokens out".encode())
    assert failure(task)[0] == "OUTPUT_MISSING" and NOTE in task.failure.message


def test_every_socket_needs_the_network_key(server):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for call in (f"create_connection({listener.getsockname()})", "socket(type=s.SOCK_DGRAM)",
                     "socket()", "socket(s.AF_UNIX)"):
            assert is_denied(server, f"import socket as s; s.{call}", "python")
            does(server, f"import socket as s; s.{call}", "online")
    assert is_denied(server, "import socket as s; s.socket(proto=s.IPPROTO_MPTCP)", "python")
    io_uring = ("import ctypes; ctypes.CDLL(None, use_errno=True).syscall(425, 1, 0)\n"
                "print(ctypes.get_errno())")
    assert does(server, io_uring, "python") == f"{errno.ENOSYS}\n"
    does(server, "import socket; socket.socketpair(); socket.if_nameindex()", "python")


@pytest.mark.parametrize("address, first_version", [("\0{}/socket", 6), ("{}/socket", 9)],
                         ids=["abstract", "path"])
def test_with_write_other_unix_sockets_are_closed_from_the_version_that_the_manual_names(
        server, address, first_version):
    with socket.create_server(address.format(server.folder), family=socket.AF_UNIX) as peer:
        for path in server.folder.glob("socket"):
            path.chmod(0o777)
        script = f"import socket as s; s.socket(s.AF_UNIX).connect({peer.getsockname()!r})"
        if LANDLOCK_VERSION >= first_version:
            assert is_denied(server, script, "writer")
        else:
            does(server, script, "writer")


def test_a_payload_on_disk_can_be_opened_as_dev_stdin(serve):
    server = serve(only({"command": ["wc", "-c", "/dev/stdin"], "sandbox": True}))
    replies = server.run(*[b"x" * 2**20] * 8)
    assert b"".join(reply.event.output.data for reply in replies).split()[0] == b"%d" % 2**23


def test_a_replaced_program_runs_at_once_unless_it_leads_to_a_secret(serve, tmp_path):
    def deploy(word):
        (tmp_path / word).write_text(f"echo {word}")
        (tmp_path / word).replace(script)

    script = tmp_path / "script"
    deploy("one")
    server = serve(only({"command": ["sh", str(script)], "sandbox": True}))
    assert does(server, "") == "one\n"
    deploy("two")
    assert does(server, "") == "two\n"
    script.unlink()
    script.symlink_to(server.config_file)
    task = server.submit()
    assert failure(task)[0] == "START_FAILED" and "the secrets in" in task.failure.message


def test_a_worker_reads_only_its_own_part_of_proc(serve):
    server = serve(only(worker(sandbox=True)))
    does(server, "open('/proc/self/stat').read()")
    task = server.submit(payload=b"open(f'/proc/{os.getppid()}/stat')")
    assert failure(task)[0] == "WORKER_DIED" and b"PermissionError" in task.log


def test_a_worker_that_cannot_load_says_that_it_was_sandboxed(serve):
    task = serve(only(worker("open('threadmill.yaml')", sandbox=True))).submit()
    assert failure(task)[0] == "START_FAILED" and task.failure.message.count(NOTE) == 1


def test_an_app_is_sandboxed_while_it_declares_and_gets_no_token(tmp_path):
    load = "print(sorted(os.environ)); open('c.yaml')"
    (tmp_path / "c.yaml").write_text(json.dumps({"apps": {"a": worker(load, sandbox=True)}}))
    error = run("check", "c.yaml", cwd=tmp_path).stderr.decode()
    assert NOTE in error and "PermissionError" in error and "THREADMILL_REPLIES" in error
    assert "THREADMILL_TOKEN_FILE" not in error and "THREADMILL_ADDRESS" not in error


def test_a_kernel_without_landlock_refuses_the_configuration(serve):
    launcher = [sys.executable, Path(__file__).with_name("without_call.py"),
                str(LANDLOCK_CREATE_RULESET)]
    server = serve(only(sh("cat")), launcher=launcher)
    refusal = "handler default: the sandbox needs Landlock"
    assert refusal in server.reload(only(shell()), "configuration not reloaded")["error"]
    for command in (["check"], ["serve", "--listen", "127.0.0.1:0", "--config"]):
        done = run(*command, server.config_file, launcher=launcher)
        assert done.returncode == 2 and refusal in done.stderr.decode()
