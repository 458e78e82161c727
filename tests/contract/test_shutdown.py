"""Run states, both shutdown modes, signals and health."""

import signal
import sys
import threading

import grpc
import health_pb2
import pytest
from backend import Backend
from harness import PATIENCE, eventually, pb, refused, state

NOW = "SHUTDOWN_MODE_NOW"
LONG = {"seconds": PATIENCE}
HEALTH = {"request_serializer": health_pb2.HealthCheckRequest.SerializeToString,
          "response_deserializer": health_pb2.HealthCheckResponse.FromString}


def run_state(stats):
    return pb.RunState.Name(stats.run_state).removeprefix("RUN_STATE_")


def status(response):
    return response.ServingStatus.Name(response.status)


def health(server, service=""):
    check = server.channel.unary_unary("/grpc.health.v1.Health/Check", **HEALTH)
    return status(check(health_pb2.HealthCheckRequest(service=service), timeout=PATIENCE))


def watch(server, service=""):
    call = server.channel.unary_stream("/grpc.health.v1.Health/Watch", **HEALTH)
    return map(status, call(health_pb2.HealthCheckRequest(service=service), timeout=PATIENCE))


def cut_short(server):
    message = "task put back" if server.database_url else "task cut short"
    return {entry["task"] for entry in server.logged(message)}


def busy(serve, gate, queued=2, **config):
    server = serve({**gate.config(core_size=1), **config})
    tasks = [server.submit(payload=b"%d" % n, wait=False) for n in range(1 + queued)]
    gate.await_arrivals(1)
    return server, tasks


@pytest.mark.local_only
def test_drain_finishes_the_queued_tasks_too(serve, gate):
    server, tasks = busy(serve, gate)
    assert run_state(server.stats()) == "RUNNING"
    response = server.call("Shutdown")
    assert (run_state(response.pools[0]), response.returned_task_count) == ("SHUTDOWN", 0)
    waiting = server.start("Shutdown", wait_timeout=LONG)
    gate.release()
    final = waiting.result().pools[0]
    assert (run_state(final), final.pool_size) == ("TERMINATED", 0)
    assert (final.completed_task_count, final.rejected_task_count) == (3, 0)
    assert [server.get(task).output for task in tasks] == [b"0", b"1", b"2"]


def test_drain_refuses_new_tasks_and_finishes_the_running_one(serve, gate):
    server, (task,) = busy(serve, gate, queued=0)
    assert run_state(server.call("Shutdown").pools[0]) == "SHUTDOWN"
    with refused("UNAVAILABLE", "POOL_SHUT_DOWN", '"default"'):
        server.submit()
    gate.release()
    assert run_state(server.call("Shutdown", wait_timeout=LONG).pools[0]) == "TERMINATED"
    assert server.get(task).output == b"0"


def test_a_wait_that_runs_out_answers_with_the_state_so_far(serve, gate):
    server, _ = busy(serve, gate)
    response = server.call("Shutdown", wait_timeout={"nanos": 1_000_000})
    assert run_state(response.pools[0]) == "SHUTDOWN"


@pytest.mark.local_only
def test_now_cancels_the_running_and_returns_the_rest_ready_to_submit_again(serve, gate):
    server, tasks = busy(serve, gate)
    request = pb.SubmitRequest(handler="echo", payload=b"later", request_id="r", priority=3,
                               delay={"seconds": 3600}, timeout={"seconds": 5})
    server.stub.Submit(request)
    waiter = server.start("Submit", payload=b"3", wait=True)
    eventually(lambda: server.stats().queue_depth == 3)
    server.call("Shutdown")
    response = server.call("Shutdown", mode=NOW, wait_timeout=LONG)

    assert run_state(response.pools[0]) == "TERMINATED"
    assert response.returned_task_count == 4
    returned = response.returned_tasks
    assert [task.request.payload for task in returned] == [b"1", b"2", b"3", b"later"]
    assert returned[3].request == request
    assert state(waiter.result().task) == "RETURNED"
    stopped = server.get(tasks[0])
    assert (state(stopped), stopped.failure.reason) == ("CANCELLED", "SHUTDOWN")
    assert not stopped.HasField("request")
    assert server.call("Shutdown", mode=NOW).returned_task_count == 0
    assert serve(gate.config()).stub.Submit(returned[3].request).task.request_id == "r"


