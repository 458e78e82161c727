"""Databases of earlier schema versions open with all that they hold."""

import subprocess
from pathlib import Path

import pytest
from durable import durable
from google.protobuf import text_format
from harness import BINARY, eventually, pb, state

HERE = Path(__file__).parent
SHELL = {"command": ["sh"], "params": {"p": {"default": ""}}, "progress_pattern": r"(\d+)%",
         "kill_grace": "10ms"}
# The one that wrote schema_v2_states.sql.
CONFIG = {
    "retention": {"age": "366d", "request_id_age": "366d"},
    "pools": {"default": {"queue_order": "fair", "core_size": 4}, "after": {},
              "priority": {"queue_order": "priority", "core_size": 1},
              "rated": {"queue_order": "fair", "per_key": {"rate": "1/h"}}},
    "schedules": {"leap": {"cron": "0 0 29 2 *"}},
    "handlers": {
        "default": SHELL, "rated": {**SHELL, "pool": "rated"},
        "followed": {**SHELL, "on_end": "notify"}, "notify": {"builtin": "echo", "pool": "after"},
        "twice": {**SHELL, "pool": "priority",
                  "retry": {"max_attempts": 2, "initial_backoff": "1ms"}},
        "later": {**SHELL, "retry": {"max_attempts": 2, "initial_backoff": "1h"}}}}
END_WAITS = """UPDATE threadmill_queue SET due_time = now() WHERE state = 'scheduled';
               UPDATE threadmill_leases SET expire_time = now()"""


def load(database, *names):
    for name in names:
        database.sql((HERE / name).read_text().replace("SCHEMA_NAME", database.schema))


def by_request_id(server):
    return {task.request_id: task for task in server.call("ListTasks").tasks}


@pytest.mark.parametrize("options", ["", "%20-cstandard_conforming_strings%3Doff"])
def test_version_1_opens_with_its_tasks(database, serve, options):
    load(database, "schema_v1.sql")
    # Whenever this runs, the results are recent and every wait is over.
    database.sql("""UPDATE threadmill_tasks SET end_time = now() WHERE state >= 4;
                    UPDATE threadmill_tasks SET alarm = now() WHERE state IN (1, 3)""")
    server = serve(durable(database.url + options, {"handlers": {"default": {
        "command": ["sh", "-c", "cat; echo $0", "{p}"], "params": {"p": {}}}}}))
    tasks = {name: server.result(task) for name, task in by_request_id(server).items()}
    assert {name: (state(task), task.output, task.failure.reason)
            for name, task in tasks.items()} == {
        "scheduled": ("SUCCEEDED", b"scheduled!\n", ""),
        "queued": ("SUCCEEDED", b"queued!\n", ""),
        "running": ("SUCCEEDED", b"running!\n", ""),
        "succeeded": ("SUCCEEDED", b"succeeded", ""),
        "failed": ("FAILED", b"", "EXIT_CODE"),
        "timed_out": ("TIMED_OUT", b"", "TIMEOUT"),
        "cancelled": ("CANCELLED", b"", "CANCELLED"),
        "expired": ("EXPIRED", b"", "QUEUE_TIMEOUT")}
    assert (tasks["failed"].failure.code, tasks["failed"].log) == (3, b"log\n")
    repeat = server.submit(payload=b"succeeded", params={"p": "!"}, request_id="succeeded")
    assert repeat == tasks["succeeded"]
    *_, [task_id] = database.sql("""SET standard_conforming_strings = off;
        SELECT threadmill_submit('default', 'default', 'new', '{"p": "!"}', 'new')""")
    assert server.result(pb.Task(id=task_id)).output == b"new!\n"


def test_version_2_keeps_its_settings_follow_ups_and_grants(database, replica):
    load(database, "schema_v2.sql")
    role = f"app_{database.schema}"
    database.sql(f"""UPDATE threadmill_tasks SET end_time = now() WHERE state >= 4;
                     CREATE ROLE {role}; GRANT EXECUTE ON FUNCTION threadmill_submit TO {role}""")
    server = replica({"pools": {"default": {"queue_order": "fair"}}, "handlers": {
        "default": {"command": ["cat"], "on_end": "notify"}, "notify": {"builtin": "echo"}}})
    eventually(lambda: server.stats().settings.paused)
    assert server.call("RerunTasks", filter={"request_id": "failed"}).task_count == 1
    server.update(paused=False)
    tasks = server.call("ListTasks", filter={"handler": "default"}).tasks
    assert [(task.key, server.result(task).output) for task in tasks] == [
        ("a", b""), ("b", b"queued"), ("", b"from sql"), ("a", b"failed")]
    eventually(lambda: len(server.call("ListTasks", filter={"handler": "notify"}).tasks) == 4)
    assert database.sql(f"""
        SELECT has_function_privilege(name, 'threadmill_submit'::regproc, 'EXECUTE')
        FROM unnest('{{{role},public}}'::name[]) AS name""") == [["t"], ["f"]]


