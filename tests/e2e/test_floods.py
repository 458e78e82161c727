"""The server stays in service when clients send too much, or nothing."""

import contextlib
import queue
import socket

import grpc
import pytest
from harness import (CHANNEL_OPTIONS, PATIENCE, eventually, executor_pb2_grpc, fetch, pb, refused,
                     run, state)

MIB = 1 << 20


def fresh_channel(server, *options):
    return grpc.insecure_channel(server.address, [("grpc.use_local_subchannel_pool", 1),
                                                  *CHANNEL_OPTIONS, *options])


def test_silent_connections_leave_descriptors_for_tasks_and_the_server_recovers(serve):
    server = serve({"handlers": {"default": {"command": ["cat"]}}},
                   launcher=["prlimit", "--nofile=128"])
    server.stats()
    host, port = server.address.split(":")
    with contextlib.ExitStack() as stack:
        for _ in range(300):
            last = stack.enter_context(socket.create_connection((host, int(port)), PATIENCE))
        assert last.recv(1) == b""
        assert server.submit(payload=b"still served").output == b"still served"
        assert fetch(f"http://{server.metrics_address}/livez") == ""
    server.await_log("refusing connections")
    eventually(lambda: server.cli("submit", input=b"again").stdout == b"again")


def test_a_flood_of_large_payloads_is_refused_and_spares_a_waiting_call(serve):
    server = serve({"limits": {"payload_size": 4 * MIB, "pending_size": 16 * MIB}})
    server.update(paused=True)
    waiting = server.start("Submit", payload=b"kept", wait=True)
    eventually(lambda: server.stats().queue_depth == 1)
    request = pb.SubmitRequest(payload=b"x" * (4 * MIB))
    with fresh_channel(server) as channel:
        stub = executor_pb2_grpc.ExecutorServiceStub(channel)
        # More in all than gRPC is allowed to hold, so this passes only if they take turns.
        calls = [stub.Submit.future(request, timeout=PATIENCE) for _ in range(100)]
        reasons = [dict(call.trailing_metadata()).get("threadmill-reason", call.code().name)
                   for call in calls]
    assert sorted(reasons) == ["OK"] * 3 + ["PENDING_LIMIT"] * 97
    server.update(paused=False)
    assert waiting.result().task.output == b"kept"


def test_clients_that_stall_before_their_request_do_not_stop_others(serve):
    server = serve({"limits": {"pending_size": 64 * MIB}})
    submit = server.channel.stream_unary("/threadmill.v1.ExecutorService/Submit")
    nothing = queue.SimpleQueue()
    stalled = [submit.future(iter(nothing.get, None)) for _ in range(4)]
    assert state(server.submit()) == "SUCCEEDED"
    for call in stalled:
        call.cancel()
        nothing.put(None)


def test_a_file_in_the_way_of_a_unix_socket_is_left_alone(tmp_path):
    (tmp_path / "precious").write_text("kept")
    result = run("serve", "--listen", f"unix:{tmp_path}/precious",
                 "--metrics-listen", "127.0.0.1:0")
    assert result.returncode == 2 and b"precious" in result.stderr
    assert (tmp_path / "precious").read_text() == "kept"


def test_many_readers_of_one_large_result_are_told_to_come_back(serve):
    server = serve({"limits": {"pending_size": 8 * MIB}})
    task = server.submit(payload=b"x" * (6 * MIB))
    with fresh_channel(server, ("grpc.http2.bdp_probe", 0)) as channel:
        # As a stream, so that it can leave the reply unread.
        get = channel.stream_stream("/threadmill.v1.ExecutorService/GetTask",
                                    pb.GetTaskRequest.SerializeToString)
        unread = [get(iter([pb.GetTaskRequest(id=task.id)])) for _ in range(2)]
        eventually(lambda: server.metrics()["threadmill_pending_bytes"] == 12 * MIB)
        with refused("RESOURCE_EXHAUSTED", "PENDING_LIMIT"):
            server.get(task)
        assert all(len(next(call)) > 6 * MIB for call in unread)
    eventually(lambda: server.metrics()["threadmill_pending_bytes"] == 0)
    assert server.get(task).output == task.output


def test_the_log_of_a_task_that_waits_for_a_retry_is_counted(serve):
    retry = {"max_attempts": 2, "initial_backoff": "1h", "max_backoff": "1h"}
    server = serve({"handlers": {"default": {
        "command": ["sh", "-c", "head -c 5000 /dev/zero >&2; false"], "retry": retry}}})
    task = server.submit(wait=False)
    eventually(lambda: 5000 < server.metrics()["threadmill_pending_bytes"] < 6000)
    server.cancel(task)
    eventually(lambda: server.metrics()["threadmill_pending_bytes"] == 0)


@pytest.mark.parametrize("method", [
    "/grpc.health.v1.Health/Check", "/grpc.health.v1.Health/Watch",
    "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"])
def test_a_call_that_needs_no_token_cannot_send_a_huge_message(serve, method):
    server = serve()
    before = server.peak_memory()
    with fresh_channel(server) as channel:
        call = channel.stream_stream(method)(iter([bytes(600 * MIB)]), timeout=PATIENCE)
        assert call.code() == grpc.StatusCode.CANCELLED
    assert server.peak_memory() - before < 200 * MIB
    assert state(server.submit()) == "SUCCEEDED"


@pytest.mark.parametrize("compression", [grpc.Compression.Gzip, grpc.Compression.Deflate])
def test_a_compressed_request_is_taken_only_within_the_limits(serve, compression):
    server = serve({"limits": {"payload_size": "2MiB", "pending_size": "4MiB"}})
    payload = bytes(range(256)) * 8000
    request = pb.SubmitRequest(payload=payload, wait=True)
    assert server.stub.Submit(request, compression=compression).task.output == payload
    (batch,) = server.stub.SubmitStream(iter([pb.SubmitStreamRequest(items=[request])]),
                                        compression=compression)
    assert batch.results[0].task.output == payload
    for method in ("/grpc.health.v1.Health/Check", "/threadmill.v1.ExecutorService/Submit"):
        with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "decompressed"):
            server.channel.unary_unary(method)(bytes(20 * MIB), compression=compression)


def test_a_client_may_ping_as_often_as_it_likes(serve):
    server = serve()
    with fresh_channel(server, ("grpc.keepalive_time_ms", 50),
                       ("grpc.http2.max_pings_without_data", 0)) as channel:
        request = pb.SubmitRequest(handler="sleep", payload=b"1s", wait=True)
        task = executor_pb2_grpc.ExecutorServiceStub(channel).Submit(request, timeout=PATIENCE).task
    assert state(task) == "SUCCEEDED"


def test_silent_connections_to_the_metrics_port_keep_no_probe_out(serve):
    server = serve()
    host, port = server.metrics_address.split(":")
    with contextlib.ExitStack() as stack:
        silent = [stack.enter_context(socket.create_connection((host, int(port)), PATIENCE))
                  for _ in range(200)]
        assert fetch(f"http://{server.metrics_address}/readyz") == "" and silent[0].recv(1) == b""
