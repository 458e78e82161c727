"""PostgreSQL as people have it: schemas, roles, TLS and PgBouncer."""

import contextlib
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

import grpc
import postgres
import pytest
from certificates import issue
from durable import durable
from harness import ROOT, eventually, pb, run, state
from relay import Relay

MANUAL = (ROOT / "docs/durable.md").read_text()
COUNTED = "SELECT sum(scheduled + succeeded) FROM threadmill_counts"
HOUR = {"seconds": 3600}


def test_a_recount_mends_a_delete_by_hand_on_any_search_path(cluster, serve):
    ours, other = cluster.database(), cluster.database()
    for database in (other, ours):
        server = serve(durable(database.url))
        task = server.submit(wait=False, delay=HOUR, request_id="r")
    other.sql(f"DELETE FROM {ours.schema}.threadmill_queue;"
              f"SELECT {ours.schema}.threadmill_recount()")
    assert (ours.sql(COUNTED), other.sql(COUNTED)) == ([["0"]], [["1"]])
    assert server.submit(request_id="r").id != task.id


def test_every_table_has_a_primary_key_so_a_publication_stops_nothing(serve):
    with postgres.running(fsync="off", wal_level="logical") as cluster:
        database = cluster.database()
        database.sql("CREATE PUBLICATION everything FOR ALL TABLES")
        server = serve(durable(database.url, {"pools": {"default": {
            "queue_order": "fair", "per_key": {"rate": "100/s", "max_running": 1}}}}))
        assert {state(server.submit(key=key)) for key in "abab"} == {"SUCCEEDED"}
        assert not database.sql("""
            SELECT relname FROM pg_class WHERE relkind = 'r' AND relname LIKE 'threadmill%'
              AND NOT EXISTS (
                SELECT FROM pg_index WHERE indrelid = pg_class.oid AND indisprimary)""")
        assert not server.logged("database is unavailable")
        server.close()


@pytest.mark.parametrize("event, verdict", [
    ("INSERT ON threadmill_queue", "REFUSED"), ("UPDATE ON threadmill_queue", "QUEUED"),
    ("INSERT ON threadmill_results", "QUEUED"), ("DELETE ON threadmill_leases", "QUEUED")])
def test_a_statement_that_fails_shows_in_the_metric_the_log_and_the_verdict(
        database, replica, event, verdict):
    server = replica()
    database.sql(f"""
        CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS
          $$ BEGIN RAISE 'no way'; END $$;
        CREATE TRIGGER broken BEFORE {event} EXECUTE FUNCTION refuse()""")
    with contextlib.suppress(grpc.RpcError):
        server.submit(wait=False)
    assert "no way, in statement" in server.await_log("database is unavailable")["error"]
    eventually(lambda: server.metrics()["threadmill_store_up"] == 0)
    assert {(pb.Verdict.Name(each.verdict), each.reason) for each in server.stats().admissions} == {
        ("VERDICT_" + verdict, "STORE_UNAVAILABLE")}
    database.sql("DROP FUNCTION refuse CASCADE")
    eventually(lambda: server.metrics()["threadmill_store_up"] == 1)
    assert state(server.submit()) == "SUCCEEDED"


def test_only_the_first_schema_of_the_urls_path_counts(cluster, serve):
    first, later = cluster.database(), cluster.database()
    serve(durable(later.url)).submit()
    assert not serve(durable(f"{first.url},{later.schema}")).call("ListTasks").tasks


def test_a_schema_that_does_not_exist_is_named(database, serve):
    server = serve(durable(database.url + "_missing"))
    assert "no schema" in server.await_log("database is unavailable")["error"]


def test_a_roles_own_time_outs_do_not_apply(database, serve):
    names = ["statement_timeout", "lock_timeout", "idle_session_timeout"]
    server = serve(durable(database.url + "".join(f"%20-c{name}%3D1h" for name in names)))
    settings = ", ".join(f"current_setting('{name}')" for name in names)
    database.sql(f"ALTER TABLE threadmill_results ADD time_outs text[] DEFAULT ARRAY[{settings}]")
    assert state(server.submit()) == "SUCCEEDED"
    assert database.sql("SELECT time_outs FROM threadmill_results")[0][0] == "{0,0,0}"


def test_a_server_may_lack_a_setting(database, serve):
    def misspell(data):
        return data.replace(b"client_connection_check", b"client_connection_CHUCK")
    with contextlib.closing(Relay(database.cluster.port, misspell)) as relay:
        assert state(serve(durable(database.url_at(relay.port))).submit()) == "SUCCEEDED"


@contextlib.contextmanager
def pgbouncer(cluster, settings):
    with tempfile.TemporaryDirectory() as name:
        folder, port = Path(name), postgres.free_port()
        (folder / "users").write_text(f'"tester" "{cluster.password}"\n')
        (folder / "ini").write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={cluster.port}\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = md5\nauth_file = users\nlogfile = log\n{settings}\n")
        postgres.hand_over(folder)
        process = subprocess.Popen([*postgres.AS_OWNER, "/usr/sbin/pgbouncer", "-q", "ini"],
                                   cwd=folder)
        try:
            log = folder / "log"
            eventually(lambda: log.exists() and "process up" in log.read_text())
            yield port
        finally:
            process.kill()
            process.wait()


@pytest.mark.parametrize("settings", ["", "ignore_startup_parameters = options"])
def test_a_pool_works_in_its_schema_behind_pgbouncer(database, serve, settings):
    with pgbouncer(database.cluster, settings) as port:
        server = serve(durable(database.url_at(port)))
        assert state(server.submit()) == "SUCCEEDED"
        assert database.sql(COUNTED) == [["1"]]
        server.close()


def test_transaction_pooling_is_refused_with_the_cause(database, tmp_path):
    with pgbouncer(database.cluster, "pool_mode = transaction") as port:
        (tmp_path / "c.yaml").write_text(json.dumps(durable(database.url_at(port))))
        done = run("serve", "--config", tmp_path / "c.yaml", "--listen", "127.0.0.1:0",
                   "--metrics-listen", "127.0.0.1:0")
    assert done.returncode == 2 and b"pool_mode = session" in done.stderr


def test_the_manuals_recipe_works_with_a_certificate_that_is_checked(serve, tmp_path):
    authority = issue(tmp_path, "authority")
    with postgres.running(fsync="off") as cluster:
        identity = issue(cluster.folder, "database", authority)
        postgres.hand_over(*identity)
        cluster.restart(ssl="on", ssl_cert_file=str(identity.certificate),
                        ssl_key_file=str(identity.key))
        recipe = re.search(r"```sql\n(.*?)```", MANUAL, re.DOTALL)[1]
        cluster.database().sql("CREATE DATABASE shop;\n" + recipe)
        url = re.search(r"^postgresql://threadmill:\S+", MANUAL, re.MULTILINE)[0].replace(
            "HOST:5432", f"127.0.0.1:{cluster.port}")
        home = {**os.environ, "HOME": str(tmp_path)}
        untrusting = serve(durable(url), env=home)
        assert "verify failed" in untrusting.await_log("database is unavailable")["error"]
        for server in (serve(durable(url), env={**home, "SSL_CERT_FILE": authority.certificate}),
                       serve(durable(f"{url}&sslrootcert={authority.certificate}"), env=home)):
            assert state(server.submit()) == "SUCCEEDED"
