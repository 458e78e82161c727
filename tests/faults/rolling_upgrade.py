"""A rolling upgrade from the first release, whose program THREADMILL_RELEASE names."""

import os

from fleet import MISCOUNTED
from harness import eventually, pb, state

AS_RELEASE = ["sh", "-c", 'shift; exec "$0" "$@"', os.environ["THREADMILL_RELEASE"]]


def test_old_and_new_replicas_share_a_database_under_load(fleet):
    old = [fleet.serve(fleet.config(), launcher=AS_RELEASE) for _ in range(2)]
    fleet.replicas += old
    fleet.start_load()
    new = fleet.add()
    assert fleet.database.sql("SELECT max(version) FROM threadmill_schema") == [["2"]]
    fleet.await_progress(60)
    assert all(server.stats().completed_task_count for server in [*old, new])
    for server in old:
        fleet.add()
        server.process.terminate()
        server.process.wait()
        fleet.await_progress()
    assert set(fleet.audit().values()) == {1}


def test_an_old_replica_harms_nothing_that_it_does_not_know(fleet):
    sql = fleet.database.sql
    old = fleet.serve(fleet.config(), launcher=AS_RELEASE)
    config = fleet.config({"notify": {"builtin": "echo"}})
    config["handlers"]["default"]["on_end"] = "notify"
    new = fleet.serve(config)
    new.update(paused=True)
    [[from_sql]] = sql("SELECT threadmill_submit('default', 'default', 'sql', request_id => 'r')")
    for task in (new.submit(payload=b"sql", key="k", wait=False), pb.Task(id=from_sql)):
        assert (state(old.result(task)), new.result(task).output) == ("SUCCEEDED", b"sql")
    eventually(lambda: len(new.call("ListTasks", filter={"handler": "notify"}).tasks) == 2)
    assert not sql(MISCOUNTED)
