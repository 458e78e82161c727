"""Mixed load on a server with a journal, and what its answers promise about each task."""

import collections
import concurrent.futures
import json
import random
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc
from harness import PATIENCE, eventually, pb, state

CLIENTS = 3
HOUR = {"seconds": 3600}
# Each is a handler. "once" and "flaky" are not redelivered.
HANDLERS = ["once", "again", "flaky", "chained"]
# Then a task fails even with `redeliver`.
MOST_REDELIVERIES = 10


class Violation(AssertionError):
    """The server has broken a promise."""


def require(condition: object, *details: object) -> None:
    if not condition:
        raise Violation(" ".join(str(detail)[:2000] for detail in details))


@dataclass
class Known:
    """An acknowledged task."""

    request: Any
    latest: Any  # As the server last showed it.


class Model:
    def __init__(self, folder: Path) -> None:
        self.ledger = folder / "ledger"
        self.ledger.touch()
        self.tasks: dict[str, Known] = {}
        self.unchecked: list[str] = []
        self.unanswered: list[Any] = []  # Requests with a request id, whose calls broke.

    def config(self, data_dir: Path) -> dict[str, Any]:
        def command(rest: str, **keys: Any) -> dict[str, Any]:
            script = f"echo $THREADMILL_TASK_ID >>{self.ledger}; {rest}"
            return {"command": ["sh", "-c", script], **keys}
        return {
            "data_dir": str(data_dir),
            "pools": {"default": {"core_size": 3, "queue_capacity": "unbounded"}},
            "handlers": {
                "once": command("exec cat"),
                "again": command("exec cat", redeliver=True),
                "flaky": command("echo why >&2; exit 3",
                                 retry={"max_attempts": 3, "initial_backoff": "2ms"}),
                "chained": {"builtin": "echo", "redeliver": True, "on_end": "after"},
                "after": {"builtin": "echo", "redeliver": True},
                "plain": {"builtin": "echo"}}}

    def load_and_kill(self, server: Any, dice: random.Random) -> None:
        """Kills the server after a random number of answers, while other calls are under way."""
        answers = threading.Semaphore(0)

        def client(own: random.Random) -> None:
            try:
                while True:
                    self._act(server, own)
                    answers.release()
            except grpc.RpcError as error:
                require(not dict(error.trailing_metadata() or ()).get("threadmill-reason"), error)
            finally:
                answers.release(1000)
        with concurrent.futures.ThreadPoolExecutor(CLIENTS) as threads:
            clients = [threads.submit(client, random.Random(dice.random())) for _ in range(CLIENTS)]
            for _ in range(dice.randint(1, 30)):
                answers.acquire(timeout=PATIENCE)
            server.crash()
        for each in clients:
            each.result()

    def _act(self, server: Any, dice: random.Random) -> None:
        kind = dice.choices(["start", "wait", "delay", "cancel", "upload", "stream", "plain"],
                            [6, 6, 2, 1, 1, 1, 1])[0]
        size = 300_000 if dice.random() < 0.04 else dice.randint(0, 200)
        request = pb.SubmitRequest(handler=dice.choice(HANDLERS), payload=dice.randbytes(size))
        if kind in ("wait", "upload") or dice.random() < 0.5:
            request.request_id = dice.randbytes(12).hex()
        if kind == "plain":
            require(server.submit("plain", b"p").output == b"p", "a plain call failed")
        elif kind == "upload":
            request.payload = dice.randbytes(70_000)
            call = server.stub.Run(iter([pb.RunRequest(request=request)]), timeout=PATIENCE)
            self._note(request, next(call).event.task)
            call.cancel()
        elif kind == "stream":
            request.request_id = ""
            batch = pb.SubmitStreamRequest(items=[request] * 3)
            for response in server.stub.SubmitStream(iter([batch]), timeout=PATIENCE):
                for result in response.results:
                    self._note(request, result.task)
        else:
            request.wait = kind == "wait"
            if kind in ("delay", "cancel"):
                request.delay.seconds = HOUR["seconds"]
            task = self._submit(server, request)
            if kind == "cancel":
                self.tasks[task.id].latest.state = pb.TASK_STATE_UNSPECIFIED  # Either may be so.
                self._note(request, server.cancel(task))

    def _submit(self, server: Any, request: Any) -> Any:
        try:
            task = server.stub.Submit(request, timeout=PATIENCE).task
        except grpc.RpcError:
            if request.request_id:
                self.unanswered.append(request)
            raise
        self._note(request, task)
        return task

    def _note(self, request: Any, task: Any) -> None:
        self.tasks[task.id] = Known(request, task)
        self.unchecked.append(task.id)

    def check_restart(self, server: Any) -> None:
        """What was acknowledged since the last restart is there, and what had ended is the same."""
        unchecked, self.unchecked = self.unchecked, []
        for id in unchecked:
            self._read(server, id)
            request = self.tasks[id].request
            if request.request_id and not request.wait and len(request.payload) < 1000:
                require(server.stub.Submit(request).task.id == id, id, "lost its request id")
        while self.unanswered:
            request = self.unanswered.pop()
            request.wait = False
            self._submit(server, request)

    def _read(self, server: Any, id: str) -> Any:
        before = self.tasks[id].latest
        try:
            now = server.get(before)
        except grpc.RpcError as error:
            raise Violation(f"{id} was acknowledged and is lost: {error.details()}") from None
        if before.HasField("end_time"):
            # The events of Run show a task without its output and its log.
            require((now.state, now.end_time, now.attempts) ==
                    (before.state, before.end_time, before.attempts), id, "changed its outcome")
        elif state(before) == "SCHEDULED" and before.attempt_count == 0:
            require(abs(now.due_time.ToSeconds() - before.due_time.ToSeconds()) < 30, id, "moved")
        require(now.create_time == before.create_time, id, "is another task")
        self.tasks[id].latest = now
        return now

    def check_end(self, server: Any, counts_runs: bool) -> collections.Counter[str]:
        """Lets every task end, and checks each. A power cut may lose the record that an attempt
        began, so then the runs are not counted. Returns how many tasks ended in each way."""
        self.check_restart(server)
        for id in self.tasks:
            self._read(server, id)

        def is_idle() -> bool:
            server.call("WakeTasks", filter={"pool": "default"})
            return bool(server.metrics()["threadmill_pending_tasks"] == 0)
        eventually(is_idle)
        runs = collections.Counter(self.ledger.read_text().split())
        outcomes: collections.Counter[str] = collections.Counter()
        for id, known in self.tasks.items():
            task = server.result(known.latest)
            self._check_task(known.request, task, runs[id] if counts_runs else None)
            outcomes[task.failure.reason or state(task)] += 1
            outcomes["redelivered"] += task.handler == "again" and len(task.attempts) > 1
        self._check_listing(server)
        return outcomes

    def _check_task(self, request: Any, task: Any, runs: int | None) -> None:
        interruptions = sum(each.failure.reason == "INTERRUPTED" for each in task.attempts)
        most = {"once": 1, "flaky": 3}.get(task.handler, 1 + interruptions)
        require(runs is None or runs <= most, task.id, "ran", runs, "times")
        if state(task) == "CANCELLED":
            require(request.HasField("delay") and not runs, task, "was not to be cancelled")
        elif task.handler == "flaky":
            require((state(task), task.attempt_count) == ("FAILED", 3), task)
        elif state(task) == "SUCCEEDED":
            require((task.output, task.attempt_count) == (request.payload, 1), task.id, "is wrong")
            require(runs != 0 or task.handler == "chained", task.id, "never ran")
        else:
            may_fail = task.handler == "once" or interruptions > MOST_REDELIVERIES
            require(may_fail and task.failure.reason == "INTERRUPTED", task)

    def _check_listing(self, server: Any) -> None:
        """Also of the tasks that were stored and never acknowledged."""
        page = server.call("ListTasks", page_size=1000)
        tasks = list(page.tasks)
        while page.next_page_token:
            page = server.call("ListTasks", page_size=1000, page_token=page.next_page_token)
            tasks += page.tasks
        request_ids = [task.request_id for task in tasks if task.request_id]
        require(len(request_ids) == len(set(request_ids)), "a request id has two tasks")
        followed = [json.loads(server.get(task).output)["id"]
                    for task in tasks if task.handler == "after"]
        require(sorted(followed) == sorted(task.id for task in tasks if task.handler == "chained"),
                "a follow-up is missing or doubled")
