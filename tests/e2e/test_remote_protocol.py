"""What a server does with each message of a remote worker."""

import signal

import pytest
from harness import eventually, pb, refused, state
from stream_worker import HALF_CLOSE, await_handlers, declaration

pytest_plugins = ["remote_fixtures"]


@pytest.fixture(params=["local", "durable"])
def pool_kind(request):
    return request.param


def test_a_task_waits_for_a_worker_which_counts_as_a_thread(start, worker):
    server = start()
    task = server.submit("f", b"in", wait=False, key="k", content_type="text/plain")
    assert server.stats().admissions[0].reason == "NO_WORKER"
    assert server.metrics()['threadmill_remote_workers{pool="default",app="app"}'] == 0

    one = worker(server, slots=2)
    given = one.take()
    assert (given.task_id, given.handler, given.payload, given.key, given.content_type,
            given.attempt) == (task.id, "f", b"in", "k", "text/plain", 1)
    eventually(lambda: [each.running_task_count for each in server.stats().workers] == [1])
    stats = server.stats()
    assert (stats.pool_size, stats.active_count, stats.running_task_count) == (1, 1, 1)
    [shown] = stats.workers
    assert (shown.host, shown.version, shown.pid, shown.slot_count) == ("box", "v1", 7, 2)
    labels = '{pool="default",app="app",host="box",version="v1"}'
    assert server.metrics()["threadmill_remote_worker_slots" + labels] == 2
    row = server.cli("worker", "list").stdout.decode().splitlines()[1].split()
    assert row[:2] == ["app", "7"] and row[-3:] == ["box", "v1", "1/2"]

    one.report(given, output=b"ou", log=b"said\n", progress={"fraction": 0.5})
    one.succeed(given, b"t")
    assert one.next("acknowledged") == given.handle
    ended = server.get(task)  # It is acknowledged only once it is stored.
    assert (state(ended), ended.output, ended.log) == ("SUCCEEDED", b"out", b"said\n")
    assert ended.thread_name == shown.name
    assert server.stats().completed_task_count == 1


def test_a_worker_is_sent_no_more_than_its_slots_and_max_size_limits_the_workers(start, worker):
    server = start(pools={"default": {"max_size": 1}})
    first, spare = worker(server, slots=2), worker(server, slots=2)
    tasks = [server.submit("f", wait=False) for _ in range(3)]
    held = [first.take(), first.take()]
    eventually(lambda: server.stats().queue_depth == 1)
    assert [each.ready for each in server.stats().workers] == [True, False]
    first.send(slots={"count": 0})
    assert spare.take().task_id == tasks[2].id
    assert [each.task_id for each in held] == [task.id for task in tasks[:2]]


def test_a_large_payload_comes_in_pieces(start, worker):
    server = start()
    one = worker(server)
    payload = bytes(range(256)) * 12_000
    server.submit("f", payload, wait=False)
    given = one.take()
    pieces = [given.payload]
    while sum(map(len, pieces)) < given.payload_size:
        pieces.append(one.next("payloads").data)
    assert b"".join(pieces) == payload and max(map(len, pieces)) <= 1 << 20


def test_too_much_output_fails_the_attempt_and_stops_it(start, worker):
    server = start(limits={"output_size": 4})
    one = worker(server)
    task = server.submit("f", wait=False)
    given = one.take()
    one.report(given, output=b"12345")
    assert one.next("cancelled") == given.handle
    one.succeed(given)
    assert server.result(task).failure.reason == "OUTPUT_TOO_LARGE"


def test_a_worker_cannot_give_the_servers_own_reasons(start, worker):
    server = start(app={"redeliver": True})
    one = worker(server)
    task = server.submit("f", wait=False)
    one.fail(one.take(), "INTERRUPTED")
    assert server.result(task).failure.reason == "WORKER_ERROR"


def test_a_worker_that_never_ends_a_stopped_attempt_keeps_only_its_own_slot(start, worker):
    server = start(lease="6s", app={"kill_grace": "1ms"})
    one = worker(server)
    task = server.submit("f", wait=False)
    given = one.take()
    assert state(server.cancel(task)) == "CANCELLED"
    assert one.next("cancelled") == given.handle
    later = server.submit("f", wait=False)
    eventually(lambda: server.stats().admissions[0].reason == "BUSY")
    one.succeed(given, b"too late")
    assert one.take().task_id == later.id
    assert state(server.get(task)) == "CANCELLED"


