"""What only a database allows: submitting from SQL, and settings for all replicas."""

import contextlib
import re

import pytest
from durable import durable
from harness import PATIENCE, ROOT, eventually, pb, refused, state
from programs import only, output, sh

GREET = only(sh('cat; echo "$1"', "{to}", params={"to": {"pattern": "[a-z]*", "default": ""}}))


def call(arguments="", handler="default"):
    return f"SELECT threadmill_submit(pool => 'default', handler => '{handler}'{arguments})"


def submit(database, *arguments, **keys):
    [[task_id]] = database.sql(call(*arguments, **keys))
    return pb.Task(id=task_id)


def test_a_task_runs_if_its_transaction_commits(database, replica):
    server = replica(GREET)
    database.sql(f"BEGIN; {call()}; ROLLBACK")
    arguments = (
        r""", payload => '\x00ff', params => '{"to": "you"}', request_id => 'r', key => 'k'"""
    )
    task = server.result(submit(database, arguments))
    assert (output(task), task.key, task.request_id) == (b"\0\xffyou\n", "k", "r")
    assert submit(database, arguments).id == task.id
    assert server.submit(payload=b"\0\xff", params={"to": "you"}, key="k", request_id="r") == task
    assert len(server.call("ListTasks").tasks) == 1


def test_an_open_transaction_holds_nobody_up_and_is_not_passed_over(database, replica):
    server = replica(GREET)
    with database.transaction(call(", payload => 'slow'"), end="COMMIT"):
        later = [server.submit(), server.result(submit(database))]
        assert [state(task) for task in later] == ["SUCCEEDED"] * 2
    [slow, *_] = server.call("ListTasks").tasks
    assert output(server.result(slow)) == b"slow\n"


def test_priority_and_delay_hold(database, replica):
    server = replica(only(sh("cat"), queue_order="priority"))
    server.update(paused=True)
    low, high, late = (submit(database, more)
                       for more in ("", ", priority => 5", ", delay => '1 hour'"))
    eventually(lambda: server.stats().queue_depth == 2)
    server.update(paused=False)
    first, second = (server.result(task).start_time.ToNanoseconds() for task in (high, low))
    assert first < second and state(server.get(late)) == "SCHEDULED"


def test_a_bad_param_fails_that_task(database, replica):
    server = replica(GREET)
    tasks = {"to": submit(database, """, params => '{"to": "A"}'"""),
             "other": submit(database, """, params => '{"other": 1}'""")}
    for words, task in tasks.items():
        failure = server.result(task).failure
        assert failure.reason == "START_FAILED" and words in failure.message
    with pytest.raises(ChildProcessError, match="params must be a JSON object"):
        submit(database, ", params => '[]'")


def test_a_task_waits_visibly_for_a_handler_that_is_not_deployed_yet(database, replica):
    server = replica(GREET)
    task = submit(database, ", payload => 'a'", handler="later")
    assert server.await_log("tasks from SQL wait for a handler that this replica lacks")[
        "handler"] == "later"
    eventually(lambda: server.stats().queue_depth == 1)
    assert state(server.submit()) == "SUCCEEDED" and state(server.get(task)) == "QUEUED"
    server.reload(durable(database.url, {"handlers": {"later": {"builtin": "echo"}}}))
    assert output(server.result(task)) == b"a"


def test_a_payload_past_the_limit_is_refused_in_sql(database, replica):
    replica(only(sh("cat"), {"payload_size": 2}))
    eventually(lambda: database.sql("SELECT value FROM threadmill_limits") == [["2"]])
    submit(database, ", payload => 'xx'")
    with pytest.raises(ChildProcessError, match="is 3 bytes, past limits.payload_size, 2"):
        submit(database, ", payload => 'xxx'")


