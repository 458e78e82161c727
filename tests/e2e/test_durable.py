"""What durable pools add to the contract: replicas that share one queue."""

import json
import random
import threading

import pytest
from backend import Backend
from durable import durable
from events import Watcher
from harness import PATIENCE, eventually, pb, refused, run, state
from programs import await_renewals, worker

HOUR = {"seconds": 3600}
ECHO = {"builtin": "echo"}


def paused(server):
    server.update(paused=True)
    return server


def test_a_task_outlives_its_caller_and_the_replica_that_took_it(replica):
    first = paused(replica())
    call = first.start("Submit", payload=b"kept", wait=True)
    (task,) = eventually(lambda: first.call("ListTasks").tasks)
    call.cancel()
    first.process.kill()
    first.process.wait()
    assert replica().result(task).output == b"kept"


def test_any_replica_answers_for_a_task_that_another_runs(replica):
    noisy = {"handlers": {"default": {"command": ["sh", "-c", "echo busy >&2; exec sleep 600"]}}}
    other, runner = paused(replica(noisy)), replica(noisy)
    waiter = other.start("Submit", wait=True, request_id="r")
    task = runner.submit(wait=False, request_id="r")
    eventually(lambda: other.get(task).log == b"busy\n")
    (listed,) = other.call("ListTasks").tasks
    assert (listed.id, state(listed)) == (task.id, "RUNNING")
    assert listed.thread_name == "default-thread-1"
    cancelled = other.cancel(task)
    assert (state(cancelled), cancelled.attempt_count) == ("CANCELLED", 1)
    assert waiter.result().task == cancelled == runner.get(task)
    assert [server.stats().completed_task_count for server in (other, runner)] == [0, 1]


def test_capacity_is_shared_and_exact_under_races(replica):
    servers = [paused(replica({"pools": {"default": {"queue_capacity": 50}}})) for _ in range(3)]
    calls = [servers[n % 3].start("Submit") for n in range(300)]
    codes = [call.code().name for call in calls]
    assert (codes.count("OK"), codes.count("RESOURCE_EXHAUSTED")) == (50, 250)
    assert sum(server.stats().rejected_task_count for server in servers) == 250
    for server in servers:
        eventually(lambda: server.metrics()['threadmill_pool_queue_depth{pool="default"}'] == 50)
        assert server.metrics()['threadmill_pool_durable{pool="default"}'] == 1
        assert server.stats().settings.durable


def test_racing_repeats_make_one_task(replica):
    servers = [replica() for _ in range(3)]
    calls = [server.start("Submit", request_id=str(n), wait=True)
             for n in range(50) for server in servers * 2]
    assert len({call.result().task.id for call in calls}) == 50
    assert sum(server.stats().completed_task_count for server in servers) == 50


@pytest.mark.parametrize("limit", [{"pending_count": 3}, {"pending_size": 350}])
def test_the_pending_limits_bound_what_a_pool_stores(replica, limit):
    server = replica({"limits": limit})
    tasks = [server.submit(payload=b"x" * 100, wait=False, delay=HOUR) for _ in range(3)]
    with refused("RESOURCE_EXHAUSTED", "PENDING_LIMIT", "limits.pending_count"):
        server.submit(payload=b"x" * 100)
    server.cancel(tasks[0])
    assert state(server.submit(payload=b"x" * 100)) == "SUCCEEDED"


def test_a_payload_at_the_limit_is_stored_and_comes_back(replica):
    server = replica()
    payload = random.Random(1).randbytes(64 << 20)
    is_whole = server.get(server.submit(payload=payload)).output == payload
    assert is_whole


def test_a_replica_grows_to_max_size_and_claims_no_more(replica, gate):
    server = replica(gate.config(core_size=1, max_size=3))
    tasks = [server.submit(wait=False) for _ in range(5)]
    gate.await_arrivals(3)
    assert [state(server.get(task)) for task in tasks] == ["RUNNING"] * 3 + ["QUEUED"] * 2
    server.update(max_size=4)
    gate.await_arrivals(4)


