"""A primary with a synchronous standby, which goes away or takes over."""

import contextlib

import grpc
import postgres
import pytest
from durable import durable
from fleet import Fleet
from harness import eventually, refused, state

SESSIONS = "SELECT pid FROM pg_stat_activity WHERE application_name LIKE 'threadmill%'"


@pytest.fixture
def pair():
    """A schema on the primary, and the standby."""
    with postgres.running() as primary, postgres.running(primary) as standby:
        database = primary.database()
        database.sql("ALTER SYSTEM SET synchronous_standby_names = '*'; SELECT pg_reload_conf()")
        eventually(lambda: database.sql("SELECT sync_state FROM pg_stat_replication") == [["sync"]])
        yield database, standby


def test_sessions_do_not_pile_up_while_the_standby_is_away(pair, serve):
    database, standby = pair
    server = serve(durable(database.url, {"pools": {"other": {}}, "handlers": {
        "a": {"builtin": "echo"}, "b": {"builtin": "echo", "pool": "other"}}}))
    server.submit("a")
    standby.crash()
    with refused("UNAVAILABLE", "STORE_UNAVAILABLE", "may or may not") as caught:
        server.submit("a")
    assert dict(caught.value.trailing_metadata())["grpc-retry-pushback-ms"] == "-1"

    def says_why():
        with pytest.raises(grpc.RpcError):
            server.submit("b")
        return any("synchronous standby" in entry["error"]
                   for entry in server.logged("database is unavailable"))
    eventually(says_why)
    assert len(database.sql(SESSIONS + " AND wait_event = 'SyncRep'")) == 1
    standby.start()
    eventually(lambda: server.metrics()["threadmill_store_up"])
    assert state(server.submit("a")) == "SUCCEEDED"


def test_a_fail_over_loses_no_acknowledged_task(pair, serve, tmp_path):
    database, standby = pair
    both = database.url_at(f"{database.cluster.port},127.0.0.1:{standby.port}")
    with contextlib.closing(Fleet(database, serve, tmp_path)) as fleet:
        for _ in range(3):
            server = fleet.add(url=both)
            eventually(lambda: server.metrics()["threadmill_store_up"])
        fleet.start_load()
        database.cluster.crash()
        fleet.database = postgres.Database(standby, database.schema)
        fleet.database.sql("SELECT pg_promote()")
        fleet.audit()
        for server in fleet.replicas:
            server.close()
