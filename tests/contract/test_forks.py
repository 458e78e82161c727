"""Tasks that fan out into children, and join their results."""

import base64
import json

import pytest
from events import Watcher
from harness import PATIENCE, eventually, state
from programs import count, failure, output, sh
from trees import counts, fork, forking, leaf, listed, runs, submit, value

HOUR = 3600
JOIN = leaf("joined")
pytestmark = pytest.mark.local_workers


def joined(*results):
    return {"then": "joined", "results": list(results)}


def states(server, parent):
    return [state(task) for task in listed(server, parent_id=parent.id)]


def rerun(server, **selection):
    return [server.result(server.call("GetTask", id=task_id).task)
            for task_id in server.call("RerunTasks", filter=selection).ids]


@pytest.mark.remote_too
def test_forks_of_every_shape_run_on_one_thread_with_a_tiny_queue(serve):
    server = serve(forking({"queue_capacity": 1, "max_running": 1}))
    assert value(submit(server, fork())) == []
    assert value(submit(server, fork(then=JOIN))) == joined()
    assert value(submit(server, fork(leaf(1)))) == [1]
    assert value(submit(server, fork(*map(leaf, range(20)), then=JOIN))) == joined(*range(20))
    nested = fork(fork(leaf(1), fork()), leaf(2), then=fork(leaf(3), then=JOIN))
    parent = submit(server, nested, key="acme")
    assert (value(parent), counts(parent), parent.attempt_count) == (joined(3), (2, 2, 0), 1)
    below = listed(server, parent_id=parent.id)
    assert [(task.parent_id, task.key, counts(task)[0]) for task in below] == [
        (parent.id, "acme", total) for total in (2, 0, 1)]
    assert value(server.get(below[0])) == [1, []]
    assert count(server, "threadmill_forks_total") == 8
    assert count(server, "threadmill_fork_children_total") == 26


@pytest.mark.remote_too
def test_a_parent_waits_without_a_slot_and_shows_its_progress(serve):
    server = serve(forking())
    later = leaf(2, options={"delay": HOUR, "key": "own"})
    watcher = Watcher(server.run(handler="node", payload=json.dumps(fork(leaf(1), later)).encode()))
    watcher.until(lambda seen: (0.5, "1 of 2 children have ended") in seen.progress)
    parent = server.get(watcher.tasks[0])
    assert (state(parent), counts(parent)) == ("RUNNING", (2, 1, 0))
    assert value(submit(server, leaf("free"))) == "free"
    eventually(lambda: server.stats().waiting_parent_count == 1)
    assert server.call("WakeTasks", filter={"key": "own"}).task_count == 1
    assert (json.loads(watcher.to_end().output), watcher.states[-1]) == ([1, 2], "SUCCEEDED")
    eventually(lambda: server.stats().waiting_parent_count == 0)


def test_the_first_failure_cancels_the_others_and_a_rerun_does_only_the_rest(serve):
    server = serve(forking(retention={"count": 20}))
    broken = leaf("b", name="b", fail="no paper", unless="mended")
    tree = fork(leaf("a", name="a"), fork(leaf("c", name="c"), broken, name="inner"),
                leaf("d", options={"delay": HOUR}), then=leaf("joined", name="then"), name="root")
    parent = submit(server, tree)
    assert (failure(parent), counts(parent)) == (("CHILD_FAILED", 0), (3, 1, 2))
    assert states(server, parent) == ["SUCCEEDED", "FAILED", "CANCELLED"]
    ran = runs(server.folder)
    assert parent.failure.message == (
        f"child {ran['inner'][0]} (node) ended as FAILED: CHILD_FAILED: "
        f"child {ran['b'][0]} (node) ended as FAILED: WORKER_ERROR: no paper")
    request = server.call("GetTask", id=parent.id, with_request=True).task.request
    assert request.payload == json.dumps(tree).encode()

    [again] = rerun(server, states=["TASK_STATE_FAILED", "TASK_STATE_CANCELLED"])
    assert (failure(again)[0], again.rerun_of) == ("CHILD_FAILED", parent.id)
    (server.folder / "mended").touch()
    [last] = rerun(server, ids=[again.id])
    assert (value(last), counts(last)) == (joined("a", ["c", "b"], "d"), (3, 3, 0))
    assert {name: len(ids) for name, ids in runs(server.folder).items()} == {
        "root": 1, "a": 1, "inner": 1, "c": 1, "b": 3, "then": 1}


