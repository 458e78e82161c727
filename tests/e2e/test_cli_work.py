"""`threadmill work`: its flags, its children, its connections and how it stops."""

import contextlib
import hashlib
import json
import os
import random
import signal
import socket

import pytest
from apps import App, handlers_of, seen
from certificates import issue
from harness import PATIENCE, SANITIZED, eventually, pb, refused, run, state
from programs import await_line, children, count, exists, failure, output, status, worker
from relay import Relay
from trees import fork, forking, leaf
from work_process import Work

MIB = 1 << 20
CAT = ["--handler", "default", "--", "cat"]
GATED = b"print('started'); await_file('go')"


def remote(lease="30s", handler=None, **rest):
    return {"apps": {"tools": {"remote": True, "lease": lease}},
            "handlers": {"default": {"app": "tools", **(handler or {})}}, **rest}


def scripted(on_load="", *flags):
    return ["--handler", "default", "--worker", *flags, "--", *worker(on_load)["worker"]]


def shell(script, *flags):
    return ["--handler", "default", *flags, "--", "sh", "-c", script]


def port_of(server):
    return int(server.address.rpartition(":")[2])


@pytest.fixture
def work(serve, tmp_path_factory):
    """Starts workers of the app `tools`, and stops them before the servers."""
    with contextlib.ExitStack() as stack:
        def start(address, arguments, app="tools", **variables):
            made = Work(tmp_path_factory.mktemp("work"), address, app, arguments,
                        env={**os.environ, **{name: str(v) for name, v in variables.items()}})
            stack.callback(made.close)
            return made
        yield start


def start_gated(server, **fields):
    task = server.submit(payload=GATED, wait=False, **fields)
    await_line(server, task)
    return task


@pytest.mark.parametrize("arguments, naming", [
    (["--handler", "h"], "name a program after --"),
    (["--", "cat"], "--handler"),
    (["--handler", "h", "--", "no-such-program"], "not on PATH"),
    (["--processes", "0", *CAT], "--processes"),
    (["--concurrency", "65537", *CAT], "--concurrency"),
    (["--input-file", "../x", *CAT], "--input-file"),
    (["--progress-pattern", "done", *CAT], "--progress-pattern has 0 groups"),
    (["--params", "{a: {pattern: '('}}", *CAT], "not an RE2 pattern"),
    (["--params", "{a: [", *CAT], "--params"),
    (["--batch-size", "2", *CAT], "--worker"),
    (["--worker", "--batch-size", "0", *CAT], "--batch-size"),
    (["--token-file", "/no/such/file", *CAT], "--token-file")])
def test_bad_flags_are_named(tmp_path, arguments, naming):
    result = run("work", "--connect", f"unix:{tmp_path}/none", "--app", "a", *arguments)
    assert result.returncode == 2 and naming in result.stderr.decode()
    assert result.stderr.count(b"\n") == 1


def test_a_command_declares_its_handler_with_params_files_and_progress(serve, work):
    server = serve({"apps": {"tools": {"remote": True}}})
    script = 'echo 25% >&2; head --lines="$1" in.txt >out.txt'
    running = work(server.address, [
        "--handler", "head", "--input-file", "in.txt", "--output-file", "out.txt",
        "--progress-pattern", r"(\d+)%", "--params", "{count: {pattern: '-?[0-9]+', default: 1}}",
        "--", "sh", "-c", script, "sh", "{count}"])
    eventually(lambda: "head" in handlers_of(server))
    task = server.submit("head", b"a\nb\nc\n", params={"count": "2"})
    assert (output(task), task.log, task.progress.fraction) == (b"a\nb\n", b"25%\n", 0.25)
    assert output(server.submit("head", b"a\nb\n")) == b"a\n"
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "count"):
        server.submit("head", params={"count": "x"})
    assert failure(server.submit("head", params={"count": "-1"})) == ("INVALID_INPUT", 0)
    entry = running.await_log("task log")
    assert (entry["task"], entry["line"]) == (task.id, "25%")


def test_children_get_the_environment_without_the_workers_token(serve, work, tmp_path):
    token = tmp_path / "token"
    token.write_text("w" * 32)
    server = serve(remote())
    work(server.address, shell("env"), THREADMILL_WORKER_TOKEN_FILE=token, OWN="kept",
         THREADMILL_ADDRESS="")
    variables = output(server.submit()).decode().splitlines()
    assert {"OWN=kept", f"THREADMILL_ADDRESS={server.address}"} <= set(variables)
    assert not [each for each in variables if each.startswith("THREADMILL_WORKER_TOKEN_FILE")]


