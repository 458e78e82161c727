"""A durable pool that claims quick tasks before it has threads for them."""

import time

import pytest
from backend import Backend
from harness import PATIENCE, eventually, pb, state
from programs import count, worker

QUICK = 300
QUEUED, RUNNING, FAILED = "queued", "running", "failed"


def config(pool=None, **handlers):
    return {"pools": {"default": {"core_size": 1, **(pool or {})}},
            "handlers": {"echo": {"builtin": "echo"}, **handlers}}


def run_in_order(server, items):
    """Queues them all before any starts, and returns their tasks."""
    server.update(paused=True)
    batch = pb.SubmitStreamRequest(items=items)
    results = [each for response in server.stub.SubmitStream(iter([batch]), timeout=PATIENCE)
               for each in response.results]
    server.update(paused=False)
    return [each.task for each in sorted(results, key=lambda each: each.index)]


def items(handler, number, **fields):
    return [pb.SubmitRequest(handler=handler, payload=b"%d" % n, **fields) for n in range(number)]


def largest_commit(database):
    """The most tasks that ended together, which is more than run at once only with prefetch."""
    return int(database.sql("SELECT count(*) FROM threadmill_results "
                            "GROUP BY xmin::text ORDER BY 1 DESC LIMIT 1")[0][0])


def in_state(database, name):
    return int(database.sql(f"SELECT count(*) FROM threadmill_tasks WHERE state = '{name}'")[0][0])


@pytest.mark.parametrize("pool, sizes", [
    ({}, range(2, QUICK)), ({"queue_order": "fair"}, range(2, QUICK)),
    ({"prefetch": 20}, range(2, 22)), ({"prefetch": "none"}, range(1, 2)),
    ({"rate": "1000/s", "burst": 100}, range(1, 2))])
def test_quick_tasks_share_commits_and_each_runs_once(replica, database, pool, sizes):
    server = replica(config(pool))
    tasks = [server.result(task) for task in run_in_order(server, items("echo", QUICK))]
    assert [(task.output, task.attempt_count) for task in tasks] == [
        (b"%d" % n, 1) for n in range(QUICK)]
    assert largest_commit(database) in sizes
    starts = [task.start_time.ToNanoseconds() for task in tasks]
    assert len(set(starts)) > QUICK // 2, "each is when its attempt began, not when it was claimed"


@pytest.mark.parametrize("shares_its_pool", [False, True])
def test_batches_are_claimed_ahead_only_in_a_pool_of_their_own(replica, database, shares_its_pool):
    settings = config(default=worker(batch={"size": 4}))
    if not shares_its_pool:
        del settings["handlers"]["echo"]
    server = replica(settings)
    tasks = [server.result(task) for task in run_in_order(server, items("default", QUICK))]
    assert {(state(task), task.attempt_count) for task in tasks} == {("SUCCEEDED", 1)}
    assert (largest_commit(database) <= 4) == shares_its_pool


def test_with_no_backlog_quick_tasks_are_stored_as_claimed_until_a_pause(replica, database):
    server = replica(config({"queue_capacity": "unbounded"}))
    database.sql("""CREATE TABLE direct (number bigint);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
          $$ BEGIN INSERT INTO direct VALUES (NEW.number); RETURN NULL; END $$;
        CREATE TRIGGER note AFTER INSERT ON threadmill_queue
          FOR EACH ROW WHEN (NEW.state = 'running') EXECUTE FUNCTION note()""")

    def stream():
        batches = [pb.SubmitStreamRequest(items=items("echo", 20, wait=True))] * 50
        results = [each for response in server.stub.SubmitStream(iter(batches), timeout=PATIENCE)
                   for each in response.results]
        ran = sorted((each.index, each.task.output, each.task.attempt_count) for each in results)
        assert ran == [(n, b"%d" % (n % 20), 1) for n in range(1000)]
        return database.sql("SELECT 1 FROM direct LIMIT 1")
    eventually(stream)
    server.update(paused=True)
    assert state(server.get(server.submit("echo", wait=False))) == "QUEUED"


