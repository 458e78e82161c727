"""Each SDK's remote workers, with a real server. remote_tasks.py has their side."""

import contextlib
import json
import shutil
import signal
import socket
import time

import grpc
import pytest
from certificates import issue
from conftest import HERE, PYTHONS
from harness import PATIENCE, Server, eventually, pb, state
from programs import await_line, count, failure, output, status
from relay import Relay
from remote import Latch, Program, Supervisor, act, config, reconnect, slots

PARENT = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
SHORT_LEASE = 4  # Seconds. A worker keeps it through a stall of three.
with_apps = pytest.mark.parametrize("program", ["newest", "node"], indirect=True)  # For msgspec.
# A test that waits for a lease runs on one Python only.
slow = pytest.mark.parametrize("program", ["debian", "node"], indirect=True)


@pytest.fixture(scope="module", params=[*PYTHONS, "node"])
def program(request):
    if request.param == "node":
        sdk, module = request.getfixturevalue("node"), "remote_tasks.mjs"
        command = [sdk.folder / "node_modules/.bin/threadmill-worker"]
        source = shutil.copy(HERE / module, sdk.folder)
    else:
        sdk, module = request.getfixturevalue("pythons")[request.param], "remote_tasks"
        command = [sdk.interpreter, "-m", "threadmill.worker"]
        source = shutil.copy(HERE / f"{module}.py", sdk.folder)
    return Program(command, module, sdk.folder, sdk.env, source)


@pytest.fixture(scope="module")
def shared(program, tmp_path_factory):
    """A server with one worker of one slot, for the tests that leave both as they were."""
    folder = tmp_path_factory.mktemp("shared")
    settings = config(act={"params": {"p": {"default": "x"}}, "kill_grace": "1h",
                           "retry": {"max_attempts": 2, "initial_backoff": "1ms"}},
                      limits={"output_size": "16MiB", "payload_size": "16MiB"})
    with (contextlib.closing(Server(folder, settings)) as server,
          contextlib.closing(Supervisor(program, folder / "log", server.address)) as supervisor):
        eventually(lambda: slots(server) or supervisor.process.poll() is not None)
        assert slots(server), supervisor.log
        server.supervisor = supervisor
        yield server


@pytest.fixture
def work(program, tmp_path_factory):
    """Starts supervisors, and kills them after the test."""
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(contextlib.closing(
            Supervisor(program, tmp_path_factory.mktemp("worker") / "log", *arguments, **options)))


@pytest.fixture
def latch(tmp_path):
    return Latch(tmp_path / "latch")


@pytest.fixture
def fifo(tmp_path):
    return Latch(tmp_path / "fifo", is_fifo=True)


def describe(server):
    return json.loads(output(act(server, "describe")))


def has_ended(pid):
    return status(pid)[0] in (None, "Z")


def await_handler(server, name):
    eventually(lambda: name in [each.name for each in server.call("ListHandlers").handlers])


def test_a_call_reaches_a_child_of_the_supervisor_with_all_its_fields(shared):
    request = pb.SubmitRequest(handler="act", payload=b"describe", key='a "é"', wait=True)
    task = shared.stub.Submit(request, timeout=PATIENCE, metadata=[("traceparent", PARENT)]).task
    seen = json.loads(output(task))
    assert (seen["params"], seen["key"], seen["attempt"]) == ({"p": "x"}, 'a "é"', 1)
    assert (seen["context"], seen["trace"]) == ("loaded", PARENT)
    assert seen["env"]["THREADMILL_ADDRESS"] == shared.address
    assert status(seen["pid"])[1] == shared.supervisor.process.pid
    [worker] = shared.stats().workers
    assert (worker.host, worker.slot_count) == (socket.gethostname(), 1) and worker.version


def test_an_error_is_logged_and_retried_unless_it_is_permanent(shared):
    raised, permanent = act(shared, "fail"), act(shared, "fail", "permanently")
    assert failure(raised) == failure(permanent) == ("WORKER_ERROR", 0)
    assert (raised.attempt_count, permanent.attempt_count) == (2, 1)
    assert "no good" in raised.failure.message and b"remote_tasks" in raised.log


def test_chunks_logs_and_progress_arrive_while_the_task_runs(shared, latch):
    task = act(shared, "stream", latch, wait=False)
    events = shared.watch(task)
    assert next(filter(None, (each.event.output.data for each in events))) == b"first "
    events.cancel()
    assert await_line(shared, task) == b"waiting\n"
    eventually(lambda: shared.get(task).progress == pb.Progress(fraction=0.5, message="half"))
    latch.release()
    task = shared.result(task)
    assert (output(task), task.log) == (b"first done", b"waiting\nreleased\n")
    eventually(lambda: "released" in shared.supervisor.log)


