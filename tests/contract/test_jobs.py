"""The tasks that the server makes by itself: follow-ups and schedules."""

import base64
import json

import pytest
from backend import Backend
from harness import PATIENCE, eventually, refused, state
from programs import count, output, sh

HOUR = {"seconds": 3600}


def followed(handler, on_end="notify", **notify_pool):
    return {"pools": {"default": {"core_size": 1}, "after": {"core_size": 1, **notify_pool}},
            "handlers": {"default": {**handler, "on_end": on_end},
                         "notify": {"builtin": "echo", "pool": "after"}}}


def tasks_of(server, handler):
    return server.call("ListTasks", filter={"handler": handler}).tasks


def notices(server, expected):
    eventually(lambda: len(tasks_of(server, "notify")) >= expected)
    return [json.loads(output(server.result(task))) for task in tasks_of(server, "notify")]


@pytest.mark.parametrize("is_mixed", [False, True])
def test_each_ending_has_one_follow_up(serve, is_mixed):
    server = serve(followed(sh("sh", kill_grace="10ms"), **{"durable": False} if is_mixed else {}))
    tasks = [server.submit(payload=b"echo hi"), server.submit(payload=b"exit 3"),
             server.submit(payload=b"exec sleep 600", timeout={"nanos": 50_000_000})]
    running = server.submit(payload=b"exec sleep 600", wait=False)
    eventually(lambda: state(server.get(running)) == "RUNNING")
    tasks += [server.submit(queue_timeout={"nanos": 1_000_000}),
              server.cancel(server.submit(wait=False)),
              server.cancel(server.submit(wait=False, delay=HOUR))]
    bulk = server.submit(wait=False, key="bulk")
    server.call("CancelTasks", filter={"key": "bulk"})
    tasks += [server.result(bulk), server.cancel(running)]
    assert {state(task) for task in tasks} == {
        "SUCCEEDED", "FAILED", "TIMED_OUT", "EXPIRED", "CANCELLED"}
    told = notices(server, len(tasks))
    assert sorted((each["id"], each["state"]) for each in told) == sorted(
        (task.id, "TASK_STATE_" + state(task)) for task in tasks)
    assert [base64.b64decode(each["output"]) for each in told if each.get("output")] == [b"hi\n"]


def test_only_the_listed_states_and_the_last_attempt_are_followed(serve):
    retry = {"max_attempts": 2, "initial_backoff": "1ms"}
    server = serve(followed(sh("sh", retry=retry), {"handler": "notify", "states": ["Failed"]}))
    server.submit(payload=b"true")
    failed = server.submit(payload=b"false")
    [told] = notices(server, 1)
    assert (told["id"], told["attempt_count"]) == (failed.id, 2)


def test_a_full_pool_only_delays_follow_ups(serve):
    server = serve(followed({"builtin": "echo"}, queue_capacity=1))
    server.update("after", paused=True)
    ids = [server.submit().id for _ in range(5)]
    eventually(lambda: server.stats("after").queue_depth)
    server.update("after", paused=False)
    assert sorted(each["id"] for each in notices(server, 5)) == sorted(ids)
    series = 'threadmill_follow_ups_total{pool="default",handler="default",result="%s"}'
    eventually(lambda: count(server, series % "submitted") == 5)
    assert count(server, series % "lost") == 0


def test_a_follow_up_has_all_the_output_that_fits_and_says_when_it_has_none(serve):
    server = serve({**followed(sh('head -c "$(cat)" /dev/zero')),
                    "limits": {"payload_size": "3MiB"}})
    for size in (2 << 20, 3 << 20):
        server.submit(payload=b"%d" % size)
    whole, omitted = notices(server, 2)
    assert len(base64.b64decode(whole["output"])) == 2 << 20 and "output_omitted" not in whole
    assert (omitted["output_omitted"], int(omitted["output_size"])) == (True, 3 << 20)


def test_a_follow_up_has_the_params_of_a_task_that_succeeded_or_failed(serve):
    server = serve(followed(sh("sh", "{to}", params={"to": {"pattern": ".*"}})))
    params = [{"to": 'Zoë "output":"'}, {"to": "b"}]
    for script, each in zip((b"true", b"false"), params, strict=True):
        server.submit(payload=script, params=each)
    assert [each["request"]["params"] for each in notices(server, 2)] == params


@pytest.mark.parametrize(("headers", "expected"), [
    ({}, "application/json"), ({"content-type": "text/plain"}, "text/plain")])
def test_an_http_handler_gets_a_follow_up_as_json_unless_it_sets_a_type(serve, headers, expected):
    with Backend() as backend:
        server = serve({"handlers": {"default": {"builtin": "echo", "on_end": "notify"},
                                     "notify": {"http": {"url": backend.url, "headers": headers}}}})
        server.submit()
        notices(server, 1)
        [(_, received, _, _)] = backend.calls
        assert received.get_all("Content-Type") == [expected]