def test_each_process_has_its_own_index_and_connection_and_they_spread(serve, work):
    servers = [serve(remote()), serve(remote())]
    running = work(",".join(server.address for server in servers), ["--processes", 24, *CAT])
    running.await_log("connected", 24)
    assert all(output(server.submit(payload=b"a")) == b"a" for server in servers)

    server = serve(remote())
    with contextlib.closing(Relay(port_of(server))) as relay:
        running = work(f"127.0.0.1:{relay.port}", scripted("", "--processes", 3))
        running.await_log("connected", 3)
        assert len(relay.sockets) == 1 + 2 * 3
        script = b"print(os.environ['THREADMILL_WORKER_INDEX']); await_file('go')"
        tasks = [server.submit(payload=script, wait=False) for _ in range(3)]
        assert {await_line(server, task) for task in tasks} == {b"0\n", b"1\n", b"2\n"}
        running.close()


@pytest.mark.parametrize("arguments, naming", [
    (scripted("print('no model'); os._exit(3)"), "exited with code 3 before it was ready"),
    (scripted("await_file('never')", "--start-timeout", "50ms"), "within start_timeout"),
    (scripted()[2:], "is not an app")])
def test_a_first_child_that_cannot_load_ends_it_before_it_dials(work, arguments, naming):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        running = work(f"127.0.0.1:{listener.getsockname()[1]}", arguments)
        code, message = running.await_exit()
        assert code == 1 and naming in message
        listener.setblocking(False)
        pytest.raises(BlockingIOError, listener.accept)
    assert ("no model" in running.log_file.read_text()) == ("code 3" in naming)


def test_a_refused_first_hello_ends_it(serve, work):
    code, message = work(serve(remote()).address, CAT, app="unknown").await_exit()
    assert code == 1 and "refused" in message and "unknown" in message


def test_an_unreachable_server_is_logged_once_and_tried_until_it_is_there(serve, work, tmp_path):
    with socket.create_server(str(tmp_path / "socket"), family=socket.AF_UNIX) as listener:
        running = work(f"unix:{tmp_path}/socket", CAT)
        for _ in range(4):
            with listener.accept()[0] as connection:
                connection.sendall(b"This is not HTTP/2, and is longer than a frame's header.")
                while connection.recv(1 << 16):
                    pass
        causes = [entry["error"] for entry in running.logged("not connected")]
        assert 0 < len(causes) == len(set(causes)) < 3
    assert output(serve(remote(), listen=f"unix:{tmp_path}/socket").submit(payload=b"a")) == b"a"


def test_it_stops_at_once_if_it_has_never_had_a_server(work, tmp_path):
    running = work(f"unix:{tmp_path}/none", scripted())
    running.await_log("not connected")
    assert running.terminate() == 0


def test_heartbeats_go_on_while_a_frozen_child_holds_a_task_and_the_worker_drains(serve, work):
    server = serve(remote(lease="4s"))
    running = work(server.address, scripted())
    task = start_gated(server)
    [child] = children(running)
    os.kill(child, signal.SIGSTOP)
    running.process.terminate()
    assert state(server.call("GetTask", id=task.id, wait_timeout={"seconds": 5}).task) == "RUNNING"
    os.kill(child, signal.SIGCONT)
    (running.folder / "go").touch()
    assert output(server.result(task)) == b"%d" % child
    assert running.await_exit()[0] == 0


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_finishes_the_started_task_and_returns_the_waiting_ones(serve, work, number):
    server = serve(remote(handler={"redeliver": True}))
    running = work(server.address, scripted())
    for _ in range(30):  # The server sends tasks ahead only if they have been quick.
        server.submit()
    server.update(paused=True)
    started, *waiting = (server.submit(payload=each, wait=False) for each in (GATED, b"", b""))
    server.update(paused=False)
    await_line(server, started)
    running.process.send_signal(number)
    running.await_log("draining")
    (running.folder / "go").touch()
    assert running.await_exit()[0] == 0
    assert state(server.get(started)) == "SUCCEEDED"
    assert [(state(task), task.attempt_count) for task in map(server.get, waiting)] == [
        ("QUEUED", 0)] * 2


@pytest.mark.parametrize("arguments", [scripted(), shell("trap '' TERM; echo >&2; sleep 1000")],
                         ids=["worker", "command"])
def test_a_second_signal_kills_the_tasks(serve, work, arguments):
    server = serve(remote(handler={"kill_grace": "1h"}))
    running = work(server.address, arguments)
    task = start_gated(server)
    [child] = children(running)
    running.process.terminate()
    running.await_log("draining")
    assert running.terminate() == 1
    assert failure(server.result(task)) == ("WORKER_DIED", 0) and not exists(child)


def test_results_that_no_server_takes_within_a_lease_end_a_drain_with_an_error(serve, work):
    server = serve(remote(lease="3s"))
    running = work(server.address, scripted())
    start_gated(server)
    server.crash()
    (running.folder / "go").touch()
    running.process.terminate()
    code, message = running.await_exit()
    assert code == 1 and "no server has acknowledged" in message


