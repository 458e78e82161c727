"""Three replicas keep to one rate and one cap, through retries, a kill and a database's crash."""

import collections
import threading
import time

import pytest
from backend import Backend
from durable import durable
from harness import eventually, state

# Notes when each claim was made, by the database's clock.
CLAIMS = """
CREATE TABLE claims (key bytea, at timestamptz);
CREATE FUNCTION note_claim() RETURNS trigger LANGUAGE plpgsql AS
  $$ BEGIN INSERT INTO claims VALUES (NEW.key, clock_timestamp()); RETURN NULL; END $$;
CREATE TRIGGER claim AFTER UPDATE ON threadmill_queue
  FOR EACH ROW WHEN (OLD.state = 'queued' AND NEW.state = 'running')
  EXECUTE FUNCTION note_claim()"""


class Meter:
    """Answers slowly, fails each task's first call, and notes the most calls at once."""

    def __init__(self):
        self.lock = threading.Lock()
        self.now = collections.Counter()
        self.most = collections.Counter()
        self.seen = set()

    def __call__(self, call):
        scopes = ["all", call.body[:1].decode()]
        with self.lock:
            self.now.update(scopes)
            self.most |= self.now
            is_first = call.body not in self.seen
            self.seen.add(call.body)
        time.sleep(0.05)
        with self.lock:
            self.now.subtract(scopes)
        call.answer(500 if is_first else 200)


def run_through_faults(serve, database, limits):
    meter = Meter()
    with Backend(meter) as backend:
        retry = {"max_attempts": 9, "initial_backoff": "10ms"}
        config = durable(database.url, {
            "pools": {"default": {"core_size": 8, "queue_order": "fair", **limits}},
            "handlers": {"default": {"http": backend.url, "retry": retry, "kill_grace": "500ms"}}},
            lease="3s")
        servers = [serve(config) for _ in range(3)]
        database.sql(CLAIMS)
        tasks = [servers[0].submit(key=key, payload=f"{key}{number}".encode(), wait=False)
                 for number in range(25) for key in "abc"]
        eventually(lambda: len(backend.calls) > 30)
        max(servers, key=lambda server: server.stats().active_count).process.kill()
        eventually(lambda: len(backend.calls) > 70)
        database.cluster.restart()
        survivor = next(server for server in servers if server.process.poll() is None)
        eventually(lambda: not database.sql("SELECT 1 FROM threadmill_queue"))
        eventually(lambda: survivor.metrics()["threadmill_store_up"] == 1)
        assert {state(survivor.result(task)) for task in tasks} == {"SUCCEEDED"}
    return meter.most


def test_caps_are_reached_and_never_passed(serve, database):
    most = run_through_faults(serve, database, {"max_running": 5, "per_key": {"max_running": 2}})
    assert most["all"] == 5
    assert max(most[key] for key in "abc") == 2


@pytest.mark.parametrize("limits, scope, rate", [({"rate": "20/s"}, "true", 20),
                                                 ({"per_key": {"rate": "7/s"}}, "key", 7)])
def test_no_second_has_more_claims_than_the_rate(serve, database, limits, scope, rate):
    run_through_faults(serve, database, limits)
    # The trigger fires a little after the clock is read, which can move one claim over the edge.
    [[most]] = database.sql(f"""
        SELECT max(count) FROM (SELECT count(*) OVER (
          PARTITION BY {scope} ORDER BY at RANGE '1s' PRECEDING) FROM claims) AS windows""")
    assert rate / 2 < int(most) <= rate + 1
