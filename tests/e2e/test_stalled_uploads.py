"""An upload holds memory only for a little of what has arrived."""

import contextlib
import resource
from pathlib import Path

import pytest
from harness import SANITIZED, eventually, pb
from programs import only, sh
from web import CONNECT, HTTP, ask, connect

MIB = 1 << 20
RUN = "/v1/handlers/default"
SUBMIT = CONNECT + "Submit"


@pytest.fixture
def server(serve):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    return serve(only(sh("wc -c")), HTTP)


def has_read_all(server):
    """Whether no byte waits in the kernel at either end of a connection to the HTTP API."""
    port = ":%04X" % int(server.http_address.rpartition(":")[2])
    rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:])
    return all(queues == "00000000:00000000" for _, local, remote, _, queues, *_ in rows
               if local.endswith(port) or remote.endswith(port))


@contextlib.contextmanager
def stalled(server, count, path, length, sent):
    """Gives that many connections, each of which has sent `sent` of a body of `length` bytes."""
    head = (f"POST {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"
            f"Content-Type: application/proto\r\nContent-Length: {length}\r\n\r\n").encode()
    with contextlib.ExitStack() as stack:
        clients = []
        for _ in range(count):
            clients.append(stack.enter_context(connect(server)))
            clients[-1].sendall(head + sent)
        eventually(lambda: has_read_all(server))
        yield clients


@pytest.mark.parametrize("count, path, sent, most", [
    (900, RUN, 1, 24 * MIB),
    (900, SUBMIT, 1, 24 * MIB),
    (1500, RUN, 60 << 10, 90 * MIB),
    (10, SUBMIT, 20 * MIB, 64 * MIB),
])
def test_stalled_uploads_hold_little_memory(server, count, path, sent, most):
    before = server.peak_memory()
    with stalled(server, count, path, 32 * MIB, bytes(sent)):
        assert SANITIZED or server.peak_memory() - before < most
        assert ask(server, "POST", RUN, bytes(10_000)).body == b"10000\n"


def test_stalled_connect_requests_delay_no_other_and_can_go_on(server):
    body = pb.SubmitRequest(payload=bytes(100_000), wait=True).SerializeToString()

    def output(reply):
        return pb.SubmitResponse.FromString(reply).task.output
    with stalled(server, 500, SUBMIT, len(body), body[:-1]) as clients:
        assert output(ask(server, "POST", SUBMIT, body,
                          Content_Type="application/proto").body) == b"100000\n"
        clients[-1].sendall(body[-1:])
        assert output(clients[-1].makefile("rb").read().partition(b"\r\n\r\n")[2]) == b"100000\n"
