"""Looking up, cancelling, repeating, delaying, retrying and retaining tasks."""

import pytest
from harness import eventually, refused, state

SOON = {"nanos": 20_000_000}
HOUR = {"seconds": 3600}


def ids(response):
    return [task.id for task in response.tasks]


def fill(server, gate, **first):
    """Returns a running task and a queued one, which fill a pool of one thread and one place."""
    running = server.submit(wait=False, **first)
    gate.await_arrivals(1)
    return running, server.submit(wait=False)


def flaky(tmp_path, failures, code=1, **retry):
    """A handler that fails this many times, and then succeeds."""
    script = f'echo try >>"$0"; [ $(wc -l <"$0") -gt {failures} ] || exit {code}; echo done'
    return {"handlers": {"default": {"command": ["sh", "-c", script, str(tmp_path / "tries")],
                                     "retry": {"initial_backoff": "1ms", **retry}}}}


@pytest.mark.remote_too
def test_a_task_shows_each_state_and_when_it_reached_it(serve, gate):
    server = serve(gate.config(core_size=1))
    first, second = server.submit(payload=b"a", wait=False), server.submit(wait=False)
    gate.await_arrivals(1)
    assert state(second) == "QUEUED" and not second.HasField("start_time")
    running = server.call("GetTask", id=first.id, wait_timeout=SOON).task
    assert state(running) == "RUNNING" and not running.HasField("end_time")
    gate.release()
    done = server.result(first)
    assert (state(done), done.output, done.attempt_count) == ("SUCCEEDED", b"a", 1)
    assert (done.handler, done.pool) == ("default", "default")
    times = [time.ToNanoseconds() for time in (done.create_time, done.start_time, done.end_time)]
    assert times == sorted(times) and not done.HasField("failure")


@pytest.mark.remote_too
def test_cancel_ends_a_task_in_any_state_and_frees_its_place(serve, gate):
    server = serve(gate.config(core_size=1, queue_capacity=1))
    running, queued = fill(server, gate)
    scheduled = server.submit(wait=False, delay=HOUR)
    assert state(scheduled) == "SCHEDULED"
    eventually(lambda: server.stats().scheduled_task_count == 1)
    results = [server.cancel(task) for task in (scheduled, queued, running)]
    assert [(state(task), task.attempt_count) for task in results] == [
        ("CANCELLED", 0), ("CANCELLED", 0), ("CANCELLED", 1)]
    assert server.stats().completed_task_count == 1
    eventually(lambda: (server.stats().scheduled_task_count, server.stats().task_count) == (0, 1))
    done = server.submit("echo", b"kept")
    assert server.cancel(done) == done


def test_a_caller_that_leaves_cancels_a_local_task_unless_it_has_a_request_id(
        serve, gate, pool_kind):
    server = serve(gate.config(core_size=2))
    kept = server.start("Submit", wait=True, request_id="kept")
    gate.await_arrivals(1)
    lost = server.start("Submit", wait=True)
    gate.await_arrivals(2)
    kept.cancel()
    lost.cancel()
    first, second = server.call("ListTasks").tasks
    if pool_kind == "local":
        server.result(second)
    gate.release()
    assert [state(server.result(task)) for task in (first, second)] == [
        "SUCCEEDED", {"local": "CANCELLED", "durable": "SUCCEEDED"}[pool_kind]]


def test_a_repeat_gets_the_same_task_even_from_a_full_or_stopped_pool(serve, gate):
    server = serve(gate.config(core_size=1, queue_capacity=1))
    task, _ = fill(server, gate, payload=b"a", request_id="r")
    assert server.submit("default", b"a", request_id="r", wait=False).id == task.id
    server.call("Shutdown")
    gate.release()
    repeat = server.submit(payload=b"a", request_id="r")
    assert (repeat.id, repeat.output, repeat.attempt_count) == (task.id, b"a", 1)


@pytest.mark.parametrize("change", [{"payload": b"b"}, {"handler": "sleep"}, {"priority": 1},
                                    {"timeout": HOUR}, {"params": {"a": "b"}}])
def test_a_request_id_cannot_be_reused_for_another_request(serve, change):
    server = serve()
    task = server.submit(request_id="r")
    with refused("ALREADY_EXISTS", "REQUEST_ID_REUSED", task.id):
        server.submit(request_id="r", **change)


def test_a_refusal_releases_the_request_id(serve):
    server = serve({"pools": {"default": {"queue_capacity": 1}}})
    server.update(paused=True)
    queued = server.submit(wait=False)
    with refused("RESOURCE_EXHAUSTED", "POOL_FULL"):
        server.submit(request_id="r")
    server.cancel(queued)
    assert state(server.submit(payload=b"other", request_id="r", wait=False)) == "QUEUED"


