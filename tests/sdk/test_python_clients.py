"""What is particular to Python's clients. The python_*cases.py files are their side."""

import contextlib
import socket

import pytest
from certificates import issue
from harness import eventually, run
from relay import Relay
from test_clients import CONFIG, both_kinds

TOKEN = "t" * 32


@pytest.fixture
def cases(python):
    return python.using("python_cases")


def with_pool(**pool):
    return {**CONFIG, "pools": {"default": pool}}


@pytest.mark.parametrize("case", ["piped_streams", "failing_stream", "partly_read_stream",
                                  "non_blocking_pipe", "exit_beside_a_silent_stream"])
def test_a_stream_is_sent_whole_or_fails_and_blocks_nothing_else(serve, cases, case):
    cases.check(case, serve(CONFIG))


@pytest.mark.parametrize("case", ["process_pools", "every_kind_of_call", "beside_calls_in_flight",
                                  "killed_child", "killed_relay"])
def test_a_forked_child_can_call_and_its_parent_goes_on(serve, python, case):
    python.using("python_fork_cases").check(case, serve(CONFIG))


@pytest.mark.parametrize("pool_kind", ["durable"])
@pytest.mark.parametrize("case", ["leaving_map", "leaving_map_while_it_sends",
                                  "leaving_map_in_asyncio", "leaving_map_at_exit",
                                  "leaving_futures"])
def test_giving_up_thousands_of_tasks_leaves_none_queued(serve, cases, case):
    cases.check(case, server := serve(with_pool(core_size=1, queue_capacity=10_000)))
    assert not server.call("ListTasks", state="TASK_STATE_QUEUED").tasks


def test_calls_that_begin_as_a_connection_reaches_its_age_do_not_fail(serve, cases, tmp_path):
    server = serve({"max_connection_age": "30ms", "handlers": {
        "echo": {"builtin": "echo"}, "true": {"command": ["true"]}}})
    # The relay counts connections. It also keeps from the client the reset that the server's kernel
    # sends if bytes arrive after the close, which can lose a reply that was on its way.
    with contextlib.closing(Relay(int(server.address.rpartition(":")[2]))) as relay:
        caller = cases.start("across_connection_ages", ADDRESSES=f"127.0.0.1:{relay.port}",
                             ENOUGH=tmp_path / "enough")
        try:
            eventually(lambda: len(relay.sockets) > 2 * 100 or caller.poll() is not None)
        finally:
            (tmp_path / "enough").touch()
            cases.finish(caller)


def test_start_and_result_have_a_deadline(serve, cases):
    cases.check("deadlines", serve(with_pool(core_size=1, queue_capacity=0)))


@both_kinds
def test_get_shows_progress(serve, python, cases):
    cases.check("progress", serve({"handlers": {"chunks": python.worker("chunks")}}))


def test_the_address_and_the_token_come_from_the_environment(serve, cases, tmp_path):
    (tmp_path / "server").write_text(TOKEN)
    (tmp_path / "client").write_bytes(f"\ufeff\r\n  {TOKEN} \r\n\r\nsecond\r\n".encode())
    server = serve({**CONFIG, "auth": {"token_file": str(tmp_path / "server")}})
    with socket.socket() as proxy:  # It refuses every connection.
        proxy.bind(("127.0.0.1", 0))
        cases.check("from_the_environment", THREADMILL_TOKEN_FILE=tmp_path / "client",
                    THREADMILL_ADDRESS=server.address.replace("127.0.0.1", "localhost"),
                    http_proxy="http://127.0.0.1:%d" % proxy.getsockname()[1])


@pytest.mark.parametrize("content, fault", [
    (None, "THREADMILL_TOKEN_FILE cannot be read"), ("\n \n", "which is empty"),
    ("good\ntwo words\n", "which has no token on line 2"), ("a\n" * 65, "more than 64 tokens")],
    ids=["missing", "empty", "spaces", "many"])
def test_a_bad_token_file_is_refused_as_by_the_command_line(serve, cases, tmp_path, content, fault):
    if content:
        (tmp_path / "token").write_text(content)
    env = {"THREADMILL_ADDRESS": serve().address, "THREADMILL_TOKEN_FILE": tmp_path / "token"}
    assert fault in run("stats", env=env).stderr.decode()
    cases.check("bad_environment", FAULT=fault, **env)


def test_a_bad_address_is_refused_as_by_the_command_line(serve, cases):
    env = {"THREADMILL_ADDRESS": f"{serve().address}/"}
    fault = "; write HOST:PORT, such as 127.0.0.1:50051"
    assert fault in run("stats", env=env).stderr.decode()
    cases.check("bad_environment", FAULT=fault, **env)


def test_tls_comes_from_the_environment(serve, cases, tmp_path):
    authority = issue(tmp_path, "authority")
    ours, theirs = issue(tmp_path, "server", authority), issue(tmp_path, "client", authority)
    (tmp_path / "token").write_text(TOKEN)
    server = serve(CONFIG, ["--tls-cert-file", ours.certificate, "--tls-key-file", ours.key,
                            "--tls-client-ca-file", authority.certificate,
                            "--token-file", tmp_path / "token"])
    cases.check("from_the_environment", THREADMILL_ADDRESS=server.address,
                THREADMILL_TOKEN_FILE=tmp_path / "token", THREADMILL_TLS_SERVER_NAME="server",
                THREADMILL_TLS_CA_FILE=authority.certificate,
                THREADMILL_TLS_CERT_FILE=theirs.certificate, THREADMILL_TLS_KEY_FILE=theirs.key)


@pytest.mark.parametrize("variable, value, fault", [
    ("THREADMILL_TLS", "maybe", "it must be true or false"),
    ("THREADMILL_TLS_KEY_FILE", __file__, "a client certificate needs both"),
    ("THREADMILL_TLS_CA_FILE", __file__, "THREADMILL_TLS_CA_FILE is")], ids=["switch", "key", "ca"])
def test_a_bad_tls_variable_is_refused_as_by_the_command_line(serve, cases, variable, value, fault):
    env = {"THREADMILL_ADDRESS": serve().address, variable: value}
    assert fault in run("stats", env=env).stderr.decode()
    cases.check("bad_environment", FAULT=fault, **env)
