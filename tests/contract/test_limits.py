"""Rates, caps, fair order and shedding."""

import email.utils
import time

import grpc
import pytest
from backend import Backend
from harness import PATIENCE, eventually, pb, refused, state
from programs import count, only, worker

FAIR = {"queue_order": "fair"}


def submit_all(server, keys, **fields):
    items = [pb.SubmitRequest(key=key, **fields) for key in keys]
    batches = [pb.SubmitStreamRequest(items=items[i:i + 1000]) for i in range(0, len(items), 1000)]
    responses = server.stub.SubmitStream(iter(batches), timeout=PATIENCE)
    return sorted((each for response in responses for each in response.results),
                  key=lambda result: result.index)


def started(task):
    return task.start_time.ToNanoseconds() / 1e9


def await_depth(server, depth):
    eventually(lambda: server.stats().queue_depth == depth)


@pytest.mark.remote_too
def test_keys_take_turns_and_each_keeps_its_order(serve):
    # Two tasks can start in one microsecond, so their times do not show their order.
    server = serve(only({"command": ["tee", "--append", "order"]}, **FAIR))
    server.update(paused=True)
    tasks = [server.submit(key=name[:-1], payload=f"{name} ".encode(), wait=False)
             for name in "a1 a2 a3 a4 b1 1 b2 2".split()]
    server.update(paused=False)
    assert [server.result(task).key for task in tasks[3:6]] == ["a", "b", ""]
    assert {state(server.result(task)) for task in tasks} == {"SUCCEEDED"}
    assert (server.folder / "order").read_text() == "a1 b1 1 a2 b2 2 a3 a4 "


def test_a_new_key_starts_within_one_turn_behind_a_backlog(serve, gate):
    server = serve(gate.config(core_size=1, queue_capacity="unbounded", **FAIR))
    submit_all(server, ["big"] * 5000)
    gate.await_arrivals(1)
    task = server.submit("echo", key="small", wait=False)
    gate.release(2)
    assert state(server.result(task)) == "SUCCEEDED"


@pytest.mark.remote_too
def test_a_capped_key_is_passed_over_and_resumes_as_its_tasks_end(serve, gate):
    server = serve(gate.config(core_size=4, per_key={"max_running": 2}, **FAIR))
    tasks = [result.task for result in submit_all(server, ["a"] * 5)]
    gate.await_arrivals(2)
    assert state(server.submit("echo", key="b")) == "SUCCEEDED"
    assert gate.arrived() == {task.id for task in tasks[:2]}
    gate.release(1)
    gate.await_arrivals(3)
    await_depth(server, 2)
    server.update(per_key={"max_running": 4})
    gate.await_arrivals(5)


def test_a_key_that_is_full_is_refused_and_no_other(serve):
    server = serve(only({"builtin": "echo"}, per_key={"max_queued": 3}, **FAIR))
    server.update(paused=True)
    results = submit_all(server, "aabaaab")
    assert [result.refusal.reason for result in results] == [""] * 4 + ["KEY_FULL"] * 2 + [""]
    with refused("RESOURCE_EXHAUSTED", "KEY_FULL", 'key "a" has per_key.max_queued, 3'):
        server.submit(key="a")
    assert count(server, "threadmill_pool_shed_tasks_total") == 3
    assert server.stats().rejected_task_count == 3
    assert state(server.submit(key="a", wait=False, delay={"seconds": 99})) == "SCHEDULED"
    assert server.call("CancelTasks", filter={"key": "a"}).task_count == 4
    assert state(server.submit(key="a", wait=False)) == "QUEUED"


def test_a_key_is_any_text_up_to_256_bytes_and_part_of_the_request(serve):
    server = serve(only({"builtin": "echo"}, **FAIR))
    key = "'\0\n\u00e9".ljust(255)
    assert server.get(server.submit(key=key, request_id="r")).key == key
    with refused("ALREADY_EXISTS", "REQUEST_ID_REUSED"):
        server.submit(key="other", request_id="r")
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "key is 257 bytes"):
        server.submit(key=key + "x")
    assert "\u00e9" not in "".join(server.metrics())


@pytest.mark.remote_too
def test_a_cap_holds_tasks_without_threads_until_it_is_lifted(serve, gate):
    server = serve(gate.config(core_size=8, max_running=2))
    submit_all(server, [""] * 5)
    gate.await_arrivals(2)
    await_depth(server, 3)
    assert (server.stats().active_count, len(gate.arrived())) == (2, 2)
    assert b"default: max_running 2\n" in server.cli("stats").stdout
    assert server.cli("pool", "update", "--max-running", "none").returncode == 0
    gate.await_arrivals(5)


@pytest.mark.remote_too
@pytest.mark.parametrize("keys", [{"rate": "20/s"}, {"per_key": {"rate": "20/s"}, **FAIR}])
def test_a_rate_spaces_starts(serve, keys):
    server = serve(only({"builtin": "echo"}, core_size=4, **keys))
    before = time.time()
    times = sorted(started(result.task) for result in submit_all(server, ["k"] * 10, wait=True))
    assert all(when - before >= number / 20 - 0.011 for number, when in enumerate(times))


@pytest.mark.remote_too
@pytest.mark.parametrize("flag", ["--rate", "--per-key-rate"])
def test_a_held_task_can_be_cancelled_expires_and_starts_once_the_rate_rises(serve, flag):
    server = serve(only({"builtin": "echo"}, **FAIR), [flag, "1/h"])
    assert state(server.submit()) == "SUCCEEDED"
    assert state(server.cancel(server.submit(wait=False))) == "CANCELLED"
    task = server.submit(wait=False)
    assert state(server.submit(queue_timeout={"nanos": 200_000_000})) == "EXPIRED"
    assert (state(server.get(task)), server.stats().active_count) == ("QUEUED", 0)
    assert b"rate  " in server.cli("pool", "update", flag, "600/M").stdout
    assert state(server.result(task)) == "SUCCEEDED"