def test_a_slow_handlers_tasks_are_not_claimed_ahead_behind_quick_ones(replica, database, gate):
    server = replica(config(default=gate.handler()))
    run_in_order(server, items("echo", QUICK) + items("default", 8))
    gate.await_arrivals(1)
    assert (in_state(database, RUNNING), in_state(database, QUEUED)) == (1, 7)
    assert count(server, "threadmill_pool_released_claims_total") == 0
    gate.release()


def test_tasks_that_turn_out_slow_go_back_for_other_replicas(replica, database):
    first = replica(config(sleep={"builtin": "sleep"}))
    tasks = run_in_order(first, [pb.SubmitRequest(handler="sleep", payload=span)
                                 for span in [b"0s"] * QUICK + [b"1h"] * 8])
    eventually(lambda: (in_state(database, RUNNING), in_state(database, QUEUED)) == (1, 7))
    waiting = first.call("ListTasks", state="TASK_STATE_QUEUED").tasks
    assert {(task.attempt_count, task.HasField("start_time")) for task in waiting} == {(0, False)}
    second = replica(config({"core_size": 7}, sleep={"builtin": "sleep"}))
    eventually(lambda: second.stats().active_count == 7)
    assert {(task.attempt_count, len(task.attempts)) for task in map(first.get, tasks)} == {(1, 0)}
    first.call("CancelTasks", filter={"handler": "sleep"})


def test_an_open_breaker_holds_the_tasks_that_were_claimed_ahead(replica, database):
    with Backend(lambda call: call.answer(500 if call.body == b"fail" else 200)) as backend:
        server = replica(config(default={"http": backend.url,
                                         "breaker": {"failures": 1, "probe_every": "1h"}}))
        run_in_order(server, items("default", QUICK) + [pb.SubmitRequest(payload=b"fail")] * 50)
        eventually(lambda: in_state(database, FAILED) > 0 and in_state(database, RUNNING) == 0)
        assert (len(backend.calls), in_state(database, QUEUED)) == (QUICK + 1, 49)


def test_tasks_that_are_put_back_keep_their_place(replica):
    """Each slow call makes some of the claims behind it wait for longer than they may."""
    order = []

    def respond(call):
        order.append(int(call.body))
        time.sleep(0.18 if order[-1] % 40 == 39 else 0.001)
        call.answer(200)
    with Backend(respond) as backend:
        server = replica(config(default={"http": backend.url}))
        for task in run_in_order(server, items("default", QUICK)):
            server.result(task)
    assert order == list(range(QUICK))


def test_a_worker_that_cannot_start_again_fails_none_that_were_claimed_ahead(
        replica, database, tmp_path):
    broken = tmp_path / "broken"
    server = replica(config(default=worker(f"import os; assert not os.path.exists('{broken}')")))
    assert state(server.submit(payload=b"0")) == "SUCCEEDED"
    broken.touch()
    crash = pb.SubmitRequest(payload=b"import os; os._exit(1)")
    run_in_order(server, [*items("default", QUICK), crash, *items("default", 50)])
    eventually(lambda: in_state(database, FAILED) > 0 and in_state(database, RUNNING) == 0)
    # The next task may have begun before the worker's death was noted.
    assert in_state(database, FAILED) <= 2


def test_a_task_that_has_lost_a_lease_is_not_claimed_ahead(replica, database):
    server = replica(config())
    database.sql("ALTER TABLE threadmill_queue ALTER lost_lease_count SET DEFAULT 1")
    tasks = run_in_order(server, items("echo", 100))
    assert {state(server.result(task)) for task in tasks} == {"SUCCEEDED"}
    assert largest_commit(database) == 1


def test_a_task_that_has_lost_a_lease_keeps_its_place(replica, database):
    server = replica(config())
    database.sql("""
        CREATE FUNCTION lose() RETURNS trigger LANGUAGE plpgsql AS
          $$ BEGIN NEW.lost_lease_count := (NEW.payload = '200')::int; RETURN NEW; END $$;
        CREATE TRIGGER lose BEFORE INSERT ON threadmill_queue
          FOR EACH ROW EXECUTE FUNCTION lose()""")
    tasks = [server.result(task) for task in run_in_order(server, items("echo", 2 * QUICK))]
    assert tasks[200].start_time.ToNanoseconds() <= tasks[201].start_time.ToNanoseconds()