def test_neighbours_of_a_crash_run_again_one_at_a_time(start, worker):
    server = start()
    server.update(paused=True)
    one = worker(server, declaration({"name": "f", "batch": {"size": 2, "wait": "1h"}},
                                     "declared"))
    await_handlers(server, "declared", "f")
    good, bad = (server.submit("f", wait=False) for _ in range(2))
    server.update(paused=False)
    batch = [one.take(), one.take()]
    assert batch[0].batch == batch[1].batch > 0
    error = {"failure": {"reason": "WORKER_DIED"}, "has_neighbours": True}
    one.send(slots={"count": 0}, reports=[
        {"handle": each.handle, "end": "ATTEMPT_END_FAILED", "error": error} for each in batch])
    one.send(slots={"count": 1})
    first = one.take()
    one.succeed(first)
    second = one.take()
    one.fail(second, "WORKER_DIED")
    assert first.batch != second.batch
    assert (state(server.result(good)), server.get(good).attempt_count) == ("SUCCEEDED", 1)
    assert server.result(bad).failure.reason == "WORKER_DIED"


def test_what_crosses_with_a_workers_leaving_is_queued_again(start, worker):
    server = start()
    one = worker(server)
    task = server.submit("f", wait=False)
    one.take()
    one.send(slots={"count": 0})
    one.outbox.put(HALF_CLOSE)
    with pytest.raises(EOFError):
        one.await_end()
    again = worker(server).take()
    assert (again.task_id, again.attempt) == (task.id, 1)


def flood(one):
    for _ in range(5000):
        one.send()


@pytest.mark.parametrize("misbehave, code, reason, naming", [
    (lambda one: one.send(reports=[{"handle": 99}]), "INVALID_ARGUMENT", "INVALID_REQUEST",
     "which it does not hold"),
    (lambda one: one.send(hello={}), "INVALID_ARGUMENT", "INVALID_REQUEST", "a second hello"),
    (lambda one: one.send(slots={"count": -1}), "INVALID_ARGUMENT", "INVALID_REQUEST",
     "slots.count"),
    (lambda one: one.send(reports=[{"handle": 1, "log": bytes(5 << 20)}]), "INVALID_ARGUMENT",
     "INVALID_REQUEST", "a message past"),
    (flood, "RESOURCE_EXHAUSTED", "WORKER_LIMIT", "messages a second"),
], ids=["stray", "hello", "slots", "large", "flood"])
def test_a_worker_that_misbehaves_is_dropped_and_harms_no_other(start, worker, misbehave, code,
                                                                reason, naming):
    server = start()
    good = worker(server)
    kept = server.submit("f", wait=False)
    given = good.take()
    bad = worker(server)
    lost = server.submit("f", wait=False)
    bad.take()
    misbehave(bad)
    with refused(code, reason, naming):
        bad.await_end()
    assert naming in server.await_log("worker dropped")["error"]
    assert server.result(lost).failure.reason == "WORKER_PROTOCOL"
    good.succeed(given)
    assert state(server.result(kept)) == "SUCCEEDED"


def test_a_bad_hello_is_refused_with_its_cause(start, worker):
    server = start(pools={"other": {}},
                   handlers={"admin": {"builtin": "echo", "pool": "other"}})
    with refused("NOT_FOUND", "UNKNOWN_APP", "the remote apps are app"):
        worker(server, app="nope")
    schedule = {"name": "s", "every": "1s", "handler": "admin"}
    for hello, naming in [
        ({"worker_id": b"short"}, "worker_id"),
        ({"declaration": "{"}, "not valid JSON"),
        ({"declaration": declaration({"name": "f", "timeout": "soon"})}, "timeout"),
        ({"declaration": declaration({"name": "f", "command": ["id"]})}, "command"),
        ({"declaration": declaration("admin")}, "is also a function of app"),
        ({"declaration": declaration({"name": "f", "On-End": "admin"})}, "the same worker"),
        ({"declaration": declaration("f", schedules=[schedule])}, "the same worker"),
    ]:
        with refused("INVALID_ARGUMENT", "INVALID_REQUEST", naming):
            worker(server, **hello)
    assert list(server.stats().handlers) == []


def test_only_a_worker_token_works_and_revoking_it_ends_its_streams(start, worker, tmp_path):
    auth = {}
    for kind in ("", "admin_", "viewer_", "worker_"):
        auth[kind + "token_file"] = str(tmp_path / (kind + "token"))
        (tmp_path / (kind + "token")).write_text(kind + "s3cret")
    server = start(auth=auth)
    with refused("UNAUTHENTICATED", "BAD_TOKEN", "a worker token"):
        worker(server)
    for kind in ("", "admin_", "viewer_"):
        with refused("PERMISSION_DENIED", "WRONG_TOKEN_KIND"):
            worker(server, token=kind + "s3cret")
    one = worker(server, token="worker_s3cret")
    for method in pb.DESCRIPTOR.services_by_name["ExecutorService"].methods:
        call = server.channel.stream_stream(f"/threadmill.v1.ExecutorService/{method.name}")
        with refused("PERMISSION_DENIED", "WRONG_TOKEN_KIND"):
            list(call(iter([b""]), metadata=one.metadata))

    (tmp_path / "worker_token").write_text("another")
    server.process.send_signal(signal.SIGHUP)
    with refused("UNAUTHENTICATED", "BAD_TOKEN"):
        one.await_end()


