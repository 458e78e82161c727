"""Servers with named clients, and callers that have a token."""

import copy

import grpc
from harness import PATIENCE, executor_pb2_grpc


def auth(folder, **clients):
    """An `auth` section with an admin, a viewer and those clients. Each token is NAME-token."""
    def file_of(name):
        (folder / name).write_text(f"{name}-token\n")
        return str(folder / name)
    return {"admin_token_file": file_of("admin"), "viewer_token_file": file_of("viewer"),
            "clients": {name: {"token_file": file_of(name), **keys}
                        for name, keys in clients.items()}}


class WithToken:
    """A stub, or one of its methods, whose calls send `metadata`."""

    def __init__(self, target, metadata):
        self.target = target
        self.metadata = metadata

    def __getattr__(self, name):
        return WithToken(getattr(self.target, name), self.metadata)

    def __call__(self, request, timeout=PATIENCE):
        return self.target(request, timeout=timeout, metadata=self.metadata)


def caller(server, name, token=None):
    """The same `Server`, with that one's token. Its `headers` are for the HTTP API."""
    named = copy.copy(server)
    named.headers = {"Authorization": f"Bearer {token or name + '-token'}"}
    named.stub = WithToken(executor_pb2_grpc.ExecutorServiceStub(server.channel),
                           [("authorization", named.headers["Authorization"])])
    return named


def callers(server, *names):
    return [caller(server, name) for name in names]


def outcome(call):
    """What `call` returns, or the reason and message of its refusal."""
    try:
        return call()
    except grpc.RpcError as error:
        return dict(error.trailing_metadata())["threadmill-reason"], error.details()


def listed(server, **fields):
    return [task.id for task in server.call("ListTasks", filter=fields).tasks]
