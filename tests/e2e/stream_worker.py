"""A remote worker whose every message the test chooses."""

import collections
import json
import os
import queue
import threading

import grpc
from harness import CHANNEL_OPTIONS, PATIENCE, eventually
from threadmill.v1 import worker_pb2 as wire
from threadmill.v1 import worker_pb2_grpc

HALF_CLOSE = None


def declaration(*functions, **rest):
    """Each function is a name, or its whole entry."""
    entries = [{"name": each} if isinstance(each, str) else each for each in functions]
    return json.dumps({"handlers": entries, **rest})


def await_handlers(server, *names):
    eventually(lambda: list(server.stats().handlers) == list(names))


class StreamWorker:
    """It sends heartbeats by itself, unless `is_silent`."""

    def __init__(self, declared=None, slots=1, prefetch=0, token=None, **hello):
        self.hello = {"app": "app", "worker_id": os.urandom(16), "host": "box", "pid": 7,
                      "version": "v1", "declaration": declared or declaration("f"),
                      "slots": {"count": slots, "prefetch": prefetch}, **hello}
        self.metadata = [("authorization", f"Bearer {token}")] if token else []
        self.connections = 0
        self.is_silent = False
        self.channels = []

    def dial(self, server, holding=(), **hello):
        """Returns the Welcome, or raises the refusal. An earlier stream stays open, unheard."""
        self.connections += 1
        self.outbox, self.inbox = queue.Queue(), queue.Queue()
        self.unread = collections.defaultdict(collections.deque)
        held = [{"handle": each.handle, "task_id": each.task_id, "stamp": each.stamp}
                for each in holding]
        self.send(hello={**self.hello, "connection_number": self.connections, "attempts": held,
                         **hello})
        channel = grpc.insecure_channel(
            server.address, [*CHANNEL_OPTIONS, ("grpc.use_local_subchannel_pool", 1)])
        self.channels.append(channel)
        self.call = worker_pb2_grpc.WorkerServiceStub(channel).Work(
            self._messages(self.outbox), metadata=self.metadata)
        threading.Thread(target=self._read, args=(self.call, self.inbox), daemon=True).start()
        return self.next("welcome")

    def _messages(self, outbox):
        while True:
            try:
                if (message := outbox.get(timeout=0.1)) is HALF_CLOSE:
                    return
                yield message
            except queue.Empty:
                if outbox is self.outbox and not self.is_silent:
                    yield wire.WorkRequest()

    @staticmethod
    def _read(call, inbox):
        try:
            for message in call:
                inbox.put(message)
            inbox.put(EOFError())
        except grpc.RpcError as error:
            inbox.put(error)

    def send(self, **fields):
        self.outbox.put(wire.WorkRequest(**fields))

    def next(self, field):
        """The next item of that field of WorkResponse. It raises whatever ends the stream."""
        while not self.unread[field]:
            message = self.inbox.get(timeout=PATIENCE)
            if isinstance(message, Exception):
                raise message
            for described, value in message.ListFields():
                self.unread[described.name] += [value] if described.name == "welcome" else value
        return self.unread[field].popleft()

    def take(self):
        return self.next("assignments")

    def report(self, assignment, **fields):
        self.send(reports=[{"handle": assignment.handle, **fields}])

    def succeed(self, assignment, output=b"", **fields):
        self.report(assignment, output=output, end="ATTEMPT_END_SUCCEEDED", **fields)

    def fail(self, assignment, reason="WORKER_ERROR", **error):
        self.report(assignment, end="ATTEMPT_END_FAILED",
                    error={"failure": {"reason": reason, "message": "no"}, **error})

    def give_back(self, assignment):
        self.report(assignment, end="ATTEMPT_END_RETURNED")

    def await_end(self):
        self.next("nothing")

    def close(self):
        for channel in self.channels:
            channel.close()
        self.channels.clear()
