"""Who may call what."""

import os
import queue
import signal
import threading
import urllib.error

import grpc
import health_pb2
import pytest
from harness import PATIENCE, eventually, fetch, pb, refused, run

CLIENT, ADMIN = "client-s3cret", "admin-s3cret"
METHODS = pb.DESCRIPTOR.services_by_name["ExecutorService"].methods
ADMIN_METHODS = {"Shutdown", "UpdatePool", "CancelTasks", "WakeTasks", "RestartWorkers",
                 "RerunTasks", "RunSchedule"}
LET_IN = "INVALID_REQUEST"
REFLECT = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
LIST_SERVICES = b"\x3a\x00"


@pytest.fixture
def files(tmp_path):
    (tmp_path / "client").write_text(CLIENT + "\n")
    (tmp_path / "admin").write_text(ADMIN + "\n")
    return {"token_file": str(tmp_path / "client"), "admin_token_file": str(tmp_path / "admin")}


def bearer(token):
    return [("authorization", f"Bearer {token}")] if token else []


def reason(server, method, metadata):
    """Sends what cannot be parsed, so that a call which is let in changes nothing."""
    call = server.channel.stream_stream(f"/threadmill.v1.ExecutorService/{method}")
    with pytest.raises(grpc.RpcError) as caught:
        list(call(iter([b"\xff"]), metadata=metadata, timeout=PATIENCE))
    assert "s3cret" not in caught.value.details()
    found = dict(caught.value.trailing_metadata())["threadmill-reason"]
    assert caught.value.code().name == {"BAD_TOKEN": "UNAUTHENTICATED", LET_IN: "INVALID_ARGUMENT",
                                        "NOT_ADMIN": "PERMISSION_DENIED"}[found]
    return found


@pytest.mark.parametrize("keys, expected", [
    (["token_file", "admin_token_file"],
     {None: ("BAD_TOKEN", "BAD_TOKEN"), "wrong-s3cret": ("BAD_TOKEN", "BAD_TOKEN"),
      CLIENT: (LET_IN, "NOT_ADMIN"), ADMIN: (LET_IN, LET_IN)}),
    (["token_file"],
     {None: ("BAD_TOKEN", "BAD_TOKEN"), CLIENT: (LET_IN, LET_IN)}),
    (["admin_token_file"],
     {None: (LET_IN, "BAD_TOKEN"), CLIENT: (LET_IN, "BAD_TOKEN"), ADMIN: (LET_IN, LET_IN)}),
])
def test_every_method_in_the_contract_is_guarded(serve, files, keys, expected):
    server = serve({"auth": {key: files[key] for key in keys}})
    for token, (as_client, as_admin) in expected.items():
        assert {method.name: reason(server, method.name, bearer(token)) for method in METHODS} == {
            method.name: as_admin if method.name in ADMIN_METHODS else as_client
            for method in METHODS}


def test_only_the_whole_token_in_a_bearer_header_counts(serve, files):
    server = serve({"auth": files})
    for header in (CLIENT, "Bearer", "Bearer ", f"Basic {CLIENT}", f"Bearer {CLIENT[:-1]}",
                   f"Bearer {CLIENT}x", f"Bearer {CLIENT.upper()}"):
        assert reason(server, "Stats", [("authorization", header)]) == "BAD_TOKEN"
    assert reason(server, "Stats", [("authorization", f"bearer  {CLIENT}")]) == LET_IN


def test_health_reflection_and_metrics_need_no_token(serve, files):
    server = serve({"auth": files})
    with refused("UNAUTHENTICATED", "BAD_TOKEN", "authorization: Bearer"):
        server.stats()
    watch = server.channel.unary_stream("/grpc.health.v1.Health/Watch")(b"", timeout=PATIENCE)
    assert health_pb2.HealthCheckResponse.FromString(next(watch)).status == 1
    assert server.cli("health").returncode == 0
    reflection = server.channel.stream_stream(REFLECT)(iter([LIST_SERVICES]), timeout=PATIENCE)
    assert b"threadmill.v1.ExecutorService" in next(reflection)
    assert sum(value for series, value in server.metrics().items()
               if "Unauthenticated" in series) == 1


def test_open_reflection_streams_cannot_take_threads_without_limit(serve):
    server = serve()
    done = threading.Event()

    def ask_and_stay():
        yield LIST_SERVICES
        done.wait(PATIENCE)

    streams = []
    with pytest.raises(grpc.RpcError) as caught:
        while len(streams) <= 16:
            streams.append(server.channel.stream_stream(REFLECT)(ask_and_stay(), timeout=PATIENCE))
            next(streams[-1])
    assert caught.value.code().name == "RESOURCE_EXHAUSTED"
    assert server.submit(payload=b"still here").output == b"still here"
    done.set()