def test_what_a_child_writes_to_its_descriptors_is_in_its_tasks_log(shared):
    assert [act(shared, "write", i).log for i in range(20)] == [b"%d\n" % i for i in range(20)]


def test_large_payloads_and_outputs_arrive_whole_up_to_the_limit(shared):
    text = "".join(f"{number:8}" for number in range(700_000))
    assert output(act(shared, "echo", text)) == text.encode()
    assert output(act(shared, "large", 12)) == b"".join(bytes([i]) * (1 << 20) for i in range(12))
    assert failure(act(shared, "large", 17))[0] == "OUTPUT_TOO_LARGE"


def test_each_of_many_quick_tasks_gets_its_own_output(shared):
    items = [{"handler": "act", "payload": b"echo %d" % i, "wait": True} for i in range(500)]
    responses = shared.stub.SubmitStream(iter([pb.SubmitStreamRequest(items=items)]), PATIENCE)
    outputs = {each.index: output(each.task) for reply in responses for each in reply.results}
    assert outputs == {i: b"%d" % i for i in range(500)}


def test_a_cancel_and_a_time_out_reach_the_function_and_its_process_stays(shared, latch):
    task = act(shared, "wait", latch, wait=False)
    [pid] = latch.await_pids("started")
    assert state(shared.cancel(task)) == "CANCELLED"
    assert latch.await_pids("cancelled") == [pid]
    assert state(act(shared, "wait", latch, timeout={"nanos": 200_000_000})) == "TIMED_OUT"
    assert describe(shared)["pid"] == pid


def test_a_task_that_ignores_its_cancel_is_killed_after_kill_grace(serve, work, fifo):
    server = serve(config(act={"kill_grace": "100ms"}))
    work(server.address)
    task = act(server, "block", fifo, wait=False)
    [pid] = fifo.await_pids("started")
    server.cancel(task)
    assert state(server.result(task)) == "CANCELLED"
    assert describe(server)["pid"] != pid and has_ended(pid)


def test_a_child_that_dies_or_breaks_the_protocol_is_replaced(serve, work, fifo):
    server = serve(config())
    work(server.address)
    first = describe(server)["pid"]
    [before] = server.stats().workers
    died, behind = act(server, "die", 7, wait=False), act(server, "describe")
    died = server.result(died)
    assert (failure(died), died.log) == (("WORKER_DIED", 7), b"last words\n")
    assert json.loads(output(behind))["pid"] != first and behind.attempt_count == 1
    assert failure(act(server, "garble", fifo))[0] == "WORKER_PROTOCOL"
    assert output(act(server, "echo", "again")) == b"again"
    assert [each.start_time for each in server.stats().workers] == [before.start_time]


def test_a_replacement_with_other_code_tells_the_server(serve, work, program):
    server = serve(config())
    work(server.address)
    [before] = eventually(lambda: server.stats().workers)
    with open(program.source, "a") as source:
        source.write("\n")
    act(server, "die", 1)
    assert output(act(server, "echo", "new")) == b"new"
    [after] = server.stats().workers
    assert after.name == before.name and after.version != before.version


@pytest.mark.parametrize("program", ["debian"], indirect=True)
def test_a_child_that_retires_first_ends_its_other_tasks(serve, work, latch):
    server = serve(config())
    work(server.address, "--concurrency", 2)
    task = act(server, "wait", latch, wait=False)
    [pid] = latch.await_pids("started")
    assert failure(act(server, "exhaust"))[0] == "WORKER_ERROR"
    eventually(lambda: slots(server) == [0])
    latch.release()
    assert output(server.result(task)) == b"done" and describe(server)["pid"] != pid


@slow
def test_a_named_clients_log_has_no_print_of_another_clients_task(serve, work, latch, tmp_path):
    files = {name: tmp_path / name for name in ("acme", "globex", "worker")}
    for name, file in files.items():
        file.write_text(name * 8)
    clients = {name: {"token_file": str(files[name]), "show_logs": True}
               for name in ("acme", "globex")}
    server = serve(config(auth={"clients": clients, "worker_token_file": str(files["worker"])}))
    work(server.address, "--concurrency", 2, "--token-file", files["worker"])

    def run_as(name, payload):
        request = pb.SubmitRequest(handler="act", payload=payload.encode(), wait=True)
        token = [("authorization", f"Bearer {name * 8}")]
        return server.stub.Submit.future(request, PATIENCE, token)
    waiting = run_as("acme", f"wait {latch}")
    latch.await_pids("started")
    assert state(run_as("globex", "write secret").result().task) == "SUCCEEDED"
    latch.release()
    assert waiting.result().task.log == b"waiting\nreleased\n"
    assert run_as("globex", "write own").result().task.log == b"own\n"


