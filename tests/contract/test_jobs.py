"""The tasks that the server makes by itself: follow-ups and schedules."""

import base64
import json

import pytest
from harness import eventually, refused, state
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


@pytest.mark.memory_only
def test_a_drain_runs_the_follow_ups_of_the_tasks_that_it_finishes(serve, gate):
    server = serve(followed(gate.handler()))
    task = server.submit(wait=False)
    server.call("Shutdown")
    gate.release()
    assert [each["id"] for each in notices(server, 1)] == [task.id]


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


def test_ticks_may_overlap_and_are_missed_while_the_pool_is_full(serve, gate):
    server = serve({**gate.config(core_size=1, queue_capacity=1),
                    "schedules": {"poll": {"every": "1s", "overlap": "allow"}}})
    eventually(lambda: ticks(server, "submitted") >= 2
               and count(server, "threadmill_schedule_refused"))
    assert (ticks(server, "submitted"), ticks(server, "skipped")) == (2, 0)
    gate.release()
    eventually(lambda: not count(server, "threadmill_schedule_refused"))


def test_a_schedule_can_be_run_now_and_is_reloaded(serve):
    server = serve({"schedules": {"yearly": {"cron": "0 0 29 2 *", "payload": "now"}}})
    task_id = server.cli("schedule", "run", "yearly").stdout.decode().strip()
    assert server.cli("task", "get", task_id, "--wait", "45s", "--output").stdout == b"now"
    assert b"0 0 29 2 * UTC" in server.cli("schedule", "list").stdout
    server.reload({})
    assert not server.call("ListSchedules").schedules
    with refused("NOT_FOUND", "UNKNOWN_SCHEDULE", "yearly"):
        server.call("RunSchedule", name="yearly")
