"""A backend that is down: what a task tells of it, the breaker, and waking the tasks afterwards."""

import re
import time

import pytest
from backend import Backend
from harness import eventually, refused, state
from programs import count, only, output, sh, worker

LONG_BACKOFF = {"max_attempts": 3, "initial_backoff": "1h"}


@pytest.fixture
def backend():
    with Backend(lambda call: call.answer(call.server.status, b"busy")) as made:
        made.status = 503
        yield made


def test_tasks_in_a_long_back_off_are_seen_and_can_be_woken(serve, backend):
    server = serve(only({"http": backend.url, "retry": LONG_BACKOFF}))
    tasks = [server.submit(wait=False) for _ in range(5)]
    eventually(lambda: server.stats().scheduled_task_count == 5)
    task = server.get(tasks[0])
    assert 0.7 < (task.due_time.seconds - time.time()) / 3600 <= 1
    assert [each.failure.code for each in task.attempts] == [503]
    assert re.search(rb"^due +20.*\n(.*\n)*.*503", server.cli("task", "get", task.id).stdout, re.M)
    assert server.await_log("attempt failed")["reason"] == "HTTP_STATUS"
    assert b"5 attempts failed" in server.cli("stats").stdout
    assert server.metrics()[
        'threadmill_attempts_total{pool="default",handler="default",reason="HTTP_STATUS"}'] == 5

    backend.status = 200
    for flags, woken in [(["--reason", "timeout"], b"0 tasks woken"),
                         (["--until", "1h"], b"0 tasks woken"),
                         (["--since", "1h", "--dry-run"], b"5 tasks would be woken"),
                         ([tasks[0].id], b"1 task woken"),
                         (["--reason", "http_status"], b"4 tasks woken")]:
        assert server.cli("task", "wake", *flags).stdout.strip() == woken
    for task in map(server.result, tasks):
        assert (state(task), task.HasField("due_time")) == ("SUCCEEDED", False)
        assert [each.HasField("failure") for each in task.attempts] == [True, False]
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "filter is empty"):
        server.call("WakeTasks")


def test_a_backend_can_tell_which_calls_are_one_task(serve, backend):
    retry = {"max_attempts": 2, "initial_backoff": "1ms"}
    own = {"url": backend.url, "headers": {"idempotency-key": "mine"}}
    server = serve({"handlers": {"default": {"http": backend.url, "retry": retry},
                                 "own": {"http": own}}})
    task = server.submit()
    assert [
        (headers["Threadmill-Task-Id"], headers["Idempotency-Key"], headers["Threadmill-Attempt"])
        for _, headers, *_ in backend.calls
    ] == [(task.id, task.id, n) for n in "12"]
    server.submit("own")
    assert backend.calls[-1][1].get_all("Idempotency-Key") == ["mine"]


@pytest.mark.remote_too
def test_a_task_keeps_its_last_attempts_and_parts_their_logs(serve):
    retry = {"max_attempts": 20, "initial_backoff": "1ms", "max_backoff": "1ms"}
    server = serve(only(sh("read code; printf oops >&2; exit $code", retry=retry)))
    assert not server.submit(payload=b"0\n").attempts
    task = server.submit(payload=b"3\n")
    assert task.log.startswith(b"oops\n[attempt 2]\noops\n[attempt 3]\n")
    assert [each.number for each in task.attempts] == list(range(5, 21))
    times = [t.ToNanoseconds() for each in task.attempts for t in (each.start_time, each.end_time)]
    assert times == sorted(times)
    assert {(each.instance, each.failure.code) for each in task.attempts} == {
        (server.call("Stats").instance, 3)}
    [entry] = eventually(lambda: server.logged("task did not succeed"))
    assert (entry["task"], entry["state"], entry["reason"]) == (task.id, "failed", "EXIT_CODE")


@pytest.mark.remote_too
def test_an_attempt_that_was_lost_with_its_worker_is_kept_and_does_not_count(serve):
    server = serve(only(worker(batch={"size": 2, "wait": "1m"})))
    first, _ = (server.submit(payload=script, wait=False) for script in (b"reply = None if "
                b"len(batch) > 1 else reply", b"os._exit(1)"))
    task = server.result(first)
    assert output(task) and task.attempt_count == 1
    assert [each.failure.reason for each in task.attempts] == ["WORKER_DIED", ""]


def test_an_open_breaker_holds_tasks_and_a_probe_uses_up_no_attempt(serve, backend):
    breaker = {"failures": 2, "probe_every": "1h"}
    server = serve({"pools": {"default": {"core_size": 1}},
                    "handlers": {"default": {"http": backend.url, "breaker": breaker},
                                 "echo": {"builtin": "echo"}}})
    assert [state(server.submit()) for _ in range(2)] == ["FAILED"] * 2
    held = [server.submit(wait=False) for _ in range(4)]
    assert state(server.submit("echo")) == "SUCCEEDED"
    assert state(server.submit(queue_timeout={"nanos": 1_000_000})) == "EXPIRED"
    assert state(server.cancel(held.pop())) == "CANCELLED"
    assert (len(backend.calls), count(server, "threadmill_breaker_open")) == (2, 1)
    assert server.stats().held_handlers == ["default"]

    server.call("WakeTasks", filter={"handler": "default"})
    eventually(lambda: state(server.get(held[0])) == "SCHEDULED")
    probe = server.get(held[0])
    assert (probe.attempt_count, len(probe.attempts), len(backend.calls)) == (0, 1, 3)

    backend.status = 200
    server.call("WakeTasks", filter={"handler": "default"})
    assert [state(server.result(task)) for task in held] == ["SUCCEEDED"] * 3
    assert count(server, "threadmill_breaker_open") == 0 and server.await_log("breaker closed")


def test_tasks_that_a_breaker_holds_keep_back_no_delayed_task_of_another_handler(serve, backend):
    server = serve({"pools": {"default": {"queue_capacity": 1}}, "handlers": {
        "default": {"http": backend.url, "breaker": {"failures": 1, "probe_every": "1h"}},
        "echo": {"builtin": "echo"}}})
    server.submit()
    server.submit(wait=False)
    held = server.submit(wait=False, delay={"nanos": 1})
    eventually(lambda: state(server.get(held)) == "QUEUED")
    assert state(server.submit("echo", delay={"nanos": 1})) == "SUCCEEDED"


def test_a_breaker_probes_by_itself_and_a_reload_can_remove_it(serve, backend):
    def config(**keys):
        return only({"http": backend.url, **keys})
    server = serve(config(breaker={"failures": 1, "probe_every": "10ms"}))
    server.submit()
    task = server.submit(wait=False)
    eventually(lambda: len(server.get(task).attempts) >= 3)
    server.reload(config())
    assert state(server.result(task)) == "FAILED"


def test_an_update_asks_which_pool_is_meant_and_logs_what_it_changed(serve):
    server = serve({"pools": {"mail": {"max_size": 2}},
                    "handlers": {"send": {"builtin": "echo", "pool": "mail"}}})
    server.update("mail", paused=True)
    result = server.cli("pool", "update", "--resume")
    assert result.returncode == 2 and re.search(rb"which pool.*mail", result.stderr)
    assert server.cli("pool", "update", "mail", "--resume", "--max-size", 3).returncode == 0
    assert server.await_log("pool updated", 2)["changes"] == (
        "max_size from 2 to 3, paused from true to false")