def test_drain_finishes_what_runs_and_sends_other_waiters_away_with_the_id(replica, gate):
    server = replica(gate.config(core_size=1))
    running = server.start("Submit", payload=b"a", wait=True)
    gate.await_arrivals(1)
    queued = server.start("Submit", payload=b"b", wait=True)
    (task,) = eventually(lambda: server.call("ListTasks", state="TASK_STATE_QUEUED").tasks)
    server.process.terminate()
    with refused("UNAVAILABLE", "POOL_SHUT_DOWN", task.id):
        queued.result()
    with refused("UNAVAILABLE", "POOL_SHUT_DOWN"):
        server.submit()
    gate.release()
    assert running.result().task.output == b"a"
    assert server.process.wait(PATIENCE) == 0 and len(gate.arrived()) == 1
    assert replica(gate.config()).result(task).output == b"b"


def test_now_puts_a_running_task_back_and_spends_no_attempt(replica, gate):
    server = replica({**gate.config(), "drain_timeout": "1ms"})
    waiter = server.start("Submit", payload=b"a", wait=True)
    gate.await_arrivals(1)
    (task,) = server.call("ListTasks").tasks
    server.process.terminate()
    with refused("UNAVAILABLE", "POOL_SHUT_DOWN", task.id):
        waiter.result()
    assert server.process.wait(PATIENCE) == 1
    assert [entry["task"] for entry in server.logged("task put back")] == [task.id]
    gate.release()
    done = replica(gate.config(), lease="1h").result(task)
    assert (done.output, done.attempt_count) == (b"a", 1)


@pytest.mark.parametrize("killed", [False, True])
def test_a_task_that_is_queued_again_can_still_expire(replica, database, gate, killed):
    other, runner = paused(replica(gate.config())), replica(gate.config(), lease="1s")
    task = runner.submit(wait=False, queue_timeout={"seconds": 3600})
    gate.await_arrivals(1)
    database.sql("UPDATE threadmill_queue SET queue_timeout = '1ms'")  # Now that it has started.
    if killed:
        runner.process.kill()
        runner.process.wait()
    else:
        runner.call("Shutdown", mode="SHUTDOWN_MODE_NOW")
    assert state(other.result(task)) == "EXPIRED"
    gate.release()


def test_a_param_is_checked_again_by_the_replica_that_runs_the_task(replica):
    def config(pattern):
        return {"handlers": {"default": {"command": ["echo", "{n}"],
                                         "params": {"n": {"pattern": pattern}}}}}
    task = paused(replica(config(".*"))).submit(params={"n": "x"}, wait=False)
    done = replica(config("[0-9]")).result(task)
    assert (state(done), done.failure.reason) == ("FAILED", "START_FAILED")


def test_a_replica_whose_worker_cannot_start_leaves_its_tasks_queued(replica):
    server = replica({"handlers": {"model": worker("open('model')"), "echo": ECHO}})
    server.await_log("a worker cannot start")
    task = server.submit("model", wait=False)
    assert state(server.submit("echo")) == "SUCCEEDED"  # It was behind the other.
    assert state(server.get(task)) == "QUEUED"
    (server.folder / "model").touch()
    assert state(server.result(task)) == "SUCCEEDED"


def test_one_listing_pages_through_both_kinds_of_pool(replica):
    server, other = (replica({"pools": {"local": {"durable": False}},
                              "handlers": {"d": ECHO, "m": {**ECHO, "pool": "local"}}})
                     for _ in range(2))
    tasks = [server.submit(handler).id for handler in "ddmdmmmddm"]
    listed, token = [], ""
    for _ in range(4):
        page = server.call("ListTasks", page_size=3, page_token=token)
        listed, token = listed + [task.id for task in page.tasks], page.next_page_token
    assert (listed, token) == (tasks, "")
    token = server.call("ListTasks", page_size=3).next_page_token
    rest = other.call("ListTasks", page_token=token).tasks
    assert [task.id for task in rest] == [tasks[3], tasks[7], tasks[8]]
    for token in ("/nonsense", "nonsense"):
        with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "page_token"):
            server.call("ListTasks", page_token=token)
    with refused("NOT_FOUND", "UNKNOWN_POOL"):
        server.call("ListTasks", pool="no\0such")


def rows_read(database):
    return int(database.sql("""SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables
                               WHERE relid = 'threadmill_results'::regclass""")[0][0])


