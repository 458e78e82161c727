"""Servers that stop, and connections that age, under a stock client's steady load."""

import contextlib
import itertools
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from harness import CHANNEL_OPTIONS, PATIENCE, ROOT, eventually, executor_pb2_grpc, pb, state

SERVICE_CONFIG = (ROOT / "examples/clients/service_config_replicas.json").read_text()
# Only so that the test need not wait a second for each reconnection.
EAGER = [("grpc.initial_reconnect_backoff_ms", 100), ("grpc.max_reconnect_backoff_ms", 100)]


@contextlib.contextmanager
def repeating(action, threads):
    """Calls `action` with 0, 1, 2... from several threads, and raises what any call raised."""
    numbers = itertools.count()
    stop = threading.Event()

    def repeat():
        while not stop.is_set():
            action(next(numbers))
    with ThreadPoolExecutor(threads) as pool:
        loops = [pool.submit(repeat) for _ in range(threads)]
        try:
            yield
        finally:
            stop.set()
    for loop in loops:
        loop.result()


def await_completions(server, count):
    goal = server.stats().completed_task_count + count
    eventually(lambda: server.stats().completed_task_count >= goal)


def terminate(server):
    server.process.send_signal(signal.SIGTERM)
    assert server.process.wait(PATIENCE) == 0


def test_a_rolling_restart_fails_no_call_and_runs_each_task_once(serve, tmp_path):
    runs = tmp_path / "runs"
    config = {"pools": {"default": {"core_size": 2}},
              "handlers": {"default": {"command": ["sh", "-c", f"sleep 0.02; tee -a '{runs}'"]}}}
    # An address each, so that nothing else takes a replica's port while it is down.
    replicas = [serve(config, listen=f"127.0.6.{host}:0") for host in (1, 2, 3)]
    target = "ipv4:" + ",".join(replica.address for replica in replicas)
    options = [*CHANNEL_OPTIONS, *EAGER, ("grpc.service_config", SERVICE_CONFIG)]
    answered = []
    with grpc.insecure_channel(target, options) as channel:
        stub = executor_pb2_grpc.ExecutorServiceStub(channel)

        def submit(number):
            request = pb.SubmitRequest(payload=b"%d\n" % number, wait=True)
            task = stub.Submit(request, timeout=PATIENCE).task
            assert (state(task), task.output) == ("SUCCEEDED", request.payload)
            answered.append(number)

        with repeating(submit, threads=12):
            for replica in replicas:
                await_completions(replica, 5)
                terminate(replica)
                await_completions(serve(config, listen=replica.address), 5)
    assert sorted(map(int, runs.read_text().split())) == sorted(answered)


def test_calls_that_race_with_the_exit_all_fail_as_unavailable(serve):
    server = serve()
    codes = set()
    request = pb.SubmitRequest(wait=True)

    def submit_many(_):
        calls = [server.stub.Submit.future(request, timeout=PATIENCE) for _ in range(50)]
        codes.update(call.code().name for call in calls)

    with repeating(submit_many, threads=2):
        await_completions(server, 100)
        terminate(server)
        eventually(lambda: "UNAVAILABLE" in codes)
    assert codes == {"OK", "UNAVAILABLE"}


def test_an_old_connection_is_replaced_while_its_calls_finish(serve, gate):
    server = serve({**gate.config(core_size=2), "max_connection_age": "200ms"})
    states = []
    server.channel.subscribe(states.append)
    held = server.start("Submit", payload=b"held", wait=True)
    gate.await_arrivals(1)

    def has_reconnected_twice():
        assert state(server.submit("echo")) == "SUCCEEDED"
        return states.count(grpc.ChannelConnectivity.READY) >= 3
    eventually(has_reconnected_twice)
    server.channel.unsubscribe(states.append)
    gate.release()
    assert held.result().task.output == b"held"


def test_a_call_is_cut_once_its_old_connection_has_had_its_grace(serve):
    server = serve({"max_connection_age": "200ms", "max_connection_age_grace": "200ms"})
    call = server.start("Submit", handler="sleep", payload=b"1h", wait=True)
    assert call.code() == grpc.StatusCode.UNAVAILABLE


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("named", [False, True])
def test_a_stock_client_repeats_a_stored_task_only_if_that_is_safe(replica, number, named):
    leaving, staying = replica(), replica()
    for server in (leaving, staying):
        server.update(paused=True)
    options = [*CHANNEL_OPTIONS, ("grpc.service_config", SERVICE_CONFIG)]
    with grpc.insecure_channel(f"ipv4:{leaving.address},{staying.address}", options) as channel:
        stub = executor_pb2_grpc.ExecutorServiceStub(channel)
        seen = set()
        eventually(lambda: seen.add(stub.Stats(pb.StatsRequest()).instance) or len(seen) == 2)
        calls = [stub.Submit.future(pb.SubmitRequest(wait=True, request_id=str(n) * named),
                                    timeout=PATIENCE) for n in range(10)]
        eventually(lambda: len(staying.call("ListTasks").tasks) == 10)
        for task in staying.call("ListTasks").tasks:  # Each is answered after those headers.
            stub.GetTask(pb.GetTaskRequest(id=task.id))
        leaving.process.send_signal(number)
        leaving.process.wait(PATIENCE)
        staying.update(paused=False)
        failed = [call for call in calls if call.code() != grpc.StatusCode.OK]
    tasks = staying.call("ListTasks").tasks
    assert (len(tasks), len(failed)) == (10, 0 if named else 5)
    ids = {dict(call.initial_metadata()).get("threadmill-task-id") for call in calls}
    assert named or ids == {task.id for task in tasks}
    for call in failed * (number == signal.SIGTERM):
        trailers = dict(call.trailing_metadata())
        assert trailers["grpc-retry-pushback-ms"] == "-1" and trailers["threadmill-task-id"] in ids