def test_processes_and_concurrency_multiply(serve, work, latch):
    server = serve(config())
    work(server.address, "--processes", 2, "--concurrency", 3)
    tasks = [act(server, "wait", latch, wait=False) for _ in range(7)]
    pids = latch.await_pids("started", 6)
    assert [pids.count(pid) for pid in set(pids)] == slots(server) == [3, 3]
    latch.release()
    assert {(output(task), task.log) for task in map(server.result, tasks)} == {
        (b"done", b"waiting\nreleased\n")}


@with_apps
def test_an_app_declares_its_functions_and_each_task_of_a_batch_ends_alone(serve, work):
    server = serve(config())
    work(server.address, name="app")
    await_handler(server, "lengths")
    assert output(server.submit("add", b'{"a": 1, "b": 2}')) == b"3"
    assert failure(server.submit("add", b"{}"))[0] == "INVALID_INPUT"
    first, empty, last = map(server.result, [
        server.submit("lengths", text, wait=False) for text in (b'"ab"', b'""', b'"c"')])
    assert (output(first), state(empty), output(last)) == (b"[2,3]", "FAILED", b"[1,3]")


@with_apps
def test_an_app_has_the_concurrency_that_it_declares(serve, work, latch):
    server = serve(config())
    work(server.address, name="wide_app")
    await_handler(server, "hold")
    payload = json.dumps({"gate": str(latch)}).encode()
    tasks = [server.submit("hold", payload, wait=False) for _ in range(3)]
    assert len(set(latch.await_pids("started", 3))) == 1 and slots(server) == [3]
    latch.release()
    assert [output(server.result(task)) for task in tasks] == [b'"done"'] * 3


@slow
def test_a_task_that_holds_the_interpreter_keeps_its_lease_also_in_a_drain(serve, work, tmp_path):
    server = serve(config(lease=f"{SHORT_LEASE}s"))
    staying, draining = work(server.address), work(server.address)
    fifos = [Latch(tmp_path / name, is_fifo=True) for name in "ab"]
    eventually(lambda: slots(server) == [1, 1])
    tasks = [act(server, "block", fifo, wait=False) for fifo in fifos]
    for fifo in fifos:
        fifo.await_pids("started")
    draining.process.terminate()
    eventually(lambda: slots(server) == [0, 1])
    time.sleep(SHORT_LEASE + 1)
    for fifo in fifos:
        fifo.release()
    assert [output(server.result(task)) for task in tasks] == [b"done"] * 2
    assert (draining.exit_code(), staying.process.poll()) == (0, None)
    assert count(server, "threadmill_remote_workers_lost_total") == 0


def test_sigterm_finishes_the_running_task_and_starts_no_other(serve, work, latch):
    server = serve(config(act={"redeliver": True}))
    supervisor = work(server.address)
    for _ in range(20):  # Tasks that have been quick are sent ahead.
        act(server, "echo")
    running, behind = (act(server, "wait", latch, wait=False) for _ in range(2))
    [pid] = latch.await_pids("started")
    supervisor.process.terminate()
    eventually(lambda: slots(server) == [0])
    latch.release()
    assert (output(server.result(running)), supervisor.exit_code()) == (b"done", 0)
    assert latch.pids("started") == [pid] and has_ended(pid)
    eventually(lambda: state(server.get(behind)) == "QUEUED" and not slots(server))


def test_a_second_signal_kills_the_running_task(serve, work, fifo):
    server = serve(config())
    supervisor = work(server.address)
    task = act(server, "block", fifo, wait=False)
    fifo.await_pids("started")
    supervisor.process.send_signal(signal.SIGINT)
    eventually(lambda: slots(server) == [0])
    supervisor.process.send_signal(signal.SIGINT)
    assert (failure(server.result(task))[0], supervisor.exit_code()) == ("WORKER_DIED", 1)


def test_children_end_with_a_supervisor_that_is_killed(serve, work, fifo):
    server = serve(config())
    supervisor = work(server.address)
    act(server, "block", fifo, wait=False)
    [pid] = fifo.await_pids("started")
    supervisor.process.kill()
    eventually(lambda: has_ended(pid))


def test_attempts_outlast_a_killed_server_and_count_once(serve, work, tmp_path):
    settings = config(data_dir=str(tmp_path / "data"))
    server = serve(settings)
    work(server.address, "--concurrency", 2)
    early, late = Latch(tmp_path / "early"), Latch(tmp_path / "late")
    tasks = [act(server, "stream", latch, wait=False) for latch in (early, late)]
    for task in tasks:
        await_line(server, task)
    server.crash()
    early.release()
    early.await_pids("ended")
    server = reconnect(serve(settings, listen=server.address))
    server.result(tasks[0])
    late.release()
    assert [(output(task), task.attempt_count, task.log) for task in map(server.result, tasks)] == [
        (b"first done", 1, b"waiting\nreleased\n")] * 2
    assert len(early.pids("started")) == len(late.pids("started")) == 1