def test_children_have_their_own_group_and_die_with_a_killed_supervisor(serve, work):
    server = serve(remote())
    running = work(server.address, scripted())
    start_gated(server)
    [child] = children(running)
    assert os.getpgid(child) == child
    running.crash()
    eventually(lambda: status(child)[0] in (None, "Z"))


def test_a_child_that_dies_retires_or_ignores_a_cancel_is_replaced_on_one_stream(serve, work):
    server = serve(remote(handler={"kill_grace": "10ms"}))
    running = work(server.address, scripted())
    pids = [output(server.submit())]
    assert failure(server.submit(payload=b"os._exit(3)")) == ("WORKER_DIED", 3)
    pids.append(output(server.submit()))
    assert failure(server.submit(payload=b"send('junk\\n')")) == ("WORKER_PROTOCOL", 0)
    pids.append(output(server.submit(payload=b"reply['retire'] = True")))
    pids.append(output(server.submit()))
    assert state(server.cancel(start_gated(server))) == "CANCELLED"
    pids.append(output(server.submit()))
    assert len(set(pids)) == 5 and children(running) == {int(pids[-1])}
    assert (len(running.logged("connected")), len(running.logged("a worker died"))) == (1, 3)


def test_a_request_that_a_dead_child_had_not_read_is_no_attempt(serve, work):
    server = serve(remote())
    once = ("if not os.path.exists('ran'):\n"
            " open('ran', 'w'); send('{\"ready\": true}\\n')\n"
            " import select; select.select([requests], [], []); os._exit(1)")
    running = work(server.address, scripted(once))
    task = server.submit()
    assert (state(task), task.attempt_count, len(task.attempts)) == ("SUCCEEDED", 1, 0)
    assert running.await_log("a worker died")["tasks"] == ""


def test_a_replacement_with_other_code_dials_anew(serve, work, tmp_path):
    server = serve({"apps": {"tools": {"remote": True}}})
    app = App(tmp_path).declare({"a": {}})
    running = work(server.address, ["--worker", "--", *app.entry()["worker"]])
    eventually(lambda: "a" in handlers_of(server))
    app.declare({"a": {}, "b": {"description": "It is new."}}, concurrency=3)
    server.submit("a", b"reply['retire'] = True")
    eventually(lambda: "b" in handlers_of(server))
    script = b"reply = answer([os.environ['THREADMILL_CONCURRENCY'], declaration['version']])"
    assert seen(server.submit("b", script)) == ["3", "2"]
    assert handlers_of(server)["b"].description == "It is new."
    assert len(running.logged("connected")) == 2


def test_each_line_that_a_worker_prints_or_logs_is_on_standard_error_once(serve, work):
    server = serve(remote())
    running = work(server.address, scripted("print('loaded')"))
    assert server.submit(payload=b"print('printed'); say(None, log='logged')").log == (
        b"printed\nlogged\n")
    assert running.terminate() == 0
    assert [each["line"] for each in running.logged("task log")] == ["loaded", "printed", "logged"]


def test_a_task_that_logs_without_pause_is_no_flood(serve, work):
    server = serve(remote())
    running = work(server.address, scripted())
    script = b"for n in range(2000): say(None, log=str(n), progress=n / 2000); time.sleep(0.0005)"
    task = server.submit(payload=script)
    assert output(task) and task.log == b"".join(b"%d\n" % n for n in range(2000))
    assert len(running.logged("connected")) == 1
    assert count(server, "threadmill_remote_workers_dropped_total") == 0


def test_a_silent_connection_is_replaced_and_the_output_and_log_resume(serve, work):
    server = serve(remote(lease="8s"))
    with contextlib.closing(Relay(port_of(server))) as relay:
        running = work(f"127.0.0.1:{relay.port}", scripted())
        task = server.submit(wait=False, payload=b"""
say(None, chunk=chunk(b"one "), log="x" * 100_000)
say(None, log="first")
await_file("go")
say(None, chunk=chunk(b"two "), log="second")
reply = answer(b"three")""")
        eventually(lambda: server.get(task).log.endswith(b"first\n"))
        relay.hang()
        relay.heal()
        (running.folder / "go").touch()
        done = server.result(task)
        assert (output(done), done.attempt_count) == (b"one two three", 1)
        assert done.log.lstrip(b"x") == b"\nfirst\nsecond\n"
        assert running.terminate() == 0


def test_a_worker_that_comes_back_too_late_stops_its_task(serve, work):
    server = serve(remote(lease="3s", handler={"kill_grace": "10ms"}))
    running = work(server.address, scripted())
    task = start_gated(server)
    [child] = children(running)
    running.process.send_signal(signal.SIGSTOP)
    try:
        assert failure(server.result(task)) == ("INTERRUPTED", 0)
    finally:
        running.process.send_signal(signal.SIGCONT)
    eventually(lambda: not exists(child))