@pytest.mark.local_only
def test_returned_tasks_past_three_mebibytes_are_listed_and_never_evicted(serve):
    server = serve({"retention": {"count": 0}})
    server.update(paused=True)
    payloads = [bytes([n]) * 1_000_000 for n in range(7)]
    for payload in payloads:
        server.submit(payload=payload, wait=False)
    response = server.call("Shutdown", mode=NOW)
    assert (response.returned_task_count, len(response.returned_tasks)) == (7, 3)
    pages = [server.call("ListTasks", state="TASK_STATE_RETURNED")]
    while pages[-1].next_page_token:
        pages.append(server.call("ListTasks", state="TASK_STATE_RETURNED",
                                 page_token=pages[-1].next_page_token))
    assert [len(page.tasks) for page in pages] == [3, 3, 1]
    assert [task.request.payload for page in pages for task in page.tasks] == payloads


def test_stop_lasts_until_a_stubborn_task_ends(serve, gate, pool_kind):
    server, tasks = busy(
        serve, gate, handlers={"default": gate.handler(stubborn=True, kill_grace="1h")})
    assert run_state(server.call("Shutdown", mode=NOW).pools[0]) == "STOP"
    gate.release()
    eventually(lambda: run_state(server.stats()) == "TERMINATED")
    assert state(server.get(tasks[0])) == {"local": "CANCELLED", "durable": "QUEUED"}[pool_kind]


def worker(before="", after=""):
    script = ("import os\n" + before + "\n"
              "replies = open(os.environ['THREADMILL_REPLIES'], 'w')\n"
              "print('{\"ready\": true}', file=replies, flush=True)\n"
              "open(os.environ['THREADMILL_REQUESTS']).read()\n" + after)
    return {"pools": {"default": {"core_size": 1}},
            "handlers": {"default": {"worker": [sys.executable, "-c", script], "kill_grace": "1h"}}}


@pytest.mark.local_workers
def test_a_worker_that_opens_its_requests_late_still_sees_their_end(serve, gate):
    config = worker()
    command = config["handlers"]["default"]["worker"]
    command[-1] = command[-1].replace("\nopen(", f"\nopen('{gate.fifo}', 'rb', 0).read(1); open(")
    server = serve(config)
    eventually(lambda: health(server) == "SERVING")
    server.call("Shutdown")
    eventually(lambda: run_state(server.stats()) == "TIDYING")
    gate.release()
    assert run_state(server.call("Shutdown", wait_timeout=LONG).pools[0]) == "TERMINATED"


@pytest.mark.local_workers
def test_tidying_lasts_until_the_workers_have_exited(serve, gate):
    server = serve(worker(after=f"open({str(gate.fifo)!r}, 'rb', 0).read(1)"))
    eventually(lambda: health(server) == "SERVING")
    server.call("Shutdown")
    eventually(lambda: run_state(server.stats()) == "TIDYING")
    gate.release()
    assert run_state(server.call("Shutdown", wait_timeout=LONG).pools[0]) == "TERMINATED"


@pytest.mark.local_only
def test_a_caller_run_task_holds_back_termination_and_obeys_now(serve, gate):
    server = serve(gate.config(core_size=1, queue_capacity=0, rejection="caller_runs"))
    first = server.submit(wait=False)
    gate.await_arrivals(1)
    caller = server.start("Submit")
    gate.await_arrivals(2)
    server.cancel(first)
    server.call("Shutdown")
    eventually(lambda: server.stats().pool_size == 0)
    assert run_state(server.stats()) == "SHUTDOWN"
    assert run_state(server.call("Shutdown", mode=NOW, wait_timeout=LONG).pools[0]) == "TERMINATED"
    assert state(caller.result().task) == "CANCELLED"


@pytest.mark.local_only
def test_drain_resumes_a_paused_pool_and_waits_for_delays_and_retries(serve):
    retry = {"max_attempts": 3, "initial_backoff": "20ms"}
    server = serve({"handlers": {"echo": {"builtin": "echo"},
                                 "fail": {"command": ["false"], "retry": retry}}})
    server.update(paused=True)
    tasks = [server.submit("fail", wait=False),
             server.submit("echo", wait=False, delay={"nanos": 200_000_000})]
    assert run_state(server.call("Shutdown", wait_timeout=LONG).pools[0]) == "TERMINATED"
    assert [(state(task), task.attempt_count) for task in map(server.get, tasks)] == [
        ("FAILED", 3), ("SUCCEEDED", 1)]