def test_a_request_id_names_one_request_whether_sql_or_the_api_sends_it(database, replica):
    server = replica(only(sh("cat", "{a}{bb}{c}", params={"a": {}, "bb": {}, "c": {}})))
    fields = {"payload": b"p", "params": {"a": "1", "bb": "2", "c": "é"}, "key": "k",
              "priority": -3, "delay": {"seconds": 3600, "nanos": 5000}, "wait": False}
    arguments = """, payload => 'p', params => '{"c": "é", "bb": "2", "a": "1"}', key => 'k',
        priority => -3, delay => '1:00:00.000005', request_id => '%s'"""
    assert server.submit(request_id="api", **fields).id == submit(database, arguments % "api").id
    # The lock keeps any replica from taking the task in.
    with database.transaction("LOCK threadmill_counts IN EXCLUSIVE MODE"):
        task = submit(database, arguments % "sql")
        assert server.submit(request_id="sql", **fields).id == task.id
    for request_id in ("api", "sql"):
        with pytest.raises(ChildProcessError, match="belongs to a different request"):
            submit(database, (arguments % request_id).replace("'p'", "'q'"))
        with refused("ALREADY_EXISTS", "REQUEST_ID_REUSED"):
            server.submit(request_id=request_id)
    assert len(server.call("ListTasks").tasks) == 2


def test_a_request_id_of_an_open_transaction_holds_up_no_other_call(database, replica):
    server = replica(GREET)
    with database.transaction(call(", request_id => '7'"), end="COMMIT"):
        calls = [server.start("Submit", request_id=str(n), wait=True) for n in range(20)]
        with refused("UNAVAILABLE", "STORE_UNAVAILABLE", "still open"):
            calls.pop(7).result()
        assert {state(each.result().task) for each in calls} == {"SUCCEEDED"}
    assert state(server.submit(request_id="7")) == "SUCCEEDED"
    assert len(server.call("ListTasks").tasks) == 20
    assert not server.logged("database is unavailable")


def test_serializable_callers_with_different_request_ids_all_commit(database, replica):
    replica(GREET)
    with contextlib.ExitStack() as sessions:
        for n in range(8):
            calls = "; ".join(call(f", request_id => '{n}-{i}'") for i in range(4))
            sessions.enter_context(database.transaction(
                f"SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; {calls}", end="COMMIT"))
    assert database.sql("SELECT count(*) FROM threadmill_tasks") == [["32"]]


def test_many_calls_in_one_transaction_read_no_more_as_the_table_grows(database, replica):
    replica(GREET).close()
    calls = call(", request_id => (n % 1000)::text") + " FROM generate_series(1, 2000) AS n"
    *_, [rows_read] = database.sql(f"""
        {call(", request_id => 'first'")}; ANALYZE; BEGIN; {calls};
        SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_xact_user_tables; ROLLBACK""")
    assert 1000 <= int(rows_read) < 10_000


def test_tasks_that_owe_a_follow_up_do_not_keep_others_from_eviction(replica):
    server = replica({"retention": {"count": 1}, "pools": {"stopped": {}}, "handlers": {
        "owing": {"builtin": "echo", "on_end": "notify"}, "default": {"builtin": "echo"},
        "notify": {"builtin": "echo", "pool": "stopped"}}})
    server.call("Shutdown", pool="stopped")
    owing = [server.submit("owing").id for _ in range(3)]
    server.submit()
    eventually(lambda: [task.id for task in server.call("ListTasks").tasks] == owing)


def test_a_drain_stores_the_follow_ups_of_local_tasks_in_a_durable_pool(database, replica, gate):
    server = replica({"pools": {"default": {"durable": False}, "stored": {}}, "handlers": {
        "default": gate.handler(on_end="next"), "next": {"builtin": "echo", "on_end": "notify"},
        "notify": {"builtin": "echo", "pool": "stored"}}})
    for _ in range(3):
        server.submit(wait=False)
    server.process.terminate()
    server.await_log("draining")
    gate.release()
    assert server.process.wait(PATIENCE) == 0
    assert database.sql("SELECT handler FROM threadmill_tasks") == [["notify"]] * 3


def test_a_local_follow_up_is_made_once_although_its_task_was_not_settled(database, replica):
    server = replica({"data_dir": "data", "pools": {"local": {"durable": False}}, "handlers": {
        "default": {"builtin": "echo", "on_end": "notify"},
        "notify": {"builtin": "echo", "pool": "local"}}})
    server.submit()

    def is_settled():
        return not database.sql("SELECT 1 FROM threadmill_results WHERE owes_follow_up")
    eventually(is_settled)
    database.sql("UPDATE threadmill_results SET owes_follow_up = true")  # As if the commit failed.
    eventually(is_settled)
    assert len(server.call("ListTasks", filter={"handler": "notify"}).tasks) == 1