@pytest.mark.remote_too
def test_with_continue_then_gets_every_final_outcome(serve):
    server = serve(forking(app={"retry": {"max_attempts": 2, "initial_backoff": "1ms"}}))
    slow = leaf(gate="never", options={"timeout": 0.02})
    parent = submit(server, fork(leaf(1, flaky=True), leaf(fail="no ink"), slow,
                                 then=leaf("joined", flaky=True), on_failure="continue"))
    ids = [task.id for task in listed(server, parent_id=parent.id)]
    assert (len(ids), counts(parent)) == (4, (3, 1, 2))
    assert value(parent) == joined(
        1, {"id": ids[1], "error": "no ink", "reason": "WORKER_ERROR", "state": "FAILED"},
        {"id": ids[2], "error": "it ran for more than 20ms", "reason": "TIMEOUT",
         "state": "TIMED_OUT"})


def test_a_cancel_reaches_all_below_a_parent(serve):
    server = serve(forking())
    tree = fork(fork(leaf(options={"delay": HOUR})), leaf(gate="never", name="last"), then=JOIN)
    for cancel in [server.cancel, lambda _: server.call("CancelTasks", filter={"handler": "node"})]:
        parent = submit(server, tree, wait=False)
        eventually(lambda: listed(server, states=["TASK_STATE_SCHEDULED"]))
        cancel(parent)
        assert counts(server.result(parent)) == (2, 0, 2)
        assert {state(task) for task in listed(server)} == {"CANCELLED"}
    assert len(listed(server)) == 8

    call = server.start("Submit", handler="node", payload=json.dumps(tree).encode(), wait=True,
                        cancel_on_leave=True)
    eventually(lambda: listed(server, states=["TASK_STATE_SCHEDULED"]))
    call.cancel()
    eventually(lambda: len(listed(server, states=["TASK_STATE_CANCELLED"])) == 12)


def test_a_bad_fork_fails_its_parent_and_makes_no_child(serve, pool_kind):
    elsewhere = {"builtin": "echo", "pool": "near"}
    server = serve(forking(pools={"near": {"durable": False}},
                           handlers={"cat": sh("cat"), "near": elsewhere},
                           app={"retry": {"max_attempts": 2}}))
    good = {"handler": "node"}
    cases = {
        'tasks[1]: there is no handler "nod"': {"tasks": [good, {"handler": "nod"}]},
        "tasks[0].payload is not base64": {"tasks": [{**good, "payload": "*"}]},
        "tasks[0].request_id is not an option": {"tasks": [{**good, "request_id": "a"}]},
        "then.delay is not a number of seconds": {"then": {**good, "delay": -1}},
        "tasks[0]: key is 257 bytes": {"tasks": [{**good, "key": "k" * 257}]},
        '"size"': {"tasks": [{**good, "params": {"size": "9"}}]},
        "give it no other": {"then": {"handler": "cat", "payload": "eA=="}},
        "on_failure is neither": {"on_failure": "retry"},
        "it has 100001 children; the most is 100000": {"tasks": [{}] * 100_001},
        "it is not a JSON object": [],
    }
    if pool_kind == "durable":
        cases["handler near is in a local pool"] = {"tasks": [{"handler": "near"}]}
    for message, bad in cases.items():
        parent = submit(server, {"line": {"fork": bad}})
        assert (failure(parent), parent.attempt_count) == (("INVALID_FORK", 0), 1)
        assert message in parent.failure.message
    assert failure(submit(server, {"line": {"fork": {}, "output": "eA=="}}))[0] == "INVALID_FORK"
    assert len(listed(server)) == len(cases) + 1


def test_children_go_32_levels_deep_and_then_adds_no_level(serve):
    server = serve(forking())
    chain = deep = leaf(1)
    for _ in range(32):
        deep, chain = fork(deep), fork(then=chain)
    assert json.dumps(value(submit(server, deep))) == "[" * 32 + "1" + "]" * 32
    assert "more than 32 levels deep" in submit(server, fork(deep)).failure.message
    assert value(submit(server, fork(then=fork(then=chain)))) == {"then": 1, "results": []}


def test_results_that_are_too_large_name_the_limit(serve):
    server = serve(forking(limits={"payload_size": "4KiB", "output_size": "64KiB"}))
    for times in [8, 100]:  # The first passes the limit only in base64.
        parent = submit(server, fork(leaf("x" * 400), times=times, then=JOIN))
        assert failure(parent)[0] == "OUTPUT_TOO_LARGE"
        assert "too large for then (node): they are past limits.payload_size, 4096 bytes" in (
            parent.failure.message)
    assert counts(parent)[1] < 100


