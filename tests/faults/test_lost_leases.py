"""A lost lease only makes a task run again, also in a worker that holds several."""

import itertools
import signal
import sys
from pathlib import Path

import grpc
import pytest
from fleet import AUDIT, MISCOUNTED
from harness import PATIENCE, eventually, pb, state
from programs import await_renewals, only, worker

WIDE = pytest.mark.parametrize("width", [{"concurrency": 4}, {"batch": {"size": 4, "wait": "0s"}}])


@WIDE
def test_a_task_is_not_claimed_again_while_its_lost_attempt_is_still_stopping(
        database, replica, width):
    threads = 1 if "concurrency" in width else 2
    server = replica(only(worker(kill_grace="1m", **width), core_size=threads), lease="1h")
    task = server.submit(payload=b"open('began', 'w'); await_file('go')", wait=False)
    eventually((server.folder / "began").exists)
    database.sql("UPDATE threadmill_leases SET expire_time = now()")
    eventually(lambda: server.get(task).attempts)
    behind = server.submit(wait=False)
    eventually(lambda: state(server.get(behind)) != "QUEUED")
    assert state(server.get(task)) == "QUEUED"
    (server.folder / "go").touch()
    assert [(state(done), done.attempt_count) for done in map(server.result, (task, behind))] == [
        ("SUCCEEDED", 1)] * 2


@WIDE
def test_workers_under_load_fail_no_task_when_their_replicas_freeze(fleet, width):
    program = [sys.executable, str(Path(__file__).with_name("ledger_worker.py")), str(fleet.ledger)]
    servers = [fleet.add(handlers={"default": {"worker": program, **width}}) for _ in range(3)]
    fleet.start_load()
    for frozen in servers:
        def losses():
            return sum(len(server.logged("lease expired")) for server in servers)
        before = losses()
        eventually(lambda: frozen.stats().active_count)
        frozen.process.send_signal(signal.SIGSTOP)
        try:
            fleet.await_progress()
            eventually(lambda: losses() > before or not fleet.database.sql(
                "SELECT 1 FROM threadmill_queue WHERE start_time < now() - interval '1s'"))
        finally:
            frozen.process.send_signal(signal.SIGCONT)
        fleet.await_progress()
    assert losses() > 0
    fleet.audit()


def test_two_thousand_running_tasks_that_log_keep_their_leases(database, replica):
    flood = """
import threading
def flood():
    while not os.path.exists('go'):
        for task in list(held):
            with lock: say(task, log='x' * 16000)
    for task in held:
        with lock: say(task, output='')
lock = threading.Lock()
threading.Thread(target=flood, daemon=True).start()"""
    server = replica(only(worker(flood, concurrency=1000), core_size=2, queue_capacity=2000),
                     lease="3s")
    calls = [server.start("Submit", payload=b"reply = None") for _ in range(2000)]
    tasks = [call.result().task for call in calls]
    eventually(lambda: database.sql("SELECT count(*) FROM threadmill_attempts") == [["2000"]])
    await_renewals(database, "9s")
    (server.folder / "go").touch()
    assert {(state(done), len(done.attempts)) for done in map(server.result, tasks)} == {
        ("SUCCEEDED", 0)}


def test_quick_tasks_that_were_claimed_ahead_each_end_once_through_kills(database, replica):
    config = {"pools": {"default": {"queue_capacity": "unbounded"}}, "retention": {"count": 10**6}}
    survivor = replica(config, lease="2s")
    database.sql(AUDIT)
    acknowledged = set()
    for kill_at in (3000, 6000):
        victim = replica(config, lease="2s")
        batches = itertools.repeat(pb.SubmitStreamRequest(items=[{"payload": b"x"}] * 100))
        with pytest.raises(grpc.RpcError):
            for response in victim.stub.SubmitStream(batches, timeout=PATIENCE):
                acknowledged.update(each.task.id for each in response.results)
                if len(acknowledged) > kill_at:
                    victim.process.kill()
    eventually(lambda: not database.sql("SELECT 1 FROM threadmill_queue LIMIT 1"))
    ended = database.sql("SELECT number FROM endings")
    assert len({number for [number] in ended}) == len(ended)
    succeeded = database.sql("SELECT number FROM threadmill_results WHERE output = 'x'")
    assert {task_id.rpartition("-")[2] for task_id in acknowledged} <= {n for [n] in succeeded}
    assert not database.sql(MISCOUNTED) and state(survivor.submit()) == "SUCCEEDED"
