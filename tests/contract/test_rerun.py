"""What is kept of a task that did not succeed, and running it again."""

import concurrent.futures

from harness import eventually, refused, state
from programs import only, output, sh

FAILED = {"states": ["TASK_STATE_FAILED"]}


def mendable(flag, **pool):
    """Its tasks fail until `flag` exists."""
    return only(sh('test -e "$1" && cat && echo "$2"', str(flag), "{p}",
                   params={"p": {"default": ""}}), **pool)


def is_kept(server, task):
    return bool(server.call("ListTasks", filter={"ids": [task.id]}).tasks)


def test_a_failed_task_keeps_its_request_and_is_rerun_once(serve, tmp_path):
    server = serve(mendable(tmp_path / "up"))
    failed = server.submit(payload=b"mail", params={"p": "!"}, key="k", request_id="r")
    assert not server.get(failed).HasField("request")
    kept = server.call("GetTask", id=failed.id, with_request=True).task.request
    assert (kept.payload, dict(kept.params), kept.key) == (b"mail", {"p": "!"}, "k")
    assert server.cli("task", "get", failed.id, "--payload").stdout == b"mail"
    assert b'p="!"' in server.cli("task", "get", failed.id, "--request").stdout

    (tmp_path / "up").touch()
    assert server.call("RerunTasks", filter=FAILED, validate_only=True).task_count == 1
    [new_id] = server.call("RerunTasks", filter=FAILED).ids
    new = server.call("GetTask", id=new_id, wait_timeout={"seconds": 45}, with_request=True).task
    assert (output(new), new.rerun_of, new.key, new.request_id) == (b"mail!\n", failed.id, "k", "")
    assert not new.HasField("request")
    assert server.call("RerunTasks", filter={"handler": "default"}).task_count == 0
    [found] = server.call("ListTasks", filter={"rerun_of": failed.id}).tasks
    assert (found.id, found.was_rerun, failed.was_rerun) == (new_id, False, False)
    failed.was_rerun = True
    assert server.get(failed) == failed == server.call("ListTasks", filter=FAILED).tasks[0]
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "filter is empty"):
        server.call("RerunTasks")


def test_a_rerun_keeps_to_the_queues_capacity_and_the_command_waits_for_room(serve, tmp_path):
    server = serve(mendable(tmp_path / "up", queue_capacity=3))
    failed = {server.submit().id for _ in range(10)}
    (tmp_path / "up").touch()
    server.update(paused=True)
    reply = server.call("RerunTasks", filter=FAILED)
    assert (reply.task_count, reply.refused_task_count, reply.refusal.reason) == (3, 7, "POOL_FULL")
    server.update(paused=False)
    with concurrent.futures.ThreadPoolExecutor() as threads:
        runs = list(threads.map(lambda _: server.cli("task", "rerun", "--state", "failed"), "ab"))
    assert [run.returncode for run in runs] == [0, 0]
    assert sum(int(run.stdout.split()[0]) for run in runs) == 7
    reruns = [task.rerun_of for task in server.call("ListTasks").tasks if task.rerun_of]
    assert sorted(reruns) == sorted(failed)


def test_the_command_does_not_chase_tasks_that_fail_again(serve, tmp_path):
    server = serve(mendable(tmp_path / "never", queue_capacity=1))
    for _ in range(6):
        server.submit()
    assert server.cli("task", "rerun", "--handler", "default").stdout == b"6 tasks rerun\n"


def test_a_task_whose_handler_no_longer_takes_it_is_reported(serve, tmp_path):
    server = serve(mendable(tmp_path / "never"))
    server.submit(params={"p": "x"})
    server.reload(only(sh("true")))
    done = server.cli("task", "rerun", "--state", "failed")
    assert done.returncode == 3 and b"1 task cannot be rerun" in done.stderr


def test_successes_are_evicted_before_failures(serve):
    server = serve({**only(sh("grep -q ok")), "retention": {"count": 3}})
    failed = server.submit(payload=b"no", request_id="first")
    first, *_ = [server.submit(payload=b"ok", request_id=str(i)) for i in range(6)]
    eventually(lambda: not is_kept(server, first))
    assert is_kept(server, failed)


def test_failures_have_their_own_age_and_a_request_id_outlasts_its_result(serve):
    server = serve({**only(sh("grep ok")),
                    "retention": {"age": "10ms", "failed_age": "7d", "request_id_age": "1d"}})
    failed = server.submit(payload=b"no")
    done = server.submit(payload=b"ok", request_id="once")
    eventually(lambda: not is_kept(server, done))
    assert is_kept(server, failed)
    late = server.submit(payload=b"ok", request_id="once")
    assert (late.id, state(late), late.evicted, late.output) == (done.id, "SUCCEEDED", True, b"")
    with refused("ALREADY_EXISTS", "REQUEST_ID_REUSED"):
        server.submit(payload=b"other", request_id="once")
    assert server.stats().completed_task_count == 2
