"""Python's worker is sent quick tasks ahead, and no caller can tell."""

import os

import pytest
from harness import PATIENCE, eventually, pb, state
from programs import count, failure, only

TASKS = 1000
PAYLOADS = [b"%d" % number for number in range(TASKS)]


@pytest.fixture
def run(serve, pythons, tmp_path):
    """Repeats a stream until one task has done `action` while requests waited behind it. Returns
    the server, that task and the round's other tasks."""
    chosen, runs = tmp_path / "chosen", tmp_path / "runs"

    def run_round(server, action):
        runs.write_bytes(b"")
        batch = pb.SubmitStreamRequest(items=[
            {"payload": payload, "wait": True, "params": {"action": action}}
            for payload in PAYLOADS])
        tasks = {}
        for response in server.stub.SubmitStream(iter([batch]), timeout=PATIENCE):
            tasks |= {each.task.id: each.task for each in response.results}
            if action == "hang" and len(tasks) == TASKS - 1 and chosen.is_symlink():
                server.call("CancelTask", id=os.readlink(chosen))
        assert len(tasks) == TASKS
        return chosen.is_symlink() and tasks

    def run(action, threads=1):
        sdk = pythons["debian"].using("python_ahead")
        handler = sdk.worker("acts_once", params={"action": {"pattern": ".*"}}, kill_grace="1h")
        handler["env"] = {**handler["env"], "RECORDS": str(tmp_path)}
        server = serve(only(handler, core_size=threads, queue_capacity=TASKS))
        others = eventually(lambda: run_round(server, action))
        task = others.pop(os.readlink(chosen))
        assert {(state(each), each.attempt_count, len(each.attempts))
                for each in others.values()} == {("SUCCEEDED", 1, 0)}
        ran = runs.read_bytes().split()
        assert (ran if threads == 1 else sorted(ran, key=int)) == PAYLOADS
        return server, task, others.values()
    return run


def test_tasks_behind_a_slow_one_keep_their_order_and_are_counted_once(run):
    server, task, _ = run("sleep")
    assert state(task) == "SUCCEEDED"
    stats = server.stats()
    assert (stats.completed_task_count % TASKS, stats.running_task_count) == (0, 0)
    assert count(server, "threadmill_task_queue_seconds_count") == stats.completed_task_count


def test_another_worker_runs_the_tasks_behind_one_that_hangs(run):
    server, task, _ = run("hang", threads=2)
    assert state(task) == "CANCELLED"
    assert count(server, "threadmill_worker_deaths_total") == 0


def test_a_worker_that_exits_fails_only_the_task_that_it_was_running(run):
    _, task, _ = run("exit")
    assert failure(task) == ("WORKER_DIED", 3)


def test_a_worker_that_ran_out_of_memory_begins_none_of_the_requests_that_wait(run):
    server, task, _ = run("exhaust")
    assert failure(task)[0] == "WORKER_ERROR"
    assert count(server, "threadmill_worker_deaths_total") == 0


def test_what_a_task_writes_to_its_descriptor_reaches_no_later_tasks_log(run):
    _, task, others = run("print")
    assert task.log == b"raw\n"
    assert not any(each.log for each in others if int(each.output) > int(task.output))