def test_a_large_payload_and_output_pass_in_bounded_memory(serve, work):
    server = serve({"apps": {"tools": {"remote": True}}})
    running = work(server.address, CAT)
    eventually(lambda: "default" in handlers_of(server))
    block, sent, received = random.Random(1).randbytes(MIB), hashlib.md5(), hashlib.md5()

    def messages():
        yield pb.RunRequest(request={})
        for number in range(300):
            piece = b"%d" % number + block
            sent.update(piece)
            yield pb.RunRequest(payload=piece)
    for response in server.stub.Run(messages(), timeout=PATIENCE):
        received.update(response.event.output.data)
    assert state(response.event.task) == "SUCCEEDED" and received.digest() == sent.digest()
    assert SANITIZED or max(running.peak_memory(), server.peak_memory()) < 150 * MIB


def test_an_output_past_the_servers_limit_fails_its_task(serve, work):
    server = serve(remote(limits={"output_size": 1000}))
    work(server.address, shell("yes"))
    task = server.submit()
    assert failure(task) == ("OUTPUT_TOO_LARGE", 0) and "output_size" in task.failure.message


def test_a_token_is_needed_and_is_read_again_at_each_dial(serve, work, tmp_path):
    files = {name: tmp_path / name for name in ("token_file", "worker_token_file", "own")}
    for name, file in files.items():
        file.write_text(("c" if name == "token_file" else "w") * 32)
    config = remote(auth={name: str(files[name]) for name in ("token_file", "worker_token_file")})
    server = serve(config)
    for variables in ({}, {"THREADMILL_TOKEN_FILE": files["own"]},
                      {"THREADMILL_WORKER_TOKEN_FILE": files["token_file"]}):
        code, message = work(server.address, CAT, **variables).await_exit()
        assert code == 1 and "token" in message
    running = work(server.address, CAT, THREADMILL_WORKER_TOKEN_FILE=files["own"])
    running.await_log("connected")
    files["worker_token_file"].write_text("n" * 32)
    server.process.send_signal(signal.SIGHUP)
    running.await_log("not connected")
    files["own"].write_text("n" * 32)
    running.await_log("connected", 2)
    assert server.cli("submit", "--token-file", files["token_file"], input=b"a").stdout == b"a"


def test_with_tokens_a_worker_forks_only_to_its_app_and_to_forks_to(serve, tmp_path):
    files = {name: tmp_path / name for name in ("token_file", "worker_token_file")}
    for name, file in files.items():
        file.write_text(name[0] * 32)
    echo = {"builtin": "echo", "pool": "near"}
    server = serve({"auth": {name: str(file) for name, file in files.items()},
                    "pools": {"near": {}},
                    "apps": {"trees": {"remote": True, "forks_to": ["open"]}},
                    "handlers": {"node": {"app": "trees"}, "open": echo, "closed": echo}})
    arguments = ["--worker", "--", *forking()["apps"]["trees"]["worker"]]
    variables = {**os.environ, "THREADMILL_WORKER_TOKEN_FILE": files["worker_token_file"]}

    def fork_to(handler):
        tree = json.dumps(fork(leaf(options={"handler": handler}))).encode()
        return server.cli("submit", "node", "--token-file", files["token_file"], input=tree)
    with contextlib.closing(Work(tmp_path, server.address, "trees", arguments, env=variables)):
        assert [fork_to(name).returncode for name in ("node", "open")] == [0, 0]
        assert b"nor in its forks_to" in fork_to("closed").stderr


def test_tls_checks_the_server_and_mutual_tls_the_worker(serve, work, tmp_path):
    ca, other_ca = issue(tmp_path, "ca"), issue(tmp_path, "other-ca")
    own, client = issue(tmp_path, "mill", ca), issue(tmp_path, "client", ca)
    tls = {"cert_file": str(own.certificate), "key_file": str(own.key)}
    trust = ["--tls-ca-file", ca.certificate]
    identity = ["--tls-cert-file", client.certificate, "--tls-key-file", client.key]

    def connects(server, *flags):
        running = work(server.address, [*flags, *CAT])
        eventually(lambda: running.logged("connected") or running.logged("not connected"))
        if running.logged("connected"):
            assert server.cli("submit", *trust, *identity, input=b"a").stdout == b"a"
        assert running.terminate() == 0
        return bool(running.logged("connected"))
    server = serve(remote(tls=tls))
    assert connects(server, *trust) and connects(server, *trust, "--tls-server-name", "mill")
    assert not connects(server)
    assert not connects(server, "--tls-ca-file", other_ca.certificate)
    assert not connects(server, *trust, "--tls-server-name", "another")
    server = serve(remote(tls={**tls, "client_ca_file": str(ca.certificate)}))
    assert connects(server, *trust, *identity) and not connects(server, *trust)
