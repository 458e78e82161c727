"""What is particular to the Node client. node_cases.mjs is its side."""

import copy

import pytest
from certificates import issue
from harness import eventually
from node_programs import installed

HANDLERS = {"echo": {"builtin": "echo"}, "sleep": {"builtin": "sleep"}, "cat": {"command": ["cat"]},
            "sh": {"command": ["sh"], "progress_pattern": "([0-9]+)%"}}


def config(core_size=4, queue_capacity=100, **keys):
    pool = {"core_size": core_size, "max_size": core_size, "queue_capacity": queue_capacity}
    return {"pools": {"default": pool}, "handlers": HANDLERS, **keys}


@pytest.fixture
def check(node):
    cases = copy.copy(node)
    cases.cases = ["node", installed(node, "node_cases.mjs")]
    return cases.check


@pytest.mark.parametrize("case", ["child_output", "spent_stream", "missing_file", "stalled_stream"])
def test_a_stream_is_sent_whole_or_its_call_fails(serve, check, case):
    check(case, serve(config()))


def test_many_streams_are_piped_into_other_tasks_at_once(serve, check):
    check("piping", serve(config()))


def test_each_task_runs_once_while_the_server_ends_old_connections(serve, check):
    check("old_connections", serve(config(max_connection_age="100ms")))


@pytest.mark.parametrize("pool_kind", ["durable"])
def test_leaving_map_early_cancels_thousands_of_durable_tasks(serve, check):
    check("leaving_map", server := serve(config(core_size=1, queue_capacity=10_000)))
    assert not server.call("ListTasks", state="TASK_STATE_QUEUED", page_size=1).tasks
    eventually(lambda: server.stats().running_task_count == 0)


def test_start_and_result_stop_waiting_at_their_deadline(serve, check):
    check("deadlines", serve(config(core_size=1, queue_capacity=0)))


def test_a_deadline_holds_against_a_server_that_never_answers(serve, check):
    check("silent_server", serve(config()))


@pytest.mark.parametrize("pool_kind", ["local", "durable"])
def test_get_shows_progress(serve, check):
    check("progress", serve(config()))


@pytest.mark.parametrize("listen", ["127.0.0.1:0", "unix:{}/socket"])
def test_the_address_and_token_come_from_the_environment(serve, check, tmp_path, listen):
    (tmp_path / "tokens").write_text(token := "t" * 32)
    server = serve(config(auth={"token_file": str(tmp_path / "tokens")}),
                   listen=listen.format(tmp_path))
    check("environment", server, TOKEN=token, FILE=tmp_path / "ours")


def test_tls_comes_from_the_environment(serve, check, tmp_path):
    authority = issue(tmp_path, "ca")
    ours, theirs = (issue(tmp_path, name, authority) for name in ("mill.test", "client"))
    server = serve(config(tls={"cert_file": str(ours.certificate), "key_file": str(ours.key),
                               "client_ca_file": str(authority.certificate)}))
    check("tls_environment", server,
          CA=authority.certificate, CERT=theirs.certificate, KEY=theirs.key)
