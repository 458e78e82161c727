"""The worker runners, behind a real server."""

import json

from harness import PATIENCE, eventually, pb, state
from programs import await_line, count, failure, only, output

PARENT = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"


def test_a_plain_function_is_set_up_once_and_its_prints_and_errors_are_logged(serve, sdk):
    server = serve(only(sdk.worker("plain", params={"p": {"default": "x"}},
                                   retry={"max_attempts": 2, "initial_backoff": "1ms"})))
    first = server.stub.Submit(pb.SubmitRequest(payload=b"hi", wait=True), timeout=PATIENCE,
                               metadata=[("traceparent", PARENT)]).task
    answer = json.loads(output(first))
    assert (answer["params"], answer["trace"]) == ({"p": "x"}, PARENT)
    assert first.log.startswith(b"seen hi")
    raised, never = server.submit(payload=b"raise"), server.submit(payload=b"never")
    assert failure(raised) == failure(never) and "no good" in raised.failure.message
    assert (raised.attempt_count, never.attempt_count) == (2, 1)
    assert b"functions." in raised.log and b"plain" in raised.log
    assert json.loads(output(server.submit()))["context"] == answer["context"]


def test_a_generator_streams_and_stops_when_cancelled(serve, sdk):
    server = serve(only(sdk.worker("chunks", kill_grace="1m")))
    task = server.submit(payload=b"endless", wait=False)
    eventually(lambda: server.get(task).progress.message == "half")
    assert state(server.cancel(task)) == "CANCELLED"
    assert output(server.submit()) == b"ab"
    assert count(server, "threadmill_worker_starts_total") == 1


def test_async_tasks_run_together_with_their_own_logs_and_are_cancelled_alone(serve, sdk):
    server = serve(only(sdk.worker("waits", concurrency=50, kill_grace="1m")))
    tasks = [server.submit(payload=b"long %d" % i, wait=False) for i in range(20)]
    assert [await_line(server, task) for task in tasks] == [b"long %d\n" % i for i in range(20)]
    assert state(server.cancel(tasks[0])) == "CANCELLED"
    assert output(server.submit()).startswith(b"model")
    assert state(server.get(tasks[1])) == "RUNNING"


def test_one_bad_item_of_a_batch_fails_alone(serve, sdk):
    server = serve(only(sdk.worker("batch", batch={"size": 3, "wait": "1m"})))
    first, bad, last = (server.result(task) for task in [
        server.submit(payload=payload, wait=False) for payload in (b"a", b"bad", b"c")])
    assert (output(first), state(bad), output(last)) == (b"3", "FAILED", b"3")


def test_a_function_that_is_not_there_is_named(serve, sdk):
    task = serve(only(sdk.worker("missing"))).submit()
    assert failure(task)[0] == "START_FAILED" and b"missing" in task.log


def test_threads_let_a_plain_function_hold_several_tasks(serve, python):
    server = serve(only(python.worker("chunks", "--threads", "2", concurrency=2)))
    task = server.submit(payload=b"endless", wait=False)
    assert output(server.submit()) == b"ab" and state(server.get(task)) == "RUNNING"