@pytest.mark.without_journal
def test_a_held_task_does_not_hold_a_drain_past_its_deadline(serve, pool_kind):
    server = serve({**only({"builtin": "echo"}, rate="1/h"), "drain_timeout": "100ms"})
    server.submit()
    server.submit(wait=False)
    server.process.terminate()
    assert server.process.wait(PATIENCE) == (1 if pool_kind == "local" else 0)


@pytest.mark.parametrize("order", ["fifo", "priority", "fair"])
def test_newcomers_are_refused_while_the_queue_stands(serve, gate, order):
    server = serve(gate.config(core_size=1, queue_order=order))
    submit_all(server, "ab")
    server.update(max_queue_delay={"nanos": 100_000_000})

    def refusal():
        try:
            server.submit("echo", wait=False)
        except grpc.RpcError as error:
            return error
    error = eventually(refusal)
    assert error.code().name == "RESOURCE_EXHAUSTED"
    assert dict(error.trailing_metadata())["threadmill-reason"] == "QUEUE_DELAY"
    assert server.stats().oldest_queued_age.ToMilliseconds() >= 100
    gate.release()
    eventually(lambda: not refusal())


@pytest.mark.parametrize("order", ["fifo", "fair"])
def test_time_in_a_paused_pool_sheds_nothing_once_it_resumes(serve, gate, order):
    limit = 2
    server = serve(gate.config(core_size=1, queue_order=order, max_queue_delay=f"{limit}s"))
    server.update(paused=True)
    submit_all(server, "abc")
    eventually(lambda: server.stats().oldest_queued_age.seconds >= limit)
    before_resuming = time.monotonic()
    server.update(paused=False)
    eventually(lambda: submit_all(server, "d")[0].refusal.reason == "QUEUE_DELAY")
    assert time.monotonic() - before_resuming >= limit * 0.9
    gate.release()


def test_limits_that_cannot_hold_are_refused(serve):
    server = serve()
    for settings, naming in [({"rate": -1}, "settings.rate is -1"),
                             ({"rate": float("nan")}, "settings.rate is nan"),
                             ({"max_running": -1}, "settings.max_running is -1"),
                             ({"per_key": {"max_queued": 1}}, "needs queue_order: fair")]:
        with refused("INVALID_ARGUMENT", "INVALID_REQUEST", naming):
            server.update(**settings)


def test_a_reload_sets_limits(serve, gate):
    server = serve(gate.config(core_size=4))
    server.reload(gate.config(core_size=4, max_running=1, rate="6000/m", adaptive=True))
    metrics = server.metrics()
    assert metrics['threadmill_pool_rate_limit{pool="default"}'] == 100
    assert metrics['threadmill_pool_max_running{pool="default"}'] == 1
    assert server.stats().settings.adaptive


def test_an_adaptive_pool_tries_more_threads_under_a_backlog(serve):
    server = serve(only({"builtin": "sleep"}, max_size=16, adaptive=True))
    assert server.stats().limit == 1
    submit_all(server, [""] * 200, payload=b"5ms", wait=True)
    assert server.stats().largest_pool_size > 1


def test_an_adaptive_pool_cuts_its_limit_on_429(serve):
    with Backend(lambda call: call.answer(429)) as backend:
        server = serve(only({"http": backend.url}, core_size=8, adaptive=True))
        for _ in range(60):
            server.submit()
        assert server.stats().limit == count(server, "threadmill_pool_limit") == 1


@pytest.mark.parametrize("status", [429, 503])
def test_retry_after_holds_that_handler_and_no_other(serve, status):
    with Backend(lambda call: call.answer(status, **{"Retry-After": "600"})) as backend:
        server = serve({"handlers": {"default": {"http": backend.url},
                                     "echo": {"builtin": "echo"}}})
        assert state(server.submit()) == "FAILED"
        held = server.submit(wait=False)
        assert state(server.submit("echo")) == "SUCCEEDED"
        assert (state(server.cancel(held)), len(backend.calls)) == ("CANCELLED", 1)
        assert server.stats().held_handlers == ["default"]
        assert count(server, "threadmill_handler_held") == 1


@pytest.mark.parametrize("headers", [
    {"Retry-After": "1"},
    {"Date": email.utils.formatdate(1e9, usegmt=True),
     "Retry-After": email.utils.formatdate(1e9 + 1, usegmt=True)}])
def test_retry_after_takes_the_place_of_the_back_off(serve, headers):
    times = []

    def respond(call):
        times.append(time.monotonic())
        call.send_response_only(429 if len(times) == 1 else 200)
        for name, value in {**headers, "Content-Length": 0}.items():
            call.send_header(name, value)
        call.end_headers()
    with Backend(respond) as backend:
        retry = {"max_attempts": 2, "initial_backoff": "1h"}
        server = serve(only({"http": backend.url, "retry": retry}))
        assert state(server.submit()) == "SUCCEEDED"
        assert times[1] - times[0] >= 1
        assert not server.stats().held_handlers


@pytest.mark.remote_too
def test_a_cap_counts_the_tasks_of_a_concurrent_worker(serve):
    server = serve(only(worker(concurrency=50), max_running=3))
    submit_all(server, [""] * 5, payload=b"reply = None")
    await_depth(server, 2)
    eventually(lambda: server.stats().running_task_count == 3)
    server.update(max_running=4)
    eventually(lambda: server.stats().running_task_count == 4)
