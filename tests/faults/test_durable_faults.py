"""Three replicas under steady load lose no acknowledged task, and end each exactly once."""

import concurrent.futures
import contextlib
import signal

import pytest
from harness import PATIENCE, eventually, refused, state
from programs import status
from relay import Relay


@contextlib.contextmanager
def only(runner, fleet):
    """Meanwhile no other replica claims anything."""
    others = [server for server in fleet.replicas if server is not runner]
    for server in others:
        server.update(paused=True)
    yield
    for server in others:
        server.update(paused=False)


def hold_a_task(server, fleet, gate):
    """Returns a task that `server` is running, until the gate opens."""
    with only(server, fleet):
        task = server.submit("gate", b"held", wait=False)
        gate.await_arrivals(1)
    return task


def lost_leases(fleet):
    [task] = fleet.alive()[-1].call("ListTasks", filter={"handler": "gate"}).tasks
    return [each.failure.reason for each in task.attempts].count("LEASE_LOST")


def assert_cut_off(server, task):
    for call in (server.submit, lambda: server.get(task), lambda: server.cancel(task),
                 lambda: server.call("ListTasks")):
        with refused("UNAVAILABLE", "STORE_UNAVAILABLE"):
            call()
    assert server.stats().settings.durable
    assert server.submit("local", b"served").output == b"served"
    assert server.call("ListTasks", pool="local").tasks
    eventually(lambda: server.metrics()["threadmill_store_up"] == 0)


def await_service(servers):
    for server in servers:
        eventually(lambda: server.metrics()["threadmill_store_up"] == 1)
        assert server.submit(payload=b"again").output == b"again"
        assert server.call("ListTasks").tasks


def test_replicas_that_start_together_on_an_empty_database_run_each_task_exactly_once(fleet):
    with concurrent.futures.ThreadPoolExecutor() as starters:
        servers = list(starters.map(lambda _: fleet.add(lease="30s"), range(3)))
    fleet.start_load()
    fleet.await_progress(150)
    assert set(fleet.audit().values()) == {1}
    assert not any(server.logged("database is unavailable") for server in servers)
    assert sum(server.stats().completed_task_count > 0 for server in servers) > 1


def test_a_task_that_runs_past_one_lease_is_not_taken_over(fleet):
    for _ in range(3):
        server = fleet.add(handlers={"sleep": {"builtin": "sleep"}}, lease="5s")
    fleet.start_load()
    done = server.submit("sleep", b"7s")
    assert (state(done), list(done.attempts)) == ("SUCCEEDED", [])
    fleet.audit()


def test_a_replica_that_lacks_a_handler_leaves_its_tasks_to_the_others(fleet):
    lacking = fleet.add()
    knowing = [fleet.add(handlers={"rare": {"builtin": "echo"}}) for _ in range(2)]
    fleet.start_load()
    with only(lacking, fleet):
        task = knowing[0].submit("rare", b"a", wait=False, request_id="r")
        assert state(lacking.submit()) == "SUCCEEDED"  # It was behind the other in the queue.
        assert state(lacking.submit("rare", b"a", wait=False, request_id="r")) == "QUEUED"
        with refused("NOT_FOUND", "UNKNOWN_HANDLER"):
            lacking.submit("rare", request_id="new")
    assert lacking.result(task).output == b"a"
    fleet.audit()


def test_the_tasks_of_a_killed_replica_run_elsewhere(fleet, gate):
    victim, survivor, _ = [fleet.add(handlers={"gate": gate.handler()}) for _ in range(3)]
    fleet.start_load()
    task = hold_a_task(victim, fleet, gate)
    victim.process.kill()
    gate.release()
    done = survivor.result(task)
    assert (done.output, done.attempt_count, lost_leases(fleet)) == (b"held", 1, 1)
    fleet.audit()


def test_a_replica_frozen_past_its_lease_cannot_write_when_it_resumes(fleet, gate):
    frozen = fleet.add(handlers={"gate": gate.handler()})
    other, _ = [fleet.add(handlers={"gate": {"builtin": "sleep"}}) for _ in range(2)]
    fleet.start_load()
    with only(frozen, fleet):
        task = other.submit("gate", b"1h", wait=False)
        gate.await_arrivals(1)
    frozen.process.send_signal(signal.SIGSTOP)
    try:
        eventually(lambda: status(frozen.process.pid)[0] == "T")
        gate.release()  # Its child succeeds meanwhile.
        eventually(lambda: lost_leases(fleet) == 1 and state(other.get(task)) == "RUNNING")
    finally:
        frozen.process.send_signal(signal.SIGCONT)
    with only(frozen, fleet):
        assert state(frozen.submit()) == "SUCCEEDED"
    assert state(frozen.get(task)) == "RUNNING"
    assert state(frozen.cancel(task)) == "CANCELLED"
    fleet.audit()


