"""The commands that make one call, and the rules that all commands share."""

import base64
import gzip
import json
import os
import random
import re
import signal
import socket
import subprocess

import pytest
from harness import BINARY, PATIENCE, ROOT, eventually, run, state

CONFIG = {
    "pools": {"default": {"core_size": 1, "queue_capacity": 3, "queue_order": "priority"},
              "other": {"queue_capacity": "unbounded"}},
    "handlers": {
        "default": {"builtin": "echo"},
        "bulk": {"builtin": "echo", "pool": "other"},
        "sh": {"command": ["sh"]},
        "greet": {"command": ["echo", "{a}", "{b}"], "params": {"a": {}, "b": {}}},
    },
}
COMMANDS = ["serve", "work", "check", "submit", "map", "stats", "top", "task get", "task cancel",
            "task list", "task wake", "worker list", "worker restart", "pool update", "shutdown",
            "health", "handler list", "task rerun", "schedule list", "schedule run", "replica list"]


@pytest.fixture
def server(serve):
    return serve(CONFIG)


@pytest.fixture
def nowhere(tmp_path):
    return {**os.environ, "THREADMILL_ADDRESS": f"unix:{tmp_path}/none"}


def output_of(result):
    assert result.returncode == 0, result.stderr
    return result.stdout.decode()


def error_of(result, code):
    assert result.returncode == code, result.stderr
    assert re.fullmatch(rb"threadmill: .*\n", result.stderr), "not exactly one line"
    return result.stderr.decode()


def test_version_is_the_servers(server):
    assert output_of(run("--version")) == f"threadmill {server.call('Stats').version}\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(command):
    text = output_of(run(*command.split(), "--help"))
    assert f"\n  threadmill {command}" in text.split("Examples:")[1]


@pytest.mark.parametrize("arguments, naming", [
    (["sumbit"], "sumbit"),
    (["submit", "--bogus"], "--bogus; see threadmill submit --help"),
    (["submit", "--timeout", "5"], '--timeout is "5"; write a duration with units'),
    (["submit", "--delay=-1s"], "--delay"),
    (["submit", "--priority", "2147483648"], "--priority"),
    (["submit", "--param", "width"], "NAME=VALUE"),
    (["submit", "-p", "a=1", "-p", "a=2"], '"a" twice'),
    (["submit", "\udcff"], "not UTF-8"),
    (["submit", "-p", "a=\udcff"], "not UTF-8"),
    (["submit", "--request-id", "\udcff"], "not UTF-8"),
    (["stats", "--pool", "\udcff"], "not UTF-8"),
    (["task", "get", "\udcff"], "not UTF-8"),
    (["task", "cancel", "\udcff"], "not UTF-8"),
    (["task", "cancel"], "name a task"),
    (["task", "list", "--state", "done"], "scheduled, queued, running"),
    (["pool", "update"], "name a setting"),
    (["pool", "update", "--queue-capacity", "lots"], "unbounded"),
    (["pool", "update", "--pause", "--resume"], "excludes"),
    (["map", "--jobs", "0"], "--jobs"),
    (["top", "--interval", "0s"], "--interval"),
    (["stats", "--address", "http://x"], "--address is"),
    (["serve", "--worker"], "needs a program"),
    (["serve", "--"], "name a program"),
    (["serve", "--core-size", "many"], "--core-size"),
])
def test_bad_usage_is_named_before_anything_is_sent(arguments, naming, nowhere):
    assert naming in error_of(run(*arguments, env=nowhere), 2)


@pytest.mark.parametrize("command", ["submit", "map", "stats", "top", "task get x", "task list",
                                     "task cancel x y", "pool update --pause", "shutdown"])
def test_an_unreachable_server_is_one_line(command):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        message = error_of(run(*command.split(), "--address", address), 3)
    assert f"cannot reach the server at {address}: Connection refused" in message


def test_the_flag_outranks_the_variable_and_no_proxy_is_used(server, nowhere):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{closed.getsockname()[1]}"
        env = {**nowhere, "grpc_proxy": proxy, "no_grpc_proxy": "none", "no_proxy": "none"}
        assert "default" in output_of(run("--address", server.address, "stats", env=env))


def test_check_summarizes_warns_and_refuses(tmp_path):
    file = tmp_path / "pools.yaml"
    file.write_text("pools: {slow: {core_size: 1, max_size: 2, queue_capacity: unbounded}}")
    result = run("check", file)
    assert output_of(result).startswith(f"{file} is valid; pools: default, slow; handlers: ")
    assert re.search(rb"warning: .*max_size can never be reached", result.stderr)
    file.write_text("pools:\n  slow: {cores: 1}")
    assert f"{file}:2" in error_of(run("check", file), 2)