@slow
def test_a_worker_leaves_a_silent_connection_and_sends_only_what_was_lost(serve, work, latch):
    server = serve(config(lease=f"{2 * SHORT_LEASE}s"))
    with contextlib.closing(Relay(int(server.address.rpartition(":")[2]))) as relay:
        work(f"127.0.0.1:{relay.port}")
        task = act(server, "stream", latch, wait=False)
        await_line(server, task)
        relay.hang()
        relay.heal()
        latch.release()
        task = server.result(task)
    assert (output(task), task.log) == (b"first done", b"waiting\nreleased\n")


@slow
def test_a_worker_that_comes_back_too_late_stops_its_task(serve, work, latch):
    server = serve(config(lease=f"{SHORT_LEASE}s", act={"redeliver": False}))
    supervisor = work(server.address)
    task = act(server, "wait", latch, wait=False)
    [pid] = latch.await_pids("started")
    supervisor.process.send_signal(signal.SIGSTOP)
    assert failure(server.result(task))[0] == "INTERRUPTED"
    supervisor.process.send_signal(signal.SIGCONT)
    assert latch.await_pids("cancelled") == [pid] == [describe(server)["pid"]]
    assert failure(server.get(task))[0] == "INTERRUPTED"


@slow
def test_a_drain_with_no_server_gives_up_after_a_lease(serve, work, latch):
    server = serve(config(lease=f"{SHORT_LEASE}s"))
    supervisor = work(server.address)
    act(server, "wait", latch, wait=False)
    latch.await_pids("started")
    server.crash()
    supervisor.process.terminate()
    latch.release()
    assert supervisor.exit_code() == 1 and "acknowledged" in supervisor.log


def test_an_address_that_refuses_is_passed_over(serve, work):
    server = serve(config())
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        work(f"127.0.0.1:{refusing.getsockname()[1]},{server.address}", "--processes", 3)
        eventually(lambda: slots(server) == [1] * 3)


@pytest.mark.parametrize("is_mutual", [False, True], ids=["tls_by_flags", "mutual_by_variables"])
def test_a_worker_and_its_tasks_use_tls(serve, work, tmp_path, is_mutual):
    authority = issue(tmp_path, "authority")
    ours, theirs = issue(tmp_path, "server", authority), issue(tmp_path, "client", authority)
    tls = {"cert_file": ours.certificate, "key_file": ours.key,
           **({"client_ca_file": authority.certificate} if is_mutual else {})}
    server = serve(config(tls={key: str(path) for key, path in tls.items()}))
    reconnect(server, grpc.ssl_channel_credentials(
        *(path.read_bytes() for path in (authority.certificate, theirs.key, theirs.certificate))))
    if is_mutual:
        work(server.address, THREADMILL_TLS_CA_FILE=authority.certificate,
             THREADMILL_TLS_CERT_FILE=theirs.certificate, THREADMILL_TLS_KEY_FILE=theirs.key)
    else:
        work(server.address, "--tls-ca-file", authority.certificate, "--tls-server-name", "server")
    assert output(act(server, "call", "hello")) == b"hello"


def test_a_worker_needs_a_worker_token_and_keeps_it_from_its_tasks(serve, work, tmp_path):
    workers, clients, unknown = files = [tmp_path / letter for letter in "wcu"]
    for file in files:
        file.write_text(file.name * 32)
    server = serve(config(auth={"token_file": str(clients), "worker_token_file": str(workers)}))
    refused = work(server.address, "--token-file", unknown)
    work(server.address, THREADMILL_WORKER_TOKEN_FILE=workers, THREADMILL_TOKEN_FILE=clients)
    assert refused.exit_code() == 1 and "token" in refused.log and "u" * 32 not in refused.log

    def submit(payload):
        request = pb.SubmitRequest(handler="act", payload=payload, wait=True)
        return output(server.stub.Submit(request, PATIENCE,
                                         [("authorization", "Bearer " + "c" * 32)]).task)
    assert "THREADMILL_WORKER_TOKEN_FILE" not in json.loads(submit(b"describe"))["env"]
    assert submit(b"call hello") == b"hello"


def test_a_worker_that_cannot_begin_exits_and_says_why(shared, work):
    no_app = work(shared.address, "--app", "absent")
    no_function = work(shared.address, "--handler", "act", name="missing")
    no_handler = work(shared.address, name="load")
    for supervisor, word in (no_app, "absent"), (no_function, "missing"), (no_handler, "--handler"):
        assert supervisor.exit_code() == 1 and word in supervisor.log, supervisor.log