def test_the_server_is_ready_while_any_pool_runs_and_alive_throughout(serve):
    server = serve({"pools": {"other": {}}})
    changes = watch(server, "threadmill.v1.ExecutorService")
    assert next(changes) == "SERVING"
    assert [pool.name for pool in server.call("Shutdown", pool="other").pools] == ["other"]
    assert health(server) == "SERVING"
    server.call("Shutdown", pool="default")
    assert next(changes) == health(server) == "NOT_SERVING"
    assert health(server, "liveness") == "SERVING"


@pytest.mark.local_workers
def test_the_server_is_not_ready_until_its_workers_are(serve, gate):
    server = serve(worker(before=f"open({str(gate.fifo)!r}, 'rb', 0).read(1)"))
    changes = watch(server)
    assert next(changes) == "NOT_SERVING"
    gate.release()
    assert next(changes) == "SERVING"


def test_health_knows_which_services_exist(serve):
    server = serve()
    assert next(watch(server, "other")) == "SERVICE_UNKNOWN"
    with pytest.raises(grpc.RpcError) as caught:
        health(server, "other")
    assert caught.value.code() == grpc.StatusCode.NOT_FOUND


def test_exit_process_answers_first_and_does_not_wait_for_idle_clients(serve, gate):
    server, _ = busy(serve, gate)
    changes = watch(server, "liveness")
    next(changes)
    waiting = server.start("Shutdown", exit_process=True, wait_timeout=LONG)
    gate.release()
    assert run_state(waiting.result().pools[0]) == "TERMINATED"
    assert server.process.wait(PATIENCE) == 0
    with refused("UNAVAILABLE", "POOL_SHUT_DOWN"):
        next(changes)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_drains_and_delivers_large_results_before_the_exit(serve, gate, number):
    server = serve({**gate.config(), "drain_timeout": "1h"})
    payload = b"x" * (20 << 20)
    waiter = server.start("Submit", payload=payload, wait=True)
    gate.await_arrivals(1)
    server.process.send_signal(number)
    server.await_log("draining")
    assert health(server) == "NOT_SERVING"
    gate.release()
    assert waiter.result().task.output == payload
    assert server.process.wait(PATIENCE) == 0


@pytest.mark.parametrize("drain_timeout, signals", [("50ms", 1), ("1h", 2)])
@pytest.mark.without_journal
def test_tasks_cut_short_after_a_signal_are_logged_and_fail_the_exit(
        serve, gate, pool_kind, drain_timeout, signals):
    server, tasks = busy(serve, gate, drain_timeout=drain_timeout)
    for _ in range(signals):
        server.process.terminate()
        server.await_log("draining")
    assert server.process.wait(PATIENCE) == 1
    # A durable pool's queue stays in the database.
    expected = tasks if pool_kind == "local" else tasks[:1]
    assert cut_short(server) == {task.id for task in expected}


def test_a_now_from_a_client_during_a_signal_s_drain_counts_as_cutting_short(serve, gate):
    server, tasks = busy(serve, gate, queued=0, drain_timeout="1h")
    server.process.terminate()
    server.await_log("draining")
    server.call("Shutdown", mode=NOW)
    assert server.process.wait(PATIENCE) == 1
    assert cut_short(server) == {tasks[0].id}


@pytest.mark.parametrize("mode", ["SHUTDOWN_MODE_DRAIN", NOW])
def test_a_stopped_http_call_does_not_lengthen_a_shutdown(serve, mode):
    with Backend(lambda call: call.rfile.read()) as backend:
        server = serve({"handlers": {"default": {"http": backend.url, "kill_grace": "1h"}}})
        task = server.submit(wait=False)
        eventually(lambda: backend.calls)
        server.call("CancelTasks", filter={"ids": [task.id]})
        stopped = server.call("Shutdown", mode=mode, wait_timeout=LONG)
        assert run_state(stopped.pools[0]) == "TERMINATED"


def test_by_default_a_cancelled_http_call_keeps_its_slot_until_the_backend_answers(serve):
    answer = threading.Event()
    with Backend(lambda call: answer.wait(PATIENCE) and call.answer(200)) as backend:
        server = serve({"pools": {"default": {"core_size": 1}},
                        "handlers": {"default": {"http": backend.url}}})
        task = server.submit(wait=False)
        eventually(lambda: backend.calls)
        server.call("CancelTasks", filter={"ids": [task.id]})
        late = server.submit(wait=False, queue_timeout={"seconds": 3})
        eventually(lambda: state(server.get(late)) != "QUEUED")
        answer.set()
        assert (state(server.result(late)), len(backend.calls)) == ("EXPIRED", 1)
        assert state(server.result(task)) == "CANCELLED"
        assert not server.logged("doubtful configuration")