def test_serve_takes_pool_flags_and_its_program_verbatim(serve):
    words = ["[a,b]", "--", "++", "--listen=", "", "stats"]
    server = serve(arguments=["--max-size=7", "--allow-core-timeout", "--", "printf", "<%s>",
                              *words])
    assert output_of(server.cli("submit")) == "".join(f"<{word}>" for word in words)
    settings = server.stats().settings
    assert (settings.max_size, settings.allow_core_timeout) == (7, True)


def test_submit_carries_binary_data_past_grpcs_default_limit(serve):
    payload = random.Random(1).randbytes(5 << 20)
    result = serve(arguments=["--", "gzip", "-1"]).cli("submit", input=payload)
    assert gzip.decompress(result.stdout) == payload


def test_submit_shows_a_failure_with_its_log_made_harmless(server):
    result = server.cli("submit", "sh", input=b"printf '\\033[2Jno luck' >&2; exit 4")
    assert result.returncode == 1
    assert re.fullmatch(rb"\\u001b\[2Jno luck\nthreadmill: task \S+ failed: .*4.*\(EXIT_CODE\)\n",
                        result.stderr)


def test_a_refusal_gives_its_reason(server):
    assert re.search(r"greet.*\(UNKNOWN_HANDLER\)", error_of(server.cli("submit", "nope"), 3))


def test_submits_flags_reach_the_request(server):
    server.update(paused=True)
    output_of(server.cli("submit", "-p", "a=[x,y]", "--param", "b=c=d", "greet", "--no-wait",
                         "--payload=", "--request-id", "né", "--timeout", "1m30s",
                         "--queue-timeout", "2h", "--delay", "1h", "--priority", "-3",
                         "--key", "acme", "--content-type", "a/b", input=b"x"))
    result = server.cli("shutdown", "--now", "--json")
    assert json.loads(output_of(result))["returned_tasks"][0]["request"] == {
        "handler": "greet", "payload": "", "params": {"a": "[x,y]", "b": "c=d"}, "wait": False,
        "request_id": "né", "timeout": "90s", "queue_timeout": "7200s", "delay": "3600s",
        "priority": -3, "cancel_on_leave": False, "key": "acme", "content_type": "a/b"}
    assert b"1 task handed back" in result.stderr


def test_a_task_is_submitted_read_and_cancelled_by_its_id(server):
    server.update(paused=True)
    first, second = (output_of(server.cli("submit", "--no-wait", "--payload", text)).strip()
                     for text in ("one", "two"))
    assert re.search(r"^state +queued$", output_of(server.cli("task", "get", first)), re.M)
    assert "is still queued" in error_of(server.cli("task", "get", first, "--output"), 1)
    assert server.cli("task", "get", first, "--wait", "1ms").returncode == 1

    result = server.cli("task", "cancel", "[not,there]", second)
    assert "UNKNOWN_TASK" in error_of(result, 3)
    assert result.stdout.decode() == f"{second} cancelled\n"
    assert server.cli("task", "get", second).returncode == 1

    server.update(paused=False)
    assert output_of(server.cli("task", "get", first, "--wait", "1m", "--output")) == "one"
    task = json.loads(output_of(server.cli("task", "get", first, "--json")))
    assert base64.b64decode(task["output"]) == b"one"


def test_task_list_follows_pages_and_filters(server):
    output_of(server.cli("map", "bulk", input=b"\n" * 2100))
    failed = server.submit("sh", b"exit 1")
    lines = output_of(server.cli("task", "list", "--pool", "other", "--json")).splitlines()
    assert len({json.loads(line)["id"] for line in lines}) == len(lines) == 2100
    assert len(output_of(server.cli("task", "list", "--limit", 1001)).splitlines()) == 1002
    _, row = output_of(server.cli("task", "list", "--state", "Failed")).splitlines()
    assert row.split()[:4] + row.split()[-1:] == [failed.id, "failed", "sh", "default", "EXIT_CODE"]


def test_stats_is_a_table_or_json(server):
    server.submit()
    heading, first, second = map(str.split, output_of(server.cli("stats")).splitlines())
    assert dict(zip(heading, first)) == {
        "POOL": "default", "STATE": "running", "ACTIVE": "0", "THREADS": "1", "LARGEST": "1",
        "CORE/MAX": "1/1", "QUEUE": "0/3", "SCHEDULED": "0", "COMPLETED": "1", "REJECTED": "0",
        "HANDLERS": "default,greet,sh"}
    assert "0/unbounded" in second
    (pool,) = json.loads(output_of(server.cli("stats", "--pool", "other", "--json")))["pools"]
    assert (pool["name"], pool["pool_size"]) == ("other", 0)