@pytest.mark.local_only
def test_a_discard_or_a_return_releases_the_request_id(serve):
    server = serve({"pools": {"default": {"queue_capacity": 0, "rejection": "discard"}, "b": {}},
                    "handlers": {"a": {"builtin": "echo"}, "b": {"builtin": "echo", "pool": "b"}}})
    server.update(paused=True)
    assert state(server.submit("a", request_id="r")) == "DISCARDED"
    assert state(server.submit("a", request_id="r", delay=HOUR, wait=False)) == "SCHEDULED"
    server.call("Shutdown", pool="default", mode="SHUTDOWN_MODE_NOW")
    assert state(server.submit("b", request_id="r")) == "SUCCEEDED"


@pytest.mark.parametrize("order, expected", [("fifo", "abcd"), ("lifo", "dcba"),
                                             ("priority", "cadb")])
def test_queued_tasks_start_in_the_pools_order(serve, order, expected):
    # Two built-in echoes can start in one microsecond, which PostgreSQL does not tell apart.
    server = serve({"pools": {"default": {"core_size": 1, "queue_order": order}},
                    "handlers": dict.fromkeys(["default", "echo"], {"command": ["cat"]})})
    server.update(paused=True)
    tasks = [server.submit(handler, payload, priority=priority, wait=False)
             for handler, payload, priority in [("echo", b"a", 0), ("", b"b", -2**31),
                                                ("", b"c", 2**31 - 1), ("echo", b"d", 0)]]
    server.update(paused=False)
    done = sorted(map(server.result, tasks), key=lambda task: task.start_time.ToNanoseconds())
    assert b"".join(task.output for task in done).decode() == expected


@pytest.mark.remote_too
def test_any_bytes_come_back_as_they_were_sent(serve):
    script = 'printf %s "$0" >&2; cat'
    server = serve({"handlers": {"default": {"command": ["sh", "-c", script, "{word}"],
                                             "params": {"word": {}}}}})
    payload, text = bytes(range(256)) * 5000, "'); DROP TABLE x; -- \\ $1 \u00e9"
    task = server.get(server.submit(payload=payload, params={"word": text}, request_id=text + "\0"))
    assert (task.output, task.log.decode(), task.request_id) == (payload, text, text + "\0")


def test_a_task_expires_in_the_queue_but_not_once_it_runs(serve, gate):
    server = serve(gate.config(core_size=1))
    running = server.submit(wait=False, queue_timeout={"seconds": 3})
    gate.await_arrivals(1)
    late = server.submit(queue_timeout={"seconds": 3})
    assert (state(late), late.attempt_count, late.failure.reason) == ("EXPIRED", 0, "QUEUE_TIMEOUT")
    eventually(lambda: server.stats().queue_depth == 0)
    assert state(server.get(running)) == "RUNNING"


def test_a_delayed_task_gets_the_next_room_in_a_full_pool(serve, gate):
    server = serve(gate.config(core_size=1, queue_capacity=1))
    fill(server, gate)
    delayed = server.submit("echo", wait=False, delay=SOON)
    eventually(lambda: state(server.get(delayed)) == "QUEUED")
    eventually(lambda: (server.stats().queue_depth, server.stats().task_count) == (2, 3))
    gate.release()
    done = server.result(delayed)
    assert state(done) == "SUCCEEDED" and server.stats().rejected_task_count == 0
    assert done.start_time.ToNanoseconds() - done.create_time.ToNanoseconds() >= SOON["nanos"]


@pytest.mark.parametrize("own, asked", [("0s", SOON), ("20ms", {}), ("20ms", HOUR), ("1h", SOON)])
def test_the_shorter_time_out_applies(serve, own, asked):
    server = serve({"handlers": {"default": {"builtin": "sleep", "timeout": own}}})
    task = server.submit(payload=b"1h", timeout=asked)
    assert (state(task), task.failure.reason) == ("TIMED_OUT", "TIMEOUT")
    assert "20ms" in task.failure.message


def test_a_failure_is_retried_until_it_succeeds(serve, tmp_path):
    server = serve(flaky(tmp_path, failures=2, max_attempts=5))
    task = server.submit()
    assert (state(task), task.attempt_count, task.output) == ("SUCCEEDED", 3, b"done\n")
    assert not task.HasField("failure") and server.stats().completed_task_count == 3


