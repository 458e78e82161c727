"""Servers and remote workers under steady load, and an audit of what became of every task."""

import collections
import contextlib
import itertools
import random
import signal
import sys
import threading
from pathlib import Path

import grpc
from durable import durable
from fleet import AUDIT, MISCOUNTED
from harness import CHANNEL_OPTIONS, Server, eventually, executor_pb2_grpc, pb
from relay import Relay
from work_process import Work

LEDGER_APP = Path(__file__).with_name("ledger_app.py")
HANDLERS = ["once", "again", "command"]  # Only `again` has `redeliver`.
EXPECTED_ERRORS = {"UNAVAILABLE", "DEADLINE_EXCEEDED", "CANCELLED"}
QUICK_TO_RECONNECT = [*CHANNEL_OPTIONS, ("grpc.initial_reconnect_backoff_ms", 100),
                      ("grpc.max_reconnect_backoff_ms", 100)]
# A channel whose calls fail at once would look for its server only every five seconds.
BRIEFLY = {"timeout": 0.5, "wait_for_ready": True}


def outcome(task):
    return task.state, task.failure.reason, task.attempt_count, task.output


class RemoteFleet:
    """One server with a journal, or with a `database` three replicas. Each worker reaches each
    server through a relay of its own."""

    def __init__(self, folder, database, lease, seed):
        self.folder, self.database, self.lease, self.seed = folder, database, lease, seed
        self.ledger = folder / "ledger"
        self.cleanup = contextlib.ExitStack()
        self.serials = itertools.count()
        self.requests = {}  # Those that were acknowledged, by task id.
        self.first_outcomes = {}  # As clients saw them under the faults, by task id.
        self.surprises = []
        self.stopping = threading.Event()
        self.clients = []
        app = ["--worker", "--", sys.executable, "-ISB", LEDGER_APP, self.ledger]
        script = 'echo $THREADMILL_TASK_ID >>"$0"; echo started >&2; sleep 0.1; echo ended >&2; cat'
        command = ["--handler", "command", "--", "sh", "-c", script, self.ledger]
        self.programs = [("ledger", ["--processes", 2, *app]),
                         *[("ledger", ["--concurrency", 8, *app])] * 2,
                         *[("tools", ["--concurrency", 4, *command])] * 2]

    def start(self):
        self.servers = [self.start_server("127.0.0.1:0") for _ in range(3 if self.database else 1)]
        if self.database:
            self.database.sql(AUDIT)
        channels = [self.keep(grpc.insecure_channel(server.address, QUICK_TO_RECONNECT))
                    for server in self.servers]
        self.stubs = [executor_pb2_grpc.ExecutorServiceStub(channel) for channel in channels]
        ports = [int(server.address.rpartition(":")[2]) for server in self.servers]
        self.relays = [[self.keep(Relay(port)) for port in ports] for _ in self.programs]
        self.workers = [self.start_worker(n) for n in range(len(self.programs))]
        for worker in self.workers:
            worker.await_log("connected")
        self.clients = [threading.Thread(target=self.submit_steadily, args=(n,)) for n in range(3)]
        for client in self.clients:
            client.start()
        self.await_progress()

    def keep(self, part):
        self.cleanup.callback(part.close)
        return part

    def new_folder(self, kind):
        folder = self.folder / f"{kind}-{next(self.serials)}"
        folder.mkdir()
        return folder

    def config(self):
        app = {"remote": True, "kill_grace": "100ms", "retry_neighbours": False}
        if not self.database:
            app["lease"] = f"{self.lease}s"
        config = {"pools": {name: {"queue_capacity": "unbounded"} for name in ("default", "tools")},
                  "apps": {"ledger": app, "tools": {**app, "pool": "tools"}},
                  "handlers": {name: {"app": "tools" if name == "command" else "ledger",
                                      "redeliver": name == "again"} for name in HANDLERS}}
        if self.database:
            return durable(self.database.url, config, f"{self.lease}s")
        return {**config, "data_dir": str(self.folder / "data")}

    def start_server(self, address):
        return self.keep(Server(self.new_folder("server"), self.config(), listen=address))

    def restart_server(self, number):
        self.servers[number].channel.close()  # The new one would share its back-off.
        self.servers[number] = self.start_server(self.servers[number].address)

    def start_worker(self, number):
        addresses = ",".join(f"127.0.0.1:{relay.port}" for relay in self.relays[number])
        return self.keep(Work(self.new_folder("worker"), addresses, *self.programs[number]))

    def restart_worker(self, number):
        self.workers[number] = self.start_worker(number)

    def live_servers(self):
        return [server for server in self.servers if server.process.poll() is None]

    def submit(self, handler, payload):
        task = self.live_servers()[0].submit(handler, payload, wait=False)
        self.requests[task.id] = pb.SubmitRequest(handler=handler, payload=payload)
        return task

    def submit_steadily(self, client):
        """Repeats each request, on one server after another, until it is acknowledged. Between
        requests, it asks for the outcome of an earlier one."""
        dice = random.Random(f"{self.seed} {client}")
        request, unfinished = None, collections.deque()
        for turn in itertools.count():
            if self.stopping.wait(0.03):
                return
            if request is None:
                seconds = dice.choices([0, 0.05, 0.6], [6, 3, 1])[0]
                padding = dice.randbytes(dice.choices([10, 1_500_000], [99, 1])[0])
                request = pb.SubmitRequest(handler=dice.choice(HANDLERS),
                                           payload=f"{seconds} {client}-{turn} ".encode() + padding,
                                           request_id=f"{client}-{turn}")
            stub = dice.choice([each for each, server in zip(self.stubs, self.servers)
                                if server.process.returncode is None] or self.stubs)
            try:
                task_id = stub.Submit(request, **BRIEFLY).task.id
                self.requests[task_id], request = request, None
                unfinished.append(task_id)
                unfinished.rotate()
                task = stub.GetTask(pb.GetTaskRequest(id=unfinished[-1]), **BRIEFLY).task
                if task.state >= pb.TASK_STATE_SUCCEEDED:
                    self.first_outcomes[unfinished.pop()] = outcome(task)
            except grpc.RpcError as error:
                if error.code().name not in EXPECTED_ERRORS:
                    self.surprises.append(error)

    def await_progress(self, count=20):
        """Waits until clients have seen that many more tasks end."""
        goal = len(self.first_outcomes) + count
        eventually(lambda: len(self.first_outcomes) >= goal)

    def starts(self):
        return collections.Counter(self.ledger.read_text().split())

    def audit(self):
        """Checks what holds under any fault, and returns the tasks."""
        self.await_progress()
        self.stop_load()
        assert not self.surprises
        first, *others = self.live_servers()
        tasks = [first.result(pb.Task(id=task_id)) for task_id in self.requests]
        for worker in self.workers:  # So that none starts a task after the ledger is read.
            assert worker.terminate() == 0, worker.log_file
        starts = self.starts()
        for task in tasks:
            about = f"{task.id} of {task.handler}, seed {self.seed}"
            assert task.state >= pb.TASK_STATE_SUCCEEDED, about
            is_unchanged = outcome(task) == self.first_outcomes.get(task.id, outcome(task))
            assert is_unchanged, about
            assert all(server.get(task) == task for server in others[:1]), about
            assert task.handler == "again" or starts[task.id] <= 1, about
            if task.state == pb.TASK_STATE_SUCCEEDED:
                is_whole = task.output == self.requests[task.id].payload
                assert is_whole and starts[task.id] >= 1, about
        if self.database:
            sql = self.database.sql
            eventually(lambda: not sql("SELECT number FROM threadmill_queue"))
            assert sql("SELECT number FROM endings ORDER BY 1") == sql(
                "SELECT number FROM threadmill_tasks ORDER BY 1")
            assert not sql(MISCOUNTED)
        return tasks

    def stop_load(self):
        self.stopping.set()
        for client in self.clients:
            client.join()

    def close(self):
        self.stop_load()
        self.cleanup.close()


@contextlib.contextmanager
def frozen(program):
    program.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        program.process.send_signal(signal.SIGCONT)


@contextlib.contextmanager
def cut_off(relays):
    for relay in relays:
        relay.hang()
    try:
        yield
    finally:
        for relay in relays:
            relay.heal()
