"""Replicas under steady load, and an audit of what became of every task."""

import collections
import itertools
import threading

import grpc
from durable import durable
from harness import eventually, pb, state

# Records every write that leaves a task in a final state, so a second one would show.
AUDIT = """
CREATE TABLE endings (number bigint);
CREATE FUNCTION note_ending() RETURNS trigger LANGUAGE plpgsql AS
  $$ BEGIN INSERT INTO endings VALUES (NEW.number); RETURN NULL; END $$;
CREATE TRIGGER ending AFTER INSERT ON threadmill_results
  FOR EACH ROW EXECUTE FUNCTION note_ending()"""

# The pools whose counts a recount would change.
MISCOUNTED = """
BEGIN; LOCK threadmill_counts IN EXCLUSIVE MODE;
CREATE TEMPORARY VIEW sums AS
  SELECT pool, sum(scheduled) a, sum(queued) b, sum(running) c, sum(unfinished_size) d,
    sum(succeeded) e, sum(succeeded_size) f, sum(unsuccessful) g, sum(unsuccessful_size) h,
    sum(evicted) i, sum(forked) j FROM threadmill_counts GROUP BY pool;
CREATE TEMPORARY TABLE before AS TABLE sums;
DO $$ BEGIN PERFORM threadmill_recount(); END $$;
TABLE sums EXCEPT TABLE before; ROLLBACK"""


class Fleet:
    """The default handler notes each run in a ledger, and echoes. Pool `local` is not durable."""

    def __init__(self, database, serve, folder):
        self.database = database
        self.serve = serve
        self.ledger = folder / "ledger"
        self.replicas = []
        self.acknowledged = {}  # Payloads, by task id.
        self.surprises = []
        self.stopping = threading.Event()
        self.clients = []

    def config(self, handlers=None, url=None, lease="3s"):
        script = 'echo $THREADMILL_TASK_ID >>"$0"; sleep 0.05; cat'
        handlers = {"default": {"command": ["sh", "-c", script, str(self.ledger)]},
                    "local": {"builtin": "echo", "pool": "local"}, **(handlers or {})}
        return durable(url or self.database.url, {
            "pools": {"default": {"core_size": 4}, "local": {"durable": False}},
            "handlers": {name: {**each, "kill_grace": "100ms"} if "command" in each else each
                         for name, each in handlers.items()}}, lease)

    def add(self, **options):
        server = self.serve(self.config(**options))
        self.replicas.append(server)
        return server

    def start_load(self):
        self.database.sql(AUDIT)
        self.clients = [threading.Thread(target=self.submit_steadily, args=(n,)) for n in range(3)]
        for client in self.clients:
            client.start()
        self.await_progress()

    def submit_steadily(self, client):
        """Repeats each request, on one replica after another, until it is acknowledged."""
        number = 0
        for turn in itertools.count(client):
            if self.stopping.wait(0.04):
                return
            name = f"{client}-{number}"
            request = pb.SubmitRequest(payload=name.encode(), request_id=name)
            try:
                reply = self.replicas[turn % len(self.replicas)].stub.Submit(request, timeout=1)
            except grpc.RpcError as error:
                if error.code().name not in ("UNAVAILABLE", "DEADLINE_EXCEEDED"):
                    self.surprises.append(error)
                continue
            self.acknowledged[reply.task.id] = request.payload
            number += 1

    def await_progress(self, count=30):
        goal = len(self.acknowledged) + count
        eventually(lambda: len(self.acknowledged) >= goal)

    def alive(self):
        return [server for server in self.replicas if server.process.poll() is None]

    def audit(self):
        """Checks that each acknowledged task succeeded, and ended once. Returns its runs."""
        self.await_progress()
        self.close()
        assert not self.surprises
        first, *others = self.alive()
        for task_id, payload in self.acknowledged.items():
            done = first.result(pb.Task(id=task_id))
            assert (state(done), done.output, done.attempt_count) == ("SUCCEEDED", payload, 1)
            assert all(server.get(done) == done for server in others)
        sql = self.database.sql
        eventually(lambda: not sql("SELECT number FROM threadmill_queue"))
        assert sql("SELECT number FROM endings ORDER BY 1") == sql(
            "SELECT number FROM threadmill_tasks ORDER BY 1")
        assert not sql(MISCOUNTED)
        runs = collections.Counter(self.ledger.read_text().split())
        assert runs.keys() >= self.acknowledged.keys()
        return runs

    def close(self):
        self.stopping.set()
        for client in self.clients:
            client.join()