def test_a_listing_reads_about_a_page_whatever_its_filter(database, replica):
    server = replica({"pools": {"other": {}}})
    database.sql("""
        INSERT INTO threadmill_results (number, state, eviction_class, size, pool, handler)
        SELECT nextval('threadmill_numbers'), 'succeeded', 'delivered', 0, 'default', 'e'
        FROM generate_series(1, 50001); SELECT threadmill_recount()""")
    rows_before = eventually(lambda: rows_read(database) > 50_000 and rows_read(database))
    task = server.submit(wait=False, delay=HOUR)
    assert list(server.call("ListTasks", state="TASK_STATE_SCHEDULED").tasks) == [task]
    assert not server.call("ListTasks", state="TASK_STATE_FAILED").tasks
    assert not server.call("ListTasks", pool="other").tasks
    server.close()  # A session reports what it has read when it ends.
    eventually(lambda: not database.sql(
        "SELECT pid FROM pg_stat_activity WHERE application_name LIKE 'threadmill%'"))
    assert rows_read(database) - rows_before < 1000


def test_a_listing_has_a_task_that_changes_its_state_meanwhile(database, replica):
    server = paused(replica())
    task = server.submit(wait=False, delay=HOUR)
    # The listing waits for this lock, and the task is the pool's first queued one when it goes on.
    with database.transaction("""LOCK threadmill_attempts;
                                 UPDATE threadmill_queue SET state = 'queued', arrival = number;
                                 SELECT threadmill_recount()""", "COMMIT"):
        listing = server.start("ListTasks")
        eventually(lambda: database.sql("""
            SELECT 1 FROM pg_locks JOIN pg_stat_activity USING (pid)
            WHERE relation = 'threadmill_attempts'::regclass AND NOT granted
              AND application_name = 'threadmill listing'"""))
    assert [each.id for each in listing.result().tasks] == [task.id]


def test_an_id_that_the_database_never_gave_is_unknown(replica):
    server = replica()
    task = server.submit(wait=False, delay=HOUR)
    for wrong in ("pg-", "pg-1-1", "pg-7fffffffffffffff-1", task.id + "0", task.id + " "):
        for method in (server.get, server.cancel):
            with refused("NOT_FOUND", "UNKNOWN_TASK"):
                method(pb.Task(id=wrong))
    assert state(server.get(task)) == "SCHEDULED"


def test_a_reload_adds_and_removes_durable_pools_but_changes_no_kind(database, replica):
    server = replica()
    server.reload(durable(database.url, {"pools": {"extra": {}},
                                         "handlers": {"e": {**ECHO, "pool": "extra"}}}))
    task = server.submit("e", b"a")
    server.reload(durable(database.url))
    assert server.await_log("pool changed state", count=2)["state"] == "terminated"
    assert server.get(task).output == b"a"
    as_local = durable(database.url, {"pools": {"default": {"durable": False}}})
    error = server.reload(as_local, "configuration not reloaded")["error"]
    assert "durable needs a restart" in error


def test_update_pool_refuses_what_a_durable_pool_cannot_do(replica):
    server = replica()
    for key, value in [("rejection", "REJECTION_POLICY_BLOCK"), ("queue_capacity", 0),
                       ("growth", "GROWTH_QUEUE_FIRST")]:
        with refused("INVALID_ARGUMENT", "INVALID_REQUEST", f"settings.{key} must be"):
            server.update(**{key: value})


@pytest.mark.parametrize("config, message", [
    ({"pools": {"default": {"durable": True}}, "data_dir": "none"}, "or add postgres"),
    ({"postgres": {}}, "postgres needs a url"),
    (durable("postgresql://me:hunter2%zz@host"), "postgres.url is not a connection string"),
    (durable("host=h", lease="10ms"), "postgres.lease must be at least 1s"),
    (durable("host=h", {"pools": {"p": {"rejection": "block"}}}), "must be abort"),
    (durable("host=h", {"pools": {"p": {"queue_capacity": 0}}}), "must be above 0"),
    (durable("host=h", {"limits": {"output_size": "1GiB"}}), "at most 256MiB")])
def test_check_names_a_mistake_and_not_the_url(tmp_path, config, message):
    (tmp_path / "c.yaml").write_text(json.dumps(config))
    checked = run("check", tmp_path / "c.yaml")
    assert checked.returncode == 2 and message in checked.stderr.decode()
    assert b"hunter2" not in checked.stderr