@pytest.mark.remote_too
@pytest.mark.parametrize("code, attempts", [(75, 3), (1, 1)])
def test_codes_narrow_what_is_retried(serve, tmp_path, code, attempts):
    task = serve(flaky(tmp_path, 9, code, max_attempts=3, codes=[75])).submit()
    assert (state(task), task.attempt_count, task.failure.code) == ("FAILED", attempts, code)


def test_a_time_out_is_retried_and_a_cancel_is_not(serve, gate):
    retry = {"max_attempts": 2, "initial_backoff": "1ms"}
    server = serve({"handlers": {"sleep": {"builtin": "sleep", "retry": retry},
                                 "default": gate.handler(retry=retry)}})
    slow = server.submit("sleep", b"1h", timeout=SOON)
    assert (state(slow), slow.attempt_count) == ("TIMED_OUT", 2)
    task = server.submit(wait=False)
    gate.await_arrivals(1)
    assert server.cancel(task).attempt_count == 1


def test_a_task_between_attempts_shows_its_failure(serve, tmp_path, pool_kind):
    server = serve(flaky(tmp_path, 9, max_attempts=2, initial_backoff="1h", max_backoff="1h"))
    task = server.submit(wait=False)
    eventually(lambda: server.stats().scheduled_task_count == 1)
    assert server.get(task).failure.reason == "EXIT_CODE"
    assert server.call("Shutdown", mode="SHUTDOWN_MODE_NOW").returned_task_count == 0
    assert state(server.get(task)) == {"local": "CANCELLED", "durable": "SCHEDULED"}[pool_kind]


def test_the_queue_time_out_counts_afresh_for_each_attempt(serve, tmp_path):
    server = serve(flaky(tmp_path, 1, max_attempts=2, initial_backoff="3s"))
    assert server.submit(queue_timeout={"seconds": 2}).output == b"done\n"


def test_listing_pages_through_tasks_oldest_first_without_output(serve):
    server = serve({"pools": {"other": {}},
                    "handlers": {"a": {"builtin": "echo"},
                                 "b": {"builtin": "echo", "pool": "other"}}})
    tasks = [server.submit("ab"[n % 2], b"output").id for n in range(300)]
    waiting = server.submit("a", wait=False, delay=HOUR).id
    first = server.call("ListTasks")
    assert ids(first) == tasks[:100] and not first.tasks[0].output
    rest = server.call("ListTasks", page_size=201, page_token=first.next_page_token)
    assert (ids(rest), rest.next_page_token) == (tasks[100:] + [waiting], "")
    assert ids(server.call("ListTasks", pool="other", page_size=5000)) == tasks[1::2]
    assert ids(server.call("ListTasks", state="TASK_STATE_SCHEDULED")) == [waiting]


@pytest.mark.without_journal
def test_delivered_results_are_evicted_first(serve):
    server = serve({"retention": {"count": 3}})
    unseen = server.result(server.submit(wait=False))
    named = server.submit(request_id="r")
    delivered = [server.submit() for _ in range(3)]
    eventually(lambda: server.metrics()["threadmill_evictions_total"] == 2)
    assert ids(server.call("ListTasks")) == [unseen.id, named.id, delivered[2].id]
    with refused("NOT_FOUND", "UNKNOWN_TASK", "not retained"):
        server.get(delivered[0])


@pytest.mark.without_journal
def test_retention_is_bounded_by_size_and_one_huge_result_displaces_nothing(serve):
    server = serve({"retention": {"size": 1000, "request_id_age": "0s"}})
    tasks = [server.submit(payload=b"x" * 400, request_id=str(n)).id for n in range(3)]
    assert len(server.submit(payload=b"x" * 1001, request_id="huge").output) == 1001
    eventually(lambda: ids(server.call("ListTasks")) == tasks[1:])
    assert server.submit(payload=b"another request", request_id="0").id not in tasks


def test_old_results_go_by_themselves(serve):
    server = serve({"retention": {"age": "10ms"}})
    server.submit()
    eventually(lambda: server.metrics()["threadmill_evictions_total"] == 1)


@pytest.mark.local_only
def test_an_id_from_another_process_is_explained(serve):
    task = serve().submit()
    other = serve()
    assert other.submit().id != task.id
    with refused("NOT_FOUND", "UNKNOWN_TASK", "another replica"):
        other.get(task)


def test_a_wait_that_runs_out_just_as_its_task_ends_is_answered_once(serve):
    server = serve({"pools": {"default": {"core_size": 8}}})
    for _ in range(50):
        tasks = [server.submit("sleep", b"4ms", wait=False) for _ in range(8)]
        calls = [server.start("GetTask", id=task.id, wait_timeout={"nanos": 1_000_000})
                 for task in tasks]
        assert [call.result().task.id for call in calls] == [task.id for task in tasks]
