"""Calls of app_forks.py. `served` and `inline` make the same calls, with and without a server."""

import asyncio
import sys

import app_forks as tasks
import threadmill
from app_cases import raised
from threadmill import Children, Progress, TaskFailed


def failure_of(function, *arguments):
    return raised(TaskFailed, lambda: function.run(*arguments)).task


def calls():
    assert [tasks.squares.run(each) for each in ([], [3], [3, 1, 2])] == [[], [9], [9, 1, 4]]
    assert [tasks.sum_of_squares.run(each) for each in ([], [1, 2])] == [1000, 1005]
    assert asyncio.run(tasks.sum_of_squares.aio.run([3])) == 1009
    assert (tasks.leaves.run(0), tasks.leaves.run(3), tasks.repeat.run(40)) == (1, 8, 41)
    assert tasks.split_all.run(6) == [0, 1, 2, 9, 4, 25]
    assert tasks.keys.options(key="acme").run() == ["acme", "other"]
    assert tasks.shout.run(["é a", "12", '"b"', ""]) == 'é A|12|"B"|'
    assert tasks.mixed.run() == repr((tasks.page(), b"\xffA"))
    assert tasks.total.run([1, 2]) == 3

    assert tasks.described.run([2, -1]) == [4, ["failed", "INVALID_INPUT"]]
    handle = tasks.outcomes.start([-1, 2])
    error, four = handle.result()
    assert (type(error), error.message, four) == (threadmill.ChildFailed, "negative", 4)
    assert handle.status().children == Children(total=2, succeeded=1, failed=1)
    assert tasks.square.handle(error.task_id).status().parent_id == handle.id

    task = failure_of(tasks.sum_of_squares, [1, -1, 2])
    assert task.reason == "CHILD_FAILED"
    assert task.message.endswith(" (square) ended as FAILED: INVALID_INPUT: negative")
    task = failure_of(tasks.wrong, "results")
    assert (task.reason, task.attempt_count) == ("CHILD_FAILED", 1)
    assert "(join)" in task.message and "expected `str`, got `int`" in task.message
    for how, reason, text in [
            ("argument", "WORKER_ERROR", "square.call: argument `n`: expected `int`, got `str`"),
            ("then", "WORKER_ERROR", "total.call: argument `plus`: expected `int`, got `str`"),
            ("option", "WORKER_ERROR", "cannot have the option request_id"),
            ("plain", "WORKER_ERROR", "must come from function.call(...)"),
            ("handler", "INVALID_FORK", "missing"), ("many", "INVALID_FORK", "100000")]:
        task = failure_of(tasks.wrong, how)
        assert (task.reason, task.attempt_count, task.children) == (reason, 1, None), task
        assert text in task.message.replace("100,000", "100000"), task.message
    assert "a generator cannot fork" in failure_of(tasks.stream).message
    assert tasks.leaves.run(32, 1) == 1
    assert failure_of(tasks.leaves, 33, 1).reason == "CHILD_FAILED"


def served():
    calls()
    assert tasks.shout.run(["a", "b"], 1 << 20) == "A" * (1 << 20) + "|" + "B" * (1 << 20)
    task = failure_of(tasks.shout, ["a"], 20 << 20)
    assert task.reason == "INVALID_FORK" and "output_size" in task.message, task

    handle = tasks.stuck.start()
    with threadmill.Client() as client:
        half = Progress(0.5, "1 of 2 children have ended")
        assert half in (getattr(event, "progress", event) for event in client.watch(handle.id))
        assert (handle.status().state, handle.status().children) == ("running", Children(2, 1, 0))
        assert handle.cancel().state == "cancelled"
        first, second = client.tasks(parent_id=handle.id)
        assert raised(TaskFailed, lambda: client.result(second.id)).task.state == "cancelled"
        assert list(client.tasks(parent_id=handle.id, states=["succeeded"])) == [first]


def inline():
    with threadmill.testing.inline({"upper": lambda task: task.payload.upper()}) as run:
        calls()
        del run.tasks[:]
        failure_of(tasks.sum_of_squares, [1, -1, 2])
        assert [task.state for task in run.tasks] == ["succeeded", "failed", "cancelled", "failed"]
        assert tasks.repeat.run(sys.getrecursionlimit()) == sys.getrecursionlimit() + 1

        other = threadmill.App()
        elsewhere = other.task(name="elsewhere")(lambda: threadmill.fork([tasks.square.call(3)]))
        assert elsewhere.run() == [9]


def named_client():
    handle = tasks.client.start()
    assert (handle.result(), handle.status().client) == ("acme", "acme")
    with threadmill.Client(token="operator-token-0123456789") as operator:
        assert [[task.id for task in operator.tasks(client=name)] for name in ("acme", "b")] == [
            [handle.id], []]


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    print("passed")