def test_a_task_ends_in_the_commit_that_makes_its_follow_up(database, replica):
    server = replica({"pools": {"after": {}}, "handlers": {
        "default": {"builtin": "echo", "on_end": "notify"},
        "notify": {"builtin": "echo", "pool": "after"}}})
    server.update("after", paused=True)
    server.submit()
    server.cancel(server.submit(wait=False, delay={"seconds": 3600}))
    commits = database.sql("SELECT xmin FROM threadmill_results ORDER BY number")
    assert len(commits) == 2
    assert database.sql("SELECT xmin FROM threadmill_queue ORDER BY number") == commits


@pytest.mark.parametrize("source, target", [("local", "second"), ("local", "local"),
                                            ("default", "second")])
def test_a_follow_up_goes_to_the_pool_that_has_its_handler_now(
        database, replica, gate, source, target):
    def config(pool):
        return {"pools": {"local": {"durable": False}, pool: {"durable": pool != "local"}},
                "handlers": {"default": gate.handler(on_end="notify", pool=source),
                             "notify": {"builtin": "echo", "pool": pool}}}
    server = replica(config("first"))
    server.submit(wait=False)
    gate.await_arrivals(1)
    server.reload(durable(database.url, config(target)))
    gate.release()
    [follow_up] = eventually(lambda: server.call("ListTasks", filter={"handler": "notify"}).tasks)
    assert (follow_up.pool, state(server.result(follow_up))) == (target, "SUCCEEDED")


def test_the_manuals_grant_allows_the_call_and_nothing_else(database, replica):
    server = replica(GREET)
    role = f"app_{database.schema}"
    [grant] = re.findall(r"```sql\n(GRANT.*?)```", (ROOT / "docs/jobs.md").read_text(), re.S)
    database.sql(f"CREATE ROLE {role}; GRANT USAGE ON SCHEMA {database.schema} TO {role}")
    with pytest.raises(ChildProcessError, match="permission denied"):
        database.sql(f"SET ROLE {role}; {call()}")
    database.sql(grant.replace("jobs", database.schema).replace("shop_app", role))
    qualified = call().replace("SELECT ", f"SELECT {database.schema}.")
    [[task_id]] = database.sql(f"SET ROLE {role}; SET search_path = public; {qualified}")
    assert state(server.result(pb.Task(id=task_id))) == "SUCCEEDED"
    for [table] in database.sql(
        "SELECT tablename FROM pg_tables WHERE schemaname = current_schema"
    ):
        with pytest.raises(ChildProcessError, match="permission denied"):
            database.sql(f"SET ROLE {role}; SELECT FROM {table}")


def test_a_change_for_all_replicas_holds_for_one_that_starts_later(replica):
    first, second = replica(), replica()
    assert (
        first.cli("pool", "update", "--pause", "--max-size", "77", "--all-replicas").returncode == 0
    )
    eventually(lambda: second.stats().settings.paused)
    task = first.submit(wait=False)
    late = replica()
    eventually(lambda: late.stats().settings.paused)
    assert late.stats().settings.max_size == 77 and late.stats().completed_task_count == 0
    assert state(late.get(task)) == "QUEUED"
    assert late.cli("pool", "update", "--resume", "--all-replicas").returncode == 0
    assert state(first.result(task)) == "SUCCEEDED"
    eventually(lambda: not any(each.stats().settings.paused for each in (first, second)))


def test_a_local_pool_has_no_other_replicas(serve):
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "durable"):
        serve().call("UpdatePool", settings={"paused": True}, update_mask={"paths": ["paused"]},
                     all_replicas=True)


def test_a_task_from_sql_has_its_follow_up_though_only_a_replica_without_its_handler_saw_it(
        database, replica):
    lacking = replica()
    task = submit(database, handler="rare")
    eventually(lambda: state(lacking.get(task)) == "QUEUED")
    lacking.cancel(task)
    knowing = replica({"handlers": {"rare": {"builtin": "echo", "on_end": "notify"},
                                    "notify": {"builtin": "echo"}}})
    eventually(lambda: knowing.call("ListTasks", filter={"handler": "notify"}).tasks)