def test_pool_update_changes_only_what_is_named(server):
    text = output_of(server.cli(
        "pool", "update", "--core-size", 2, "--max-size", 5, "--keep-alive", "1m30s", "--pause",
        "--allow-core-timeout", "--queue-capacity", "Unbounded", "--growth", "THREADS_FIRST",
        "--rejection", "discard-oldest"))
    settings = dict(map(str.split, text.splitlines()))
    assert settings == {
        "pool": "default", "state": "paused", "core_size": "2", "max_size": "5",
        "keep_alive": "1m30s", "allow_core_timeout": "true", "queue_capacity": "unbounded",
        "queue_order": "priority", "growth": "threads_first", "rejection": "discard_oldest",
        "adaptive": "false", "burst": "1"}
    text = output_of(server.cli("pool", "update", "default", "--resume",
                                "--allow-core-timeout=false"))
    assert dict(map(str.split, text.splitlines())) == {
        **settings, "state": "running", "allow_core_timeout": "false"}
    assert "max_size" in error_of(server.cli("pool", "update", "--max-size", 1), 3)


def test_pool_update_sets_and_lifts_limits_and_stats_shows_them(server):
    output_of(server.cli("pool", "update", "--rate", "90/m", "--max-running", 2))
    assert "rate 90/m, max_running 2" in output_of(server.cli("stats"))
    output_of(server.cli("pool", "update", "--rate", "None"))
    assert "rate" not in output_of(server.cli("stats"))
    assert "100/s" in error_of(server.cli("pool", "update", "--rate", "5"), 2)
    assert "fair" in error_of(server.cli("pool", "update", "--per-key-rate", "5/s"), 3)


def test_shutdown_says_whether_the_pools_terminated_in_time(server):
    task = server.submit("sh", b"exec sleep 1000", wait=False)
    eventually(lambda: state(server.get(task)) == "RUNNING")
    assert "has not terminated" in error_of(server.cli("shutdown", "--wait", "1ms"), 1)
    text = output_of(server.cli("shutdown", "--now", "--wait", "1m", "--exit"))
    assert text.count("terminated") == 2
    assert server.process.wait(PATIENCE) == 0


@pytest.mark.parametrize("inherited", ["--default-signal=PIPE", "--ignore-signal=PIPE"])
@pytest.mark.parametrize("command", ["submit", "map", "stats"])
def test_a_closed_pipe_ends_quietly(server, command, inherited):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run(["env", inherited, BINARY, command, "--address", server.address],
                            input=b"x", stdout=writer, stderr=subprocess.PIPE, timeout=PATIENCE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (-signal.SIGPIPE, b"")


@pytest.mark.parametrize("command", ["submit", "map"])
def test_a_full_disk_is_an_error(server, command):
    with open("/dev/full", "wb") as full:
        result = subprocess.run([BINARY, command, "--address", server.address], input=b"x",
                                stdout=full, stderr=subprocess.PIPE, timeout=PATIENCE)
    assert result.returncode == 2
    assert b"standard output: No space left" in result.stderr


def test_the_manuals_examples_run(serve, tmp_path):
    server = serve()
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/cli.md").read_text(), re.S))
    (tmp_path / "notes.txt").write_text("notes")
    env = {**os.environ, "THREADMILL_ADDRESS": server.address,
           "PATH": os.path.dirname(BINARY) + os.pathsep + os.environ["PATH"]}
    subprocess.run(["bash", "-euo", "pipefail", "-c", script], cwd=tmp_path, env=env, check=True,
                   stdin=subprocess.DEVNULL, timeout=PATIENCE)
    assert (tmp_path / "packed/notes.txt.gz").read_text() == "notes"
    assert server.process.wait(PATIENCE) == 0


@pytest.mark.parametrize("line, offered", [
    ("s", "serve submit stats schedule shutdown"), ("task w", "watch wake"),
    ("--address a task rerun --dr", "--dry-run"), ("pool update --pause --all-", "--all-replicas"),
    ("serve -- gzip --c", ""), ("submit ", "")])
def test_bash_completes_commands_and_flags(line, offered):
    script = (run("completion").stdout.decode()
              + 'COMP_WORDS=("$0" "$@") COMP_CWORD=$#; _threadmill; echo "${COMPREPLY[*]}"')
    assert subprocess.check_output(["bash", "-c", script, "threadmill", *line.split(" ")],
                                   text=True).split() == offered.split()