def end_many(server, number, **fields):
    calls = [server.start("Submit", wait=True, **fields) for _ in range(number)]
    assert {state(call.result().task) for call in calls} == {"SUCCEEDED"}


def test_a_key_at_its_cap_does_not_hold_up_the_follow_ups_of_other_keys(serve):
    server = serve(followed({"builtin": "echo"}, queue_order="fair", per_key={"max_queued": 1}))
    server.update("after", paused=True)
    end_many(server, 600, key="busy")
    server.submit(key="quiet")
    eventually(lambda: server.call("ListTasks", filter={"handler": "notify", "key": "quiet"}).tasks)


def test_each_ending_does_not_retry_all_the_follow_ups_that_a_full_pool_refused(serve):
    server = serve(followed({"builtin": "echo"}, queue_capacity=1))
    server.update("after", paused=True)
    end_many(server, 600)
    for _ in range(200):
        server.submit()
    series = 'threadmill_follow_ups_total{pool="default",handler="default",result="deferred"}'
    assert count(server, series) < 2000


def test_a_drain_loses_no_follow_up_of_a_chain(serve, gate, pool_kind, tmp_path):
    last = tmp_path / "last"
    config = {"pools": {"default": {}, "after": {}}, "handlers": {
        "default": gate.handler(on_end="b"),
        "b": {"builtin": "echo", "pool": "after", "on_end": "c"},
        "c": {"builtin": "echo", "on_end": "d"},
        "d": sh('touch "$1"', str(last), pool="after")}}
    server = serve(config)
    server.submit(wait=False)
    gate.await_arrivals(1)
    server.process.terminate()
    server.await_log("draining")
    gate.release()
    assert server.process.wait(PATIENCE) == 0
    if pool_kind == "durable":  # Its drain leaves the follow-ups to the next replica.
        serve(config)
        eventually(last.exists)
    assert last.exists()


@pytest.mark.local_only
def test_an_idle_pool_that_drains_stays_until_its_durable_follow_up_is_stored(replica, gate):
    server = replica({"pools": {"a": {"durable": False}, "b": {"durable": False},
                                "default": {"queue_capacity": 1}},
                      "handlers": {"a": gate.handler(pool="a", on_end="b"),
                                   "b": {"builtin": "echo", "pool": "b", "on_end": "default"},
                                   "default": {"builtin": "echo"}}})
    server.update(paused=True)
    server.submit(wait=False)
    server.submit("a", wait=False)
    server.call("Shutdown", pool="b")
    gate.release()
    series = 'threadmill_follow_ups_total{pool="b",handler="b",result="%s"}'
    eventually(lambda: count(server, series % "deferred") or server.logged("follow-up lost"))
    server.update(paused=False)
    assert not server.logged("follow-up lost")
    eventually(lambda: count(server, series % "submitted"))


@pytest.mark.local_only
@pytest.mark.without_journal
def test_a_lost_follow_up_makes_the_exit_code_1(serve, gate):
    server = serve(followed(gate.handler()))
    server.call("Shutdown", pool="after")
    task = server.submit(wait=False)
    server.process.terminate()
    server.await_log("draining")
    gate.release()
    assert server.process.wait(PATIENCE) == 1
    assert [entry["task"] for entry in server.logged("follow-up lost")] == [task.id]


def ticks(server, result):
    return count(server, f'threadmill_schedule_ticks_total{{schedule="poll",result="{result}"}}')


def test_a_tick_is_skipped_while_the_last_task_is_unfinished(serve, gate):
    server = serve({**gate.config(core_size=4),
                    "schedules": {"poll": {"every": "1s", "payload": "all"}}})
    eventually(lambda: ticks(server, "skipped"))
    [task] = server.call("ListTasks").tasks
    [listed] = server.call("ListSchedules").schedules
    assert (listed.name, listed.when, listed.last_task_id) == ("poll", "every 1s", task.id)
    assert listed.next_time.ToNanoseconds() > listed.last_time.ToNanoseconds()
    gate.release()
    assert output(server.result(task)) == b"all"
    eventually(lambda: ticks(server, "submitted") >= 2)


def test_a_schedule_can_be_run_now_and_is_reloaded(serve):
    server = serve({"schedules": {"yearly": {"cron": "0 0 29 2 *", "payload": "now"}}})
    task_id = server.cli("schedule", "run", "yearly").stdout.decode().strip()
    assert server.cli("task", "get", task_id, "--wait", "45s", "--output").stdout == b"now"
    assert server.call("ListSchedules").schedules[0].last_task_id == task_id
    assert b"0 0 29 2 * UTC" in server.cli("schedule", "list").stdout
    server.reload({})
    assert not server.call("ListSchedules").schedules
    with refused("NOT_FOUND", "UNKNOWN_SCHEDULE", "yearly"):
        server.call("RunSchedule", name="yearly")