def test_a_large_fork_leaves_room_for_others_and_outlasts_retention(serve):
    server = serve(forking({"queue_capacity": 10}, retention={"count": 10}))
    parent = submit(server, fork(leaf(1, gate="open"), times=300, then=JOIN), wait=False)
    eventually(lambda: len(states(server, parent)) >= 5)
    others = [submit(server, leaf(name="other", gate="seen"), wait=False) for _ in range(5)]
    (server.folder / "open").touch()
    eventually(lambda: runs(server.folder))
    assert states(server, parent).count("SUCCEEDED") <= 6
    call = server.start("GetTask", id=parent.id, wait_timeout={"seconds": PATIENCE})
    (server.folder / "seen").touch()
    assert value(call.result().task) == joined(*[1] * 300)
    eventually(lambda: len(listed(server)) <= 10)  # The children's results go first.
    assert [state(server.get(task)) for task in others] == ["SUCCEEDED"] * 5


def test_children_that_are_held_back_hold_up_no_other_fork(serve):
    server = serve(forking({"core_size": 2, "queue_capacity": 8, "queue_order": "fair",
                            "per_key": {"max_running": 1}}))
    submit(server, fork(leaf(gate="never", name="held"), times=100), key="a", wait=False)
    eventually(lambda: runs(server.folder))
    assert value(submit(server, fork(leaf(1)), key="b")) == [1]
    later = [leaf(options={"delay": HOUR})] * 40
    parent = submit(server, fork(*later, leaf(name="due")), key="c", wait=False)
    eventually(lambda: counts(server.get(parent)) == (41, 1, 0))


def test_a_fork_goes_on_without_a_handler_that_it_needs_no_more(serve):
    server = serve(forking(handlers={"cat": sh("cat")}))
    one = leaf(options={"handler": "cat", "payload": "MQ=="})
    tree = fork(one, leaf(options={"delay": HOUR}), then=JOIN)
    parent = submit(server, tree, wait=False)
    eventually(lambda: counts(server.get(parent)) == (2, 1, 0))
    server.reload(forking())
    server.call("WakeTasks", filter={"parent_id": parent.id})
    assert value(server.result(parent)) == joined(1, None)


@pytest.mark.local_only
def test_past_the_limit_on_retention_children_keep_their_results_but_no_logs(serve):
    server = serve(forking(handlers={"loud": sh("head -c 50000 /dev/zero >&2")},
                           retention={"size": "1MiB", "disk_size": "1MiB"}))
    loud = [leaf(options={"handler": "loud"})] * 30
    parent = submit(server, fork(*loud, leaf(options={"delay": HOUR})), wait=False)
    eventually(lambda: counts(server.get(parent)) == (31, 30, 0))
    logs = [task.log for task in listed(server, handler="loud")]
    assert (len(logs), len(logs[0]), logs[-1]) == (30, 50000, b"[the log is not retained]\n")


def test_the_follow_up_comes_after_the_whole_tree(serve):
    handlers = {"notify": {"builtin": "echo"}, "whole": {"steps": ["node"], "on_end": "notify"}}
    server = serve(forking(handlers=handlers))
    parent = server.submit("whole", json.dumps(fork(leaf(1), leaf(2))).encode())
    [notice] = eventually(lambda: listed(server, handler="notify"))
    told = json.loads(output(server.result(notice)))
    assert (told["id"], json.loads(base64.b64decode(told["output"]))) == (parent.id, [1, 2])


def test_a_command_is_a_child_in_base64_and_a_then_of_the_results(serve):
    server = serve(forking(handlers={"cat": sh("cat")}))
    child = {"handler": "cat", "payload": "/w=="}
    assert value(submit(server, {"line": {"fork": {"tasks": [child]}}})) == ["/w=="]
    parent = submit(server, {"line": {"fork": {"tasks": [child], "then": {"handler": "cat"}}}})
    first = listed(server, parent_id=parent.id)[0]
    assert value(parent) == [{"id": first.id, "output": "/w==", "raw": True}]


