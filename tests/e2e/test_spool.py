"""What does not fit in the spool is refused, and costs other tasks nothing."""

import json
import shutil

import pytest
from harness import eventually, pb, refused
from programs import count, sh
from web import CONNECT, HTTP, ask, connect, problem

MIB = 1 << 20
RESULT = bytes(3 * MIB)


@pytest.fixture
def server(serve):
    handlers = {"count": sh("wc -c"), "zeros": sh("head -c $(cat) /dev/zero"),
                "echo": {"builtin": "echo"}}
    return serve({"limits": {"spool_size": "8MiB"}, "handlers": handlers}, HTTP)


def retain(server):
    """Leaves `RESULT` in the spool, and gives its path."""
    response = ask(server, "POST", "/v1/handlers/zeros", b"3M")
    assert response.body == RESULT
    return f"/v1/tasks/{response.headers['Threadmill-Task-Id']}/output"


def are_kept(server, paths):
    return [ask(server, "GET", path).body == RESULT for path in paths]


@pytest.mark.parametrize("handler", ["count", "echo"])
def test_a_stated_length_past_the_spool_gets_413_before_the_body_is_sent(server, handler):
    with connect(server) as client, client.makefile("rb") as answer:
        client.sendall(f"POST /v1/handlers/{handler} HTTP/1.1\r\nHost: localhost\r\n"
                       f"Expect: 100-continue\r\nContent-Length: {8 * MIB + 1}\r\n\r\n".encode())
        assert answer.readline().startswith(b"HTTP/1.1 413")
        assert b"limits.spool_size" in answer.read()


def send_whole(server):
    response = ask(server, "POST", "/v1/handlers/count", bytes(9 * MIB))
    assert problem(response) == (413, "INVALID_REQUEST")


def send_in_chunks(server):
    response = ask(server, "POST", "/v1/handlers/count", iter([bytes(MIB)] * 9))
    assert problem(response) == (413, "INVALID_REQUEST")


def send_over_grpc(server):
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "limits.spool_size"):
        next(server.run(*[bytes(MIB)] * 9, handler="count"))


def send_over_connect(server):
    body = pb.SubmitRequest(handler="count", payload=bytes(9 * MIB)).SerializeToString()
    response = ask(server, "POST", CONNECT + "Submit", iter([body]),
                   Content_Type="application/proto")
    assert response.status == 400 and "limits.spool_size" in json.loads(response.body)["message"]


def put_out(server):
    assert problem(ask(server, "POST", "/v1/handlers/zeros", b"9M")) == (502, "OUTPUT_TOO_LARGE")


@pytest.mark.parametrize(
    "too_much", [send_whole, send_in_chunks, send_over_grpc, send_over_connect, put_out])
def test_what_is_larger_than_the_spool_evicts_no_result(server, too_much):
    paths = [retain(server), retain(server)]
    too_much(server)
    assert are_kept(server, paths) == [True, True]
    eventually(lambda: count(server, "threadmill_spool_bytes") == 6 * MIB)


def test_a_payload_may_fill_the_spool_whatever_is_retained(server):
    paths = [retain(server), retain(server)]
    assert int(ask(server, "POST", "/v1/handlers/count", iter([bytes(MIB)] * 8)).body) == 8 * MIB
    assert are_kept(server, paths) == [True, True]


def test_a_payload_that_fits_only_once_another_is_done_is_told_to_come_back(server):
    server.update(paused=True)
    assert ask(server, "POST", "/v1/handlers/count", bytes(5 * MIB),
               Prefer="respond-async").status == 202
    assert problem(ask(server, "POST", "/v1/handlers/count", bytes(5 * MIB))) == (
        429, "PENDING_LIMIT")


def test_a_new_result_evicts_the_oldest_past_the_spools_size(server):
    assert are_kept(server, [retain(server) for _ in range(4)]) == [False, False, True, True]
    eventually(lambda: count(server, "threadmill_spool_bytes") == 6 * MIB)


def test_a_stated_length_past_the_disk_is_refused_before_it_fills_the_disk(serve, tmp_path):
    size = shutil.disk_usage(tmp_path).total + 1
    server = serve({"limits": {"stream_size": size, "spool_size": size}, "spool_dir": str(tmp_path),
                    "handlers": {"count": sh("wc -c")}}, HTTP)
    response = ask(server, "POST", "/v1/handlers/count", bytes(MIB), Content_Length=size)
    assert problem(response) == (429, "PENDING_LIMIT") and b"spool_dir" in response.body


def test_a_small_payload_needs_no_spool(serve):
    server = serve({"limits": {"spool_size": 0}}, HTTP)
    assert ask(server, "POST", "/v1/handlers/echo", bytes(64 << 10)).body == bytes(64 << 10)
    assert ask(server, "POST", "/v1/handlers/echo", bytes(65 << 10)).status == 413