def test_a_task_goes_only_to_a_version_that_has_its_function(start, worker):
    server = start(lease="3s", handlers={})
    old = worker(server, declaration("both", "old"))
    new = worker(server, declaration("both", "new"))
    await_handlers(server, "both", "new", "old")
    for name, taker in [("new", new), ("old", old)] * 2:
        task = server.submit(name, wait=False)
        given = taker.take()
        assert given.task_id == task.id
        taker.succeed(given)

    old.close()
    eventually(lambda: len(server.stats().workers) == 1)
    server.update(paused=True)
    task = server.submit("both", wait=False)
    await_handlers(server, "both", "new")
    server.update(paused=False)
    assert new.take().task_id == task.id


def test_a_task_that_no_worker_has_holds_up_no_other(start, worker):
    server = start(pools={"default": {"queue_order": "priority"}},
                   handlers={"f": {"app": "app"}, "g": {"app": "app"}})
    stuck = server.submit("g", wait=False, priority=9)
    task = server.submit("f", wait=False)
    assert worker(server).take().task_id == task.id
    assert worker(server, declaration("g")).take().task_id == stuck.id


def test_the_declaration_outlasts_the_workers_and_the_server(start, worker):
    server = start(handlers={})
    schedule = {"name": "nightly", "cron": "0 3 * * *", "handler": "g"}
    worker(server, declaration("g", schedules=[schedule])).close()
    await_handlers(server, "g")
    assert server.terminate() == 0
    server = start(handlers={})
    assert state(server.submit("g", wait=False)) == "QUEUED"
    assert [each.name for each in server.call("ListSchedules").schedules] == ["nightly"]


def with_two_quick_tasks(server, one, **fields):
    """Gives the second of two tasks, for a worker with one slot."""
    for _ in range(3):
        task = server.submit("f", wait=False)
        one.succeed(one.take(), run_microseconds=10)
        server.result(task)
    server.update(paused=True)
    server.submit("f", wait=False)
    task = server.submit("f", wait=False, **fields)
    server.update(paused=False)
    return task


def with_a_task_ahead(server, one, **fields):
    """Also gives the assignments of both."""
    return with_two_quick_tasks(server, one, **fields), one.take(), one.take()


def test_quick_tasks_are_sent_ahead_and_taken_back_from_behind_a_slow_one(start, worker):
    server = start(app={"redeliver": True})
    one = worker(server, prefetch=2)
    task, _, ahead = with_a_task_ahead(server, one)
    assert one.next("recalled") == ahead.handle
    one.give_back(ahead)
    other = worker(server)
    other.succeed(other.take())
    ended = server.result(task)
    assert (state(ended), ended.attempt_count, list(ended.attempts)) == ("SUCCEEDED", 1, [])


def test_without_redeliver_no_task_waits_at_a_worker_whose_loss_would_fail_it(start, worker):
    server = start(app={"redeliver": False})
    one = worker(server, prefetch=2)
    behind = with_two_quick_tasks(server, one)
    one.take()
    assert state(server.get(behind)) == "QUEUED"


def test_a_prefetched_task_that_starts_as_its_worker_drains_keeps_its_time_out(start, worker):
    server = start(app={"redeliver": True})
    one = worker(server, prefetch=2)
    task, first, ahead = with_a_task_ahead(server, one, timeout={"nanos": 1_000_000})
    one.send(slots={"count": 0}, reports=[{"handle": first.handle, "end": "ATTEMPT_END_SUCCEEDED"}])
    assert one.next("cancelled") == ahead.handle
    one.fail(ahead)
    assert state(server.result(task)) == "TIMED_OUT"


def test_a_neighbour_whose_second_try_is_lost_is_not_blamed(start, worker):
    server = start(app={"retry_neighbours": True})
    one = worker(server, slots=2)
    task = server.submit("f", wait=False)
    given = one.take()
    one.fail(given, "WORKER_DIED", has_neighbours=True)
    one.take()
    one.close()
    one.dial(server, [given])
    one.fail(given, "WORKER_DIED", has_neighbours=True)
    one.succeed(one.take())
    assert state(server.result(task)) == "SUCCEEDED"


def test_a_reload_cannot_part_an_app_from_its_tasks(start):
    server = start()
    moved = {**server.config, "pools": {"other": {}},
             "apps": {"app": {"remote": True, "pool": "other"}}}
    assert "needs a restart" in server.reload(moved, "configuration not reloaded")["error"]