def test_a_replica_starts_without_its_database_and_logs_no_part_of_the_url(database, serve):
    server = serve(durable(database.url.replace("tester:", "nobody:")))
    with refused("UNAVAILABLE", "STORE_UNAVAILABLE"):
        server.submit()
    eventually(lambda: {each.reason for each in server.stats().admissions} == {"STORE_UNAVAILABLE"})
    assert "authentication failed" in server.await_log("database is unavailable")["error"]
    assert server.metrics()["threadmill_store_up"] == 0
    log = server.log_file.read_text()
    assert database.cluster.password not in log and "nobody" not in log


def test_a_database_that_takes_no_writes_counts_as_down(database, replica, serve):
    replica()
    server = serve(durable(database.url + "%20-cdefault_transaction_read_only%3Don"))
    assert "read-only" in server.await_log("database is unavailable")["error"]
    with refused("UNAVAILABLE", "STORE_UNAVAILABLE"):
        server.call("ListTasks")
    assert server.metrics()["threadmill_store_up"] == 0


def test_a_newer_schema_is_used_only_if_it_says_that_it_can_be(database, replica):
    server = replica()
    database.sql("""ALTER TABLE threadmill_queue ADD later integer;
                    INSERT INTO threadmill_schema VALUES (1000, 1)""")
    assert replica().submit(payload=b"a").output == b"a"
    database.sql("INSERT INTO threadmill_schema VALUES (1001, 1001)")
    started = run("serve", "--config", server.config_file)
    assert started.returncode == 2 and b"schema version 1001" in started.stderr


def test_a_cancel_through_a_stopped_replica_answers_with_the_task(replica, gate):
    config = {"handlers": {"default": gate.handler(stubborn=True, kill_grace="1s")}}
    stopped = replica(config)
    stopped.call("Shutdown")
    task = replica(config).submit(wait=False)
    gate.await_arrivals(1)
    assert state(stopped.cancel(task)) == "CANCELLED"


def test_a_time_out_does_not_override_an_earlier_now(replica, gate):
    server = replica({"handlers": {"default": gate.handler(stubborn=True, kill_grace="3s",
                                                           timeout="2s")}})
    task = server.submit(wait=False)
    gate.await_arrivals(1)
    server.call("Shutdown", mode="SHUTDOWN_MODE_NOW", wait_timeout={"seconds": PATIENCE})
    assert state(server.get(task)) == "QUEUED"


def two_kinds(handlers):
    return {"pools": {"local": {"durable": False}},
            "handlers": {name: {**ECHO, "pool": pool} for name, pool in handlers.items()}}


def test_each_kind_of_pool_has_its_own_request_ids(database, replica):
    server = replica(two_kinds({"d": "default", "m": "local"}))
    tasks = {name: server.submit(name, request_id="r") for name in "dm"}
    assert tasks["d"].id != tasks["m"].id
    server.reload(durable(database.url, two_kinds({"other": "default"})))
    assert server.submit("m", request_id="r") == tasks["m"]  # Though its handler is gone.


def test_many_readers_of_large_results_stay_within_pending_size(replica):
    server = replica({"limits": {"pending_size": "32MiB"}, "retention": {"size": "1GiB"},
                      "handlers": {"default": {"command": ["head", "-c", "4M", "/dev/zero"]}}})
    tasks = [server.submit(wait=False) for _ in range(72)]
    eventually(lambda: len(server.call("ListTasks", state="TASK_STATE_SUCCEEDED").tasks) == 72)
    reader = replica({"limits": {"pending_size": "32MiB"}, "retention": {"size": "1GiB"}})
    calls = [reader.start("GetTask", id=task.id) for task in tasks]
    most = 0
    while not all(call.done() for call in calls):
        most = max(most, reader.metrics()["threadmill_pending_bytes"])
    assert [len(call.result().task.output) for call in calls] == [4 << 20] * 72
    assert most <= 48 << 20


