"""What only a database allows: submitting from SQL, and settings for all replicas."""

import re
from pathlib import Path

import pytest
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


def test_an_unknown_handler_or_a_bad_param_fails_that_task(database, replica):
    server = replica(GREET)
    tasks = {'no replica has handler "nope"': submit(database, handler="nope"),
             "to": submit(database, """, params => '{"to": "A"}'"""),
             "other": submit(database, """, params => '{"other": 1}'""")}
    for words, task in tasks.items():
        failure = server.result(task).failure
        assert failure.reason == "START_FAILED" and words in failure.message
    with pytest.raises(ChildProcessError, match="params must be a JSON object"):
        submit(database, ", params => '[]'")


def test_a_payload_past_the_limit_fails_and_cannot_be_rerun(database, replica):
    server = replica(only(sh("cat"), {"payload_size": 1}))
    assert "payload_size" in server.result(submit(database, ", payload => 'xx'")).failure.message
    assert "payload_size" in server.call("RerunTasks", filter={"pool": "default"}).refusal.message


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


def test_a_row_that_does_not_say_where_its_log_ends_shows_all_of_it(database, replica):
    server = replica(only(sh("echo noted >&2")))
    task = server.submit()
    database.sql("UPDATE threadmill_tasks SET log_end = NULL")
    assert server.get(task).log == server.call("ListTasks").tasks[0].log == b"noted\n"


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


def test_a_database_of_schema_version_2_opens_with_all_that_it_holds(database, replica):
    database.sql(Path(__file__).with_name("schema_v2.sql").read_text().replace("SCHEMA_NAME",
                                                                               database.schema))
    database.sql("UPDATE threadmill_tasks SET end_time = now() WHERE state >= 4")
    server = replica({"pools": {"default": {"queue_order": "fair"}}, "handlers": {
        "default": {"command": ["cat"], "on_end": "notify"}, "notify": {"builtin": "echo"}}})
    eventually(lambda: server.stats().settings.paused)
    assert server.call("RerunTasks", filter={"request_id": "failed"}).task_count == 1
    server.update(paused=False)
    tasks = server.call("ListTasks", filter={"handler": "default"}).tasks
    assert [(task.key, server.result(task).output) for task in tasks] == [
        ("a", b""), ("b", b"queued"), ("", b"from sql"), ("a", b"failed")]
    eventually(lambda: len(server.call("ListTasks", filter={"handler": "notify"}).tasks) == 4)
