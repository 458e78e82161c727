"""What becomes of a remote worker's attempts when its connection or its server goes."""

import grpc
import pytest
from harness import Server, eventually, refused, state
from stream_worker import await_handlers, declaration

shared_only = pytest.mark.parametrize("pool_kind", ["durable"])
pytest_plugins = ["remote_fixtures"]


@pytest.fixture(params=["local", "durable"])
def pool_kind(request):
    return request.param


def running(server, one, **fields):
    task = server.submit("f", wait=False, **fields)
    return task, one.take()


def assert_ran_once(server, task, output):
    ended = server.result(task)
    assert (state(ended), ended.output, ended.attempt_count) == ("SUCCEEDED", output, 1)
    assert not ended.attempts


def test_a_worker_that_reconnects_goes_on_from_where_the_server_is(start, worker):
    server = start()
    one = worker(server)
    task, given = running(server, one)
    one.report(given, output=b"ab", log=b"one\n")
    eventually(lambda: server.get(task).log)
    one.close()
    [kept] = one.dial(server, [given]).kept
    assert (kept.handle, kept.log_offset) == (given.handle, 4)
    one.succeed(given, b"abc"[kept.output_offset:], log=b"two\n")
    assert_ran_once(server, task, b"abc")
    assert server.get(task).log == b"one\ntwo\n"


@pytest.mark.parametrize("stop", [Server.crash, Server.terminate])
def test_a_restart_fails_no_attempt_and_starts_none_twice(start, worker, stop):
    server = start(app={"redeliver": False}, pools={"default": {"max_running": 2}})
    one = worker(server, slots=2)
    task, given = running(server, one)
    never_arrived, _ = running(server, one)
    queued = server.submit("f", wait=False)
    assert not stop(server)

    server = start(app={"redeliver": False}, pools={"default": {"max_running": 2}})
    assert [state(server.get(each)) for each in (task, queued)] == ["RUNNING", "QUEUED"]
    assert len(one.dial(server, [given], slots={"count": 3}).kept) == 1
    one.succeed(given, b"done")
    assert_ran_once(server, task, b"done")
    rest = [one.take(), one.take()]
    assert {each.task_id: each.attempt for each in rest} == {never_arrived.id: 1, queued.id: 1}
    assert min(each.handle for each in rest) > given.handle


def test_a_result_that_is_sent_again_counts_once(start, worker):
    retry = {"retry": {"max_attempts": 3, "initial_backoff": "1ms"}}
    server = start(app=retry)
    one = worker(server)
    task, first = running(server, one)
    one.fail(first)
    one.take()  # The second attempt is lost on its way, with the first's acknowledgement.
    server.crash()

    server = start(app=retry)
    assert not one.dial(server, [first]).kept
    one.fail(first)
    assert one.next("acknowledged") == first.handle
    second = one.take()
    assert second.attempt == 2
    one.succeed(second)
    assert server.result(task).attempt_count == 2


@pytest.mark.parametrize("redeliver", [False, True])
def test_a_silent_worker_loses_its_attempt_and_is_told_so(start, worker, redeliver):
    server = start(lease="3s", app={"redeliver": redeliver})
    late = worker(server)
    task, given = running(server, late)
    late.is_silent = True
    with refused("UNAVAILABLE", "INVALID_REQUEST", "its lease"):
        late.await_end()
    eventually(lambda: state(server.get(task)) != "RUNNING")
    assert server.metrics()['threadmill_remote_workers_lost_total{pool="default",app="app"}'] == 1

    late.is_silent = False
    assert not late.dial(server, [given]).kept
    late.succeed(given, b"ignored")
    assert late.next("acknowledged") == given.handle
    if redeliver:
        late.succeed(late.take(), b"again")
    ended = server.result(task)
    assert (ended.output, ended.failure.reason, ended.attempt_count) == (
        (b"again", "", 1) if redeliver else (b"", "INTERRUPTED", 1))


def test_after_a_restart_a_worker_that_stays_away_loses_its_attempt(start, worker):
    server = start(lease="3s", app={"redeliver": False})
    task, given = running(server, worker(server))
    server.crash()
    server = start(lease="3s", app={"redeliver": False})
    assert not worker().dial(server, [given], connection_number=2).kept  # It is another's.
    assert server.result(task).failure.reason == "INTERRUPTED"


def test_a_time_out_and_a_cancel_outlast_a_restart(start, worker):
    server = start()
    one = worker(server, slots=2)
    cancelled, first = running(server, one)
    timed, second = running(server, one, timeout={"seconds": 3})
    server.start("CancelTask", id=cancelled.id).add_done_callback(lambda _: None)
    assert one.next("cancelled") == first.handle
    server.submit("f", wait=False, delay={"seconds": 600})  # Its commit comes after the cancel's.
    server.crash()

    server = start()
    kept = {each.handle for each in one.dial(server, [first, second]).kept}
    while kept:
        kept.remove(one.next("cancelled"))
    one.succeed(first)
    one.succeed(second)
    assert [state(server.result(each)) for each in (cancelled, timed)] == ["CANCELLED", "TIMED_OUT"]


@shared_only
def test_a_worker_takes_its_attempts_to_another_replica(start, worker):
    first, second = start(app={"redeliver": False}), start(app={"redeliver": False})
    one = worker(first, declaration("f", "g"), slots=2)
    await_handlers(second, "f", "g")
    task, given = running(first, one)
    one.close()
    assert len(one.dial(second, [given]).kept) == 1
    first.await_log("lease lost")
    one.succeed(given, b"moved")
    assert_ran_once(first, task, b"moved")


@shared_only
def test_what_a_replica_sends_to_a_worker_that_has_moved_is_queued_again(start, worker):
    first, second = (start(lease="12s", app={"redeliver": False}) for _ in range(2))
    second.update(paused=True)
    one = worker(first)
    one.dial(second)
    task = first.submit("f", wait=False)
    eventually(lambda: first.stats().running_task_count == 1 or state(first.get(task)) == "QUEUED"
               and not first.stats().workers[0].ready)
    first.update(paused=True)
    second.update(paused=False)
    one.succeed(one.take(), b"once")
    assert_ran_once(second, task, b"once")


@shared_only
def test_a_hello_that_comes_late_takes_nothing(start, worker):
    first, second = start(), start()
    one = worker()
    one.dial(first, connection_number=3)
    task, given = running(first, one)
    worker(worker_id=one.hello["worker_id"]).dial(second, connection_number=2, slots={})
    one.succeed(given, b"kept")
    assert_ran_once(second, task, b"kept")


def test_connection_ageing_cuts_no_attempt(start, worker):
    server = start()
    one = worker(server)
    task, given = running(server, one)
    server.crash()
    ageing = start(max_connection_age="3s", max_connection_age_grace="500ms")
    assert len(one.dial(ageing, [given]).kept) == 1
    with pytest.raises(grpc.RpcError):
        one.await_end()
    ageing.crash()
    server = start()
    one.dial(server, [given])
    one.succeed(given, b"aged")
    assert_ran_once(server, task, b"aged")