def test_a_locked_row_holds_up_only_its_own_task(database, replica, gate):
    server = replica(gate.config(core_size=1))
    task, scheduled = server.submit(payload=b"a", wait=False), server.submit(wait=False, delay=HOUR)
    gate.await_arrivals(1)
    with database.transaction("SELECT FROM threadmill_queue FOR UPDATE"):
        gate.release()
        cancel = server.start("CancelTask", id=scheduled.id)
        assert {state(server.submit("echo")) for _ in range(20)} == {"SUCCEEDED"}
        assert state(server.get(task)) == "RUNNING" and not cancel.done()
    assert server.result(task).output == b"a" and state(cancel.result().task) == "CANCELLED"
    assert not server.logged("database is unavailable")


def test_a_bulk_cancel_keeps_what_retention_would_and_answers_its_waiters(database, replica):
    server = paused(replica({"retention": {"count": 10_000}}))
    waiter = server.start("Submit", wait=True)
    eventually(lambda: server.call("ListTasks").tasks)
    database.sql("""INSERT INTO threadmill_queue (number, arrival, state, size, pool, handler)
                    SELECT n, n, 'queued', 0, 'default', 'echo'
                    FROM generate_series(100, 30099) AS n;
                    SELECT setval('threadmill_numbers', 30100), threadmill_recount()""")
    assert server.call("CancelTasks", filter={"pool": "default"}).task_count == 30_001
    assert state(waiter.result().task) == "CANCELLED"
    eventually(lambda: database.sql("SELECT state, count(*) FROM threadmill_tasks GROUP BY 1") == [
        ["cancelled", "10000"]])


@pytest.mark.parametrize("before, after", [("lifo", "fair"), ("fair", "fifo")])
def test_queued_tasks_outlast_a_change_to_or_from_fair_order(replica, before, after):
    first = replica({"pools": {"default": {"queue_order": before}}})
    first.update(paused=True)
    tasks = [first.submit(key=key, wait=False) for key in "aab"]
    second = replica({"pools": {"default": {"queue_order": after}}})
    assert {state(second.result(task)) for task in tasks} == {"SUCCEEDED"}


def test_a_key_with_no_task_leaves_no_row(replica, database):
    server = replica({"pools": {"default": {"queue_order": "fair", "per_key": {"rate": "10/s"}}}})
    for key in "abab":
        server.submit(key=key)
    eventually(lambda: not database.sql("SELECT key FROM threadmill_rates"))


def test_retry_after_holds_the_handler_on_every_replica_of_one_installation(
        cluster, replica, serve):
    with Backend(lambda call: call.answer(429, **{"Retry-After": "600"})) as backend:
        config = {"handlers": {"default": {"http": backend.url}, "echo": ECHO}}
        stranger = serve(durable(cluster.database().url, config))
        first, idle = replica(config), paused(replica(config))
        assert state(first.submit()) == "FAILED"
        eventually(lambda: idle.stats().held_handlers)
        task = first.submit(wait=False)
        first.close()
        late = replica(config)
        assert state(late.submit("echo")) == "SUCCEEDED"  # It was behind the other.
        assert state(late.get(task)) == "QUEUED" and len(backend.calls) == 1
        assert state(stranger.submit("echo")) == "SUCCEEDED" and not stranger.stats().held_handlers


def test_an_attempt_that_was_lost_with_its_replica_is_seen_everywhere(replica):
    answer = threading.Event()
    with Backend(lambda call: answer.is_set() and call.answer(200)) as backend:
        config = {"handlers": {"default": {"http": backend.url, "kill_grace": "0s"}}}
        first = replica(config, lease="3s")
        task, instance = first.submit(wait=False), first.call("Stats").instance
        eventually(lambda: backend.calls)
        first.process.kill()
        answer.set()
        second = replica(config)
        task = second.result(task)
    assert [(each.instance == instance, each.failure.reason) for each in task.attempts] == [
        (True, "LEASE_LOST"), (False, "")]
    assert [(headers["Idempotency-Key"], headers["Threadmill-Attempt"])
            for _, headers, *_ in backend.calls] == [(task.id, "1"), (task.id, "2")]
    assert b"2 (1 counted)" in second.cli("task", "get", task.id).stdout
    assert second.await_log("lease expired")["instance"] == instance
    assert second.metrics()['threadmill_leases_lost_total{pool="default",handler="default"}'] == 1