def test_version_2_shows_every_task_as_it_did(database, replica):
    load(database, "schema_v2.sql", "schema_v2_states.sql")
    expected = text_format.Parse((HERE / "schema_v2_states.txtpb").read_text(),
                                 pb.ListTasksResponse())
    assert len({task.state for task in expected.tasks}) == 8
    server = replica({"retention": CONFIG["retention"], "handlers": {"none": {"builtin": "echo"}}})
    assert [server.get(task) for task in expected.tasks] == list(expected.tasks)
    failed = by_request_id(server)["failed"]
    request = server.call("GetTask", id=failed.id, with_request=True).task.request
    assert (request.payload, dict(request.params), request.priority, request.timeout.seconds) == (
        b"echo log >&2; exit 3", {"p": "y"}, 4, 60)
    assert server.submit(payload=b"echo gone", request_id="evicted").evicted


def test_the_tasks_of_version_2_go_on_from_where_they_were(database, replica):
    load(database, "schema_v2.sql", "schema_v2_states.sql")
    server = replica(CONFIG)
    (server.folder / "go").touch()
    database.sql(END_WAITS)
    for pool in ("default", "priority"):
        eventually(lambda: server.stats(pool).settings.paused)
        server.update(pool, paused=False)
    unfinished = "SELECT encode(request_id, 'escape') FROM threadmill_queue"
    eventually(lambda: database.sql(unfinished) == [["rate_held"]])
    tasks = {name: server.get(task) for name, task in by_request_id(server).items()}
    assert {name: (tasks[name].output, tasks[name].attempt_count)
            for name in ("scheduled", "retrying", "running", "sql", "low", "high")} == {
        "scheduled": (b"scheduled\n", 1), "retrying": (b"retried\n", 2), "running": (b"ran\n", 1),
        "sql": (b"sql\n", 1), "low": (b"low\n", 1), "high": (b"high\n", 1)}
    assert tasks["high"].start_time.ToNanoseconds() < tasks["low"].start_time.ToNanoseconds()
    assert [each.failure.reason for each in tasks["running"].attempts] == ["LEASE_LOST"] * 2 + [""]
    assert state(tasks["cancelling"]) == "CANCELLED"
    # Two tasks had this id, since the API had taken it before the one from SQL was checked.
    assert database.sql("SELECT state FROM threadmill_results WHERE request_id = 'queued' "
                        "ORDER BY number") == [["succeeded"], ["cancelled"]]
    eventually(lambda: server.call("ListTasks", filter={"handler": "notify"}).tasks)
    assert server.call("RerunTasks", filter={"request_id": "rerun"}).task_count == 0


def test_an_interrupted_migration_changes_nothing_and_the_next_replica_makes_it(
        database, replica, tmp_path):
    load(database, "schema_v2.sql", "schema_v2_states.sql")
    tasks = database.sql("SELECT * FROM threadmill_tasks ORDER BY number")
    (tmp_path / "c.yaml").write_text(f"postgres: {{url: '{database.url}'}}")
    # The migration's last step drops this table, so it waits there.
    waiting = """SELECT 1 FROM pg_locks
                 WHERE relation = 'threadmill_tallies'::regclass AND NOT granted"""
    with database.transaction("SELECT FROM threadmill_tallies"), subprocess.Popen(
            [BINARY, "serve", "--config", tmp_path / "c.yaml", "--listen", "127.0.0.1:0",
             "--metrics-listen", "127.0.0.1:0"], stderr=subprocess.DEVNULL) as server:
        try:
            eventually(lambda: database.sql(waiting))
        finally:
            server.kill()
        eventually(lambda: not database.sql(waiting))
    assert database.sql("SELECT * FROM threadmill_tasks ORDER BY number") == tasks
    replica({"retention": CONFIG["retention"]})
    assert database.sql("SELECT count(*) FROM threadmill_tasks") == [[str(len(tasks))]]