def test_tokens_rotate_live_and_an_empty_file_changes_nothing(serve, files, tmp_path):
    server = serve(arguments=["--token-file", files["token_file"]])

    def accepted():
        return [token for token in (None, CLIENT, "next-s3cret")
                if reason(server, "Stats", bearer(token)) == LET_IN]

    (tmp_path / "client").write_text(f"\ufeffnext-s3cret \r\n\r\n{CLIENT}\r\n")
    eventually(lambda: accepted() == [CLIENT, "next-s3cret"])
    (tmp_path / "client").write_text("next-s3cret")
    server.process.send_signal(signal.SIGHUP)
    eventually(lambda: accepted() == ["next-s3cret"])
    (tmp_path / "client").write_text("\n")
    server.process.send_signal(signal.SIGHUP)
    assert "is empty" in server.await_log("configuration not reloaded")["error"]
    assert accepted() == ["next-s3cret"]
    assert "s3cret" not in server.log_file.read_text()


@pytest.mark.parametrize("config, content, message", [
    ("auth: {token_file: f}", b"", 'auth.token_file is "f", which is empty'),
    ("auth: {admin_token_file: f}", b" \r\n", "is empty"),
    ("auth: {token_file: f}", b"a\nBearer s3cret\n", "has no token on line 2"),
    ("auth: {token_file: f}", "s3cret".encode("utf-16"), "has no token on line 1"),
    ("auth: {token_file: missing}", b"", "cannot be read"),
    ("auth: {token_file: f, admin_token_file: f}", b"s3cret", "shares a token"),
    ("auth: s3cret", b"", "must be none, or have token_file"),
    ("auth: {}", b"", "must be none, or have token_file"),
    ("{listen: ':1', auth: {admin_token_file: f}}", b"s3cret", "is beyond loopback"),
])
def test_a_bad_auth_section_is_named_but_not_quoted(tmp_path, config, content, message):
    (tmp_path / "c.yaml").write_text(config)
    (tmp_path / "f").write_bytes(content)
    result = run("check", "c.yaml", cwd=tmp_path)
    assert result.returncode == 2
    assert message in result.stderr.decode() and b"s3cret" not in result.stderr


def test_a_client_token_allows_listening_beyond_loopback(tmp_path, files):
    (tmp_path / "c.yaml").write_text("{listen: ':1', auth: {token_file: client}}")
    assert run("check", "c.yaml", cwd=tmp_path).returncode == 0


def test_commands_send_the_token_and_children_never_get_it(serve, files):
    show = ["sh", "-c", "env; ls -l /proc/$$/fd"]
    server = serve({"auth": "none", "handlers": {"default": {"command": show}}},
                   ["--token-file", files["token_file"],
                    "--admin-token-file", files["admin_token_file"]],
                   env={**os.environ, "THREADMILL_TOKEN_FILE": files["token_file"]})
    for command in (["submit"], ["map"], ["stats"], ["task", "list"]):
        denied = server.cli(*command, input=b"line\n")
        assert denied.returncode == 3 and b"(BAD_TOKEN)" in denied.stderr
        allowed = server.cli(*command, "--token-file", files["token_file"], input=b"line\n")
        assert allowed.returncode == 0 and allowed.stdout
        assert b"s3cret" not in allowed.stdout
        assert files["token_file"] not in allowed.stdout.decode()
    env = {**os.environ, "THREADMILL_ADDRESS": server.address,
           "THREADMILL_TOKEN_FILE": files["token_file"]}
    assert b"(NOT_ADMIN)" in run("shutdown", env=env).stderr
    assert run("shutdown", "--token-file", files["admin_token_file"], env=env).returncode == 0


def test_probes_follow_readiness_and_liveness(serve):
    server = serve()

    def status(path):
        try:
            fetch(f"http://{server.metrics_address}/{path}")
        except urllib.error.HTTPError as error:
            return error.code
        return 200

    def probes():
        return (status("readyz"), server.cli("health").returncode,
                status("livez"), server.cli("health", "--liveness").returncode)

    assert probes() == (200, 0, 200, 0)
    server.call("Shutdown")
    assert probes() == (503, 3, 200, 0)
    assert status("healthz") == 404


def test_an_open_stream_ends_when_its_token_is_revoked(serve, files, tmp_path, gate):
    config = {**gate.config(), "auth": files}
    server = serve(config)
    batches = queue.SimpleQueue()
    call = server.stub.SubmitStream(iter(batches.get, None), metadata=bearer(CLIENT),
                                    timeout=PATIENCE)
    batches.put(pb.SubmitStreamRequest(items=[{"payload": b"accepted", "wait": True}]))
    gate.await_arrivals(1)
    (tmp_path / "client").write_text("another")
    server.reload(config)
    batches.put(pb.SubmitStreamRequest(items=[{"handler": "echo"}]))
    gate.release()
    assert [result.task.output for result in next(call).results] == [b"accepted"]
    with refused("UNAUTHENTICATED", "BAD_TOKEN"):
        next(call)
    batches.put(None)