def test_a_result_from_a_superseded_claim_is_fenced_off(fleet, gate):
    server = fleet.add(handlers={"gate": gate.handler()}, lease="1h")
    task = hold_a_task(server, fleet, gate)
    # As if another replica claimed it just as this one finishes.
    finished = server.stats().completed_task_count
    with fleet.database.transaction("UPDATE threadmill_queue SET lease = lease + 1", "COMMIT"):
        gate.release()
        eventually(lambda: server.stats().completed_task_count > finished)
    assert state(server.submit()) == "SUCCEEDED"
    assert state(server.get(task)) == "RUNNING"


def test_a_result_that_takes_longer_to_write_than_a_hang_takes_to_notice_is_written(fleet):
    server = fleet.add(lease="30s")
    fleet.database.sql("""
        CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS
          $$ BEGIN PERFORM pg_sleep(4.5); RETURN NULL; END $$;
        CREATE TRIGGER slow AFTER INSERT ON threadmill_results
          FOR EACH ROW EXECUTE FUNCTION dawdle()""")
    assert server.submit(payload=b"a").output == b"a"
    assert "did not answer" in server.await_log("database is unavailable")["error"]


def test_an_unclean_restart_of_postgres_needs_no_restart_of_replicas(fleet, gate):
    servers = [fleet.add(handlers={"gate": gate.handler()}) for _ in range(3)]
    fleet.start_load()
    task = hold_a_task(servers[0], fleet, gate)
    waiter = servers[1].start("Submit", payload=b"late", wait=True, delay={"seconds": 3})
    eventually(lambda: servers[1].call("ListTasks", state="TASK_STATE_SCHEDULED").tasks)
    fleet.database.cluster.crash()
    try:
        for server in servers:
            assert_cut_off(server, task)
        gate.release()
    finally:
        fleet.database.cluster.start()
    await_service(servers)
    assert servers[2].result(task).output == b"held"
    assert waiter.result().task.output == b"late"
    fleet.audit()


@pytest.fixture
def relay(database):
    with contextlib.closing(Relay(database.cluster.port)) as made:
        yield made


def test_replicas_whose_connections_hang_refuse_stop_their_attempts_and_recover(relay, fleet, gate):
    url = fleet.database.url_at(relay.port)
    servers = [fleet.add(handlers={"gate": gate.handler()}, url=url) for _ in range(3)]
    fleet.start_load()
    task = hold_a_task(servers[0], fleet, gate)
    await_service(servers)  # So that every connection is open when they hang.
    relay.hang()
    for server in servers:
        assert_cut_off(server, task)
    eventually(lambda: servers[0].stats().active_count == 0)  # Though the gate is still shut.
    relay.heal()
    await_service(servers)
    gate.release()
    assert servers[1].result(task).output == b"held"
    fleet.audit()


def test_a_replica_exits_though_its_connections_hang(relay, fleet, gate):
    server = fleet.add(handlers={"gate": gate.handler()}, url=fleet.database.url_at(relay.port))
    task = hold_a_task(server, fleet, gate)
    relay.hang()
    gate.release()
    server.process.terminate()
    server.process.wait(PATIENCE)
    assert fleet.add(handlers={"gate": gate.handler()}).result(task).output == b"held"


def test_a_task_that_kills_every_replica_that_runs_it_fails_at_the_third(fleet):
    # It waits for the test's word, so that its submission is acknowledged first.
    word = fleet.ledger.with_name("go")
    script = 'until [ -e "$0" ]; do sleep 0.01; done; kill -9 $PPID'
    poison = {"poison": {"command": ["sh", "-c", script, str(word)]}}
    for _ in range(3):
        server = fleet.add(handlers=poison)
    fleet.start_load()
    task = server.submit("poison", wait=False)
    word.touch()
    for _ in range(3):
        eventually(lambda: len(fleet.alive()) < 3)
        fleet.add(handlers=poison)
    done = fleet.alive()[0].result(task)
    assert (state(done), done.failure.reason, done.attempt_count) == ("FAILED", "LEASE_LOST", 0)
    fleet.audit()
    assert len(fleet.alive()) == 3
