"""The example clients and stock gRPC tools, against the real server."""

import json
import os
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from harness import CHANNEL_OPTIONS, PATIENCE, ROOT, eventually, refused
from threadmill.v1 import executor_pb2 as pb
from threadmill.v1 import executor_pb2_grpc

CLIENTS = ROOT / "examples/clients"
HAND_OFF = ["--max-size", "1", "--queue-capacity", "0"]
# Everything here talks to loopback.
ENVIRONMENT = {name: value for name, value in os.environ.items()
               if not name.lower().endswith("_proxy")}


@pytest.fixture(scope="module", params=["python", "node", "go", "java"])
def client(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    subprocess.run([CLIENTS / "build.sh", request.param, folder], check=True, timeout=600)
    return folder / "client"


def run(*command, input=b""):
    return subprocess.run(command, input=input, capture_output=True, env=ENVIRONMENT,
                          timeout=PATIENCE)


def test_a_client_waits_for_room_takes_a_large_reply_and_reads_stats(client, serve, tmp_path):
    server = serve(arguments=HAND_OFF)
    blocker = server.submit("sleep", b"1h", wait=False)
    payload = random.Random(3).randbytes(5 << 20)
    (tmp_path / "payload").write_bytes(payload)
    with (tmp_path / "payload").open() as file:
        process = subprocess.Popen([client, server.address], stdin=file, stdout=subprocess.PIPE,
                                   stderr=subprocess.PIPE, env=ENVIRONMENT)
    eventually(lambda: server.stats().rejected_task_count or process.poll() is not None)
    server.cancel(blocker)
    output, log = process.communicate(timeout=PATIENCE)
    assert process.returncode == 0, log
    assert output == payload
    assert b"the pool is full; retrying" in log
    assert b"pool default: 2 completed" in log


def test_a_client_does_not_retry_the_same_code_for_another_cause(client):
    class Gateway(executor_pb2_grpc.ExecutorServiceServicer):
        def Submit(self, request, context):
            context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "too large")

    gateway = grpc.server(ThreadPoolExecutor(1))
    executor_pb2_grpc.add_ExecutorServiceServicer_to_server(Gateway(), gateway)
    port = gateway.add_insecure_port("127.0.0.1:0")
    gateway.start()
    try:
        result = run(client, f"127.0.0.1:{port}")
    finally:
        gateway.stop(None).wait()
    assert result.returncode != 0
    assert b"resourceexhausted" in result.stderr.lower().replace(b"_", b"")
    assert b"retrying" not in result.stderr


def test_a_client_reports_a_failed_task(client, serve):
    result = run(client, serve(arguments=["--", "false"]).address)
    assert (result.returncode, b"TASK_STATE_FAILED" in result.stderr) == (1, True)


def test_the_service_config_rides_out_a_full_pool(serve):
    server = serve(arguments=HAND_OFF)
    blocker = server.submit("sleep", b"1h", wait=False)
    with refused("RESOURCE_EXHAUSTED", "POOL_FULL"):
        server.submit(payload=b"without it")

    config = ("grpc.service_config", (CLIENTS / "service_config.json").read_text())
    with grpc.insecure_channel(server.address, [*CHANNEL_OPTIONS, config]) as channel:
        call = executor_pb2_grpc.ExecutorServiceStub(channel).Submit.future(
            pb.SubmitRequest(payload=b"with it", wait=True), timeout=PATIENCE)
        eventually(lambda: server.stats().rejected_task_count >= 2)
        server.cancel(blocker)
        assert call.result().task.output == b"with it"


@pytest.mark.parametrize("client", ["go"], indirect=True)
def test_the_service_config_keeps_calls_from_a_draining_replica(client, serve):
    environment = {**ENVIRONMENT,
                   "SERVICE_CONFIG": (CLIENTS / "service_config_replicas.json").read_text()}
    server = serve()
    for expected in (0, 1):
        done = subprocess.run([client, server.address], input=b"", env=environment,
                              timeout=PATIENCE)
        assert (done.returncode, server.stats().rejected_task_count) == (expected, 0)
        server.call("Shutdown")


def test_grpcurl_needs_only_reflection(serve):
    address = serve().address
    services = run("grpcurl", "-plaintext", address, "list").stdout.split()
    assert b"threadmill.v1.ExecutorService" in services
    result = run("grpcurl", "-plaintext", "-d", '{"payload": "aGk=", "wait": true}', address,
                 "threadmill.v1.ExecutorService/Submit")
    assert json.loads(result.stdout)["task"]["output"] == "aGk="


def test_the_contract_passes_buf_lint():
    result = run("buf", "lint", ROOT / "protos")
    assert result.returncode == 0, result.stdout + result.stderr