def test_a_hundred_pools_share_a_few_connections(database, serve):
    names = [f"p{n}" for n in range(100)]
    url = f"{database.url}&application_name={database.schema}"
    server = serve(durable(url, {"pools": dict.fromkeys(names, {}),
                                 "handlers": {name: {**ECHO, "pool": name} for name in names}}))
    assert {state(server.submit(name)) for name in names} == {"SUCCEEDED"}
    sessions = database.sql(
        f"SELECT pid FROM pg_stat_activity WHERE application_name = '{database.schema}'"
        " AND pid <> pg_backend_pid()")
    assert 4 < len(sessions) <= 12


def test_output_is_shown_on_any_replica_and_stored_only_while_someone_watches(
        database, replica, gate):
    script = f"echo one; echo busy >&2; head -c1 {gate.fifo} >/dev/null; head -c 3M /dev/zero; " \
        "exec sleep 600"
    config = {"handlers": {"default": {"command": ["sh", "-c", script]}}}
    other, runner = paused(replica(config)), replica(config)
    task = runner.submit(wait=False)
    eventually(lambda: other.get(task).log == b"busy\n")
    assert not database.sql("SELECT number FROM threadmill_chunks")
    seen = Watcher(other.watch(task)).until(lambda seen: seen.output == b"one\n")
    gate.release()
    seen.until(lambda seen: len(seen.output) == 4 + (3 << 20))
    resumed = Watcher(other.watch(task, attempt=1, output_offset=2), 1, b"on")
    is_same = resumed.until(lambda late: len(late.output) == len(seen.output)).output == seen.output
    assert is_same
    for each in (seen, resumed):
        each.call.cancel()
    eventually(lambda: not database.sql("SELECT number FROM threadmill_chunks"))
    assert state(other.cancel(task)) == "CANCELLED"


def test_a_renewal_waits_for_no_write_of_a_log_or_a_result(database, replica, gate):
    server = replica(gate.config(), lease="2s")
    task = server.submit(payload=b"a", wait=False)
    gate.await_arrivals(1)
    with database.transaction("LOCK threadmill_queue, threadmill_attempts, threadmill_results"):
        await_renewals(database, "5s")
    gate.release()
    eventually(lambda: server.metrics()["threadmill_store_up"])
    done = server.result(task)
    assert (done.output, list(done.attempts), len(gate.arrived())) == (b"a", [], 1)


def test_a_draining_pool_reconnects_and_so_hears_of_a_cancel(database, serve, gate):
    server = serve(durable(f"{database.url}&application_name={database.schema}", gate.config()))
    task = server.submit(wait=False)
    gate.await_arrivals(1)
    server.call("Shutdown")
    database.sql("SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity "
                 f"WHERE application_name = '{database.schema}'")
    database.sql("UPDATE threadmill_queue SET is_cancelling = true")
    eventually(lambda: database.sql("SELECT state FROM threadmill_results") == [["cancelled"]])
    assert state(server.get(task)) == "CANCELLED"


def test_a_replica_sees_new_tasks_after_the_database_has_gone_back_in_time(database, serve):
    server = serve(durable(f"{database.url}&application_name={database.schema}"))
    database.sql("SELECT setval('threadmill_numbers', 1000)")
    server.submit()
    server.update(paused=True)
    database.sql(f"""SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity
                     WHERE application_name = '{database.schema}';
                     SELECT setval('threadmill_numbers', 1)""")
    [[task_id]] = database.sql("SELECT threadmill_submit('default', 'default')")
    server.update(paused=False)
    eventually(lambda: database.sql("SELECT count(*) FROM threadmill_results") == [["2"]])
    assert state(server.get(pb.Task(id=task_id))) == "SUCCEEDED"


def test_a_task_that_is_deleted_by_hand_stops_none_that_were_claimed_with_it(
        database, replica, gate):
    server = paused(replica(gate.config(core_size=2), lease="2s"))
    _, kept = (server.submit(wait=False) for _ in range(2))
    server.update(paused=False)
    gate.await_arrivals(2)
    database.sql("DELETE FROM threadmill_queue WHERE number = 1")
    server.await_log("lease lost")
    await_renewals(database, "5s")
    gate.release()
    assert (state(done := server.result(kept)), list(done.attempts)) == ("SUCCEEDED", [])