def test_steps_pass_on_outputs_and_a_rerun_resumes_at_the_failed_step(serve, tmp_path):
    mended, log = tmp_path / "mended", tmp_path / "log"
    handlers = {"upper": sh(f"echo ran >>{log}; tr a-z A-Z"),
                "check": sh(f"test -e {mended} && cat"),
                "sign": sh('cat; printf "$1"', "{by}", params={"by": {}}, content_type="text/plain",
                           pool="other"),
                "publish": {"steps": ["upper", "check", "sign"], "params": {"by": {}}}}
    server = serve({"pools": {"other": {}}, "handlers": handlers})
    parent = server.submit("publish", b"text", params={"by": "!"})
    assert (failure(parent)[0], counts(parent)) == ("CHILD_FAILED", (3, 1, 1))
    mended.touch()
    [again] = rerun(server, ids=[parent.id])
    assert (output(again), counts(again), log.read_text()) == (b"TEXT!", (3, 3, 0), "ran\n")
    [described] = [each for each in server.call("ListHandlers").handlers if each.name == "publish"]
    assert (described.kind, described.content_type) == ("steps", "text/plain")


@pytest.mark.stored_only
@pytest.mark.parametrize("stop", ["crash", "terminate"])
def test_a_fork_outlives_its_server_also_if_a_caller_waited(serve, pool_kind, tmp_path, stop):
    store = {"postgres": {"lease": "3s"}} if pool_kind == "durable" else {"data_dir": str(tmp_path)}
    config = forking(retention={"count": 1}, drain_timeout="10m", **store)
    server = serve(config)
    tree = fork(leaf(1), leaf(2), leaf(3, options={"delay": HOUR}), then=JOIN)
    call = server.start("Submit", handler="node", payload=json.dumps(tree).encode(), wait=True)
    [parent] = eventually(lambda: [task for task in listed(server) if counts(task) == (3, 2, 0)])
    if stop == "terminate":
        server.call("Shutdown")  # A drain that has begun does not hold up the exit.
    assert getattr(server, stop)() in (None, 0) and call.exception()

    server = serve(config)
    eventually(lambda: counts(server.get(parent)) == (3, 2, 0))
    assert states(server, parent) == ["SUCCEEDED", "SUCCEEDED", "SCHEDULED"]
    call = server.start("GetTask", id=parent.id, wait_timeout={"seconds": PATIENCE})
    server.call("WakeTasks", filter={"parent_id": parent.id})
    assert (value(call.result().task), call.result().task.attempt_count) == (joined(1, 2, 3), 1)


@pytest.mark.local_only
def test_a_drain_finishes_a_tree_that_forks_meanwhile_and_now_cancels_it(serve):
    server = serve(forking(pools={"a": {}}, handlers={"echo": {"builtin": "echo", "pool": "a"}}))
    elsewhere = leaf(options={"handler": "echo", "payload": "MQ=="})
    parent = submit(server, fork(fork(elsewhere), then=JOIN, gate="open"), wait=False)
    server.call("Shutdown")
    (server.folder / "open").touch()
    [_, pool] = server.call("Shutdown", wait_timeout={"seconds": PATIENCE}).pools
    assert (pool.waiting_parent_count, value(server.get(parent))) == (0, joined(["MQ=="]))

    server = serve(forking())
    parent = submit(server, fork(leaf(gate="never", name="a"), leaf()), wait=False)
    eventually(lambda: runs(server.folder))
    server.call("Shutdown", mode="SHUTDOWN_MODE_NOW", wait_timeout={"seconds": PATIENCE})
    assert state(server.get(parent)) in ("CANCELLED", "FAILED")
    assert states(server, parent) == ["CANCELLED", "RETURNED"]


def test_the_command_line_shows_a_tree(serve):
    server = serve(forking())
    tree = fork(fork(leaf(), times=22), leaf(fail="\x1b[2J"), on_failure="continue")
    parent = submit(server, tree)
    inner, failed = listed(server, parent_id=parent.id)
    lines = server.cli("task", "tree", parent.id).stdout.decode().splitlines()
    assert lines[:2] + lines[-2:] == [
        f"node  {parent.id}  succeeded  children: 1 of 2 succeeded, 1 failed",
        f"├─ node  {inner.id}  succeeded  children: 22 of 22 succeeded",
        "│  └─ 2 more succeeded", f"└─ node  {failed.id}  failed: \\u001b[2J (WORKER_ERROR)"]
    assert len(server.cli("task", "tree", "--json", parent.id).stdout.splitlines()) == 25
    assert len(server.cli("task", "list", "--parent", parent.id).stdout.splitlines()) == 3
    details = server.cli("task", "get", inner.id).stdout.decode()
    assert parent.id in details and "22 of 22 succeeded" in details
