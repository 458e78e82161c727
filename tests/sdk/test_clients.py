"""The clients, against real servers. cases.py and cases.mjs are their side."""

import subprocess

import pytest
from certificates import issue
from durable import durable
from harness import ROOT, eventually, state
from programs import count

CONFIG = {"pools": {"default": {"core_size": 4, "queue_capacity": 16}}, "handlers": {
    "echo": {"builtin": "echo"}, "sh": {"command": ["sh"]}, "cat": {"command": ["cat"]},
    "retry": {"command": ["sh"], "retry": {"max_attempts": 2, "initial_backoff": "1ms"}}}}
both_kinds = pytest.mark.parametrize("pool_kind", ["local", "durable"])


def test_the_python_package_has_todays_contract(tmp_path):
    subprocess.run([ROOT / "sdk/python/update_contract", tmp_path / "made"], check=True)
    assert (tmp_path / "made").read_bytes() == (
        ROOT / "sdk/python/src/threadmill/executor.binpb").read_bytes()


@both_kinds
@pytest.mark.parametrize("case", ["tasks", "endless"])
def test_tasks_are_run_watched_and_mapped(serve, sdk, case):
    sdk.check(case, serve(CONFIG))


def test_an_output_may_be_large_or_start_again(serve, sdk):
    sdk.check("large_output", serve({**CONFIG, "limits": {"output_size": "1MiB"}}))


def await_all_ended(server):
    def tasks():
        return server.call("ListTasks", page_size=1000).tasks
    eventually(lambda: all(task.HasField("end_time") for task in tasks()))
    return [state(task) for task in tasks()]


@both_kinds
def test_giving_up_cancels(serve, sdk):
    sdk.check("giving_up", server := serve(CONFIG))
    assert await_all_ended(server).count("CANCELLED") > 1


@both_kinds
@pytest.mark.parametrize("case", ["with_asyncio", "leaving_at_exit", "interrupted"])
def test_python_also_cancels_from_asyncio_and_at_exit(serve, python, case):
    python.check(case, server := serve(CONFIG))
    assert await_all_ended(server)[-1] == "CANCELLED"


def test_tokens_and_tls(serve, sdk, tmp_path):
    authority = issue(tmp_path, "ca")
    ours, theirs = (issue(tmp_path, name, authority) for name in ("mill.test", "client"))
    (tmp_path / "token").write_text("t" * 32)
    server = serve({"auth": {"token_file": str(tmp_path / "token")}, "tls": {
        "cert_file": str(ours.certificate), "key_file": str(ours.key),
        "client_ca_file": str(authority.certificate)}})
    sdk.check(
        "secure",
        server,
        CA=authority.certificate,
        CERT=theirs.certificate,
        KEY=theirs.key,
        TOKEN="t" * 32,
    )


def test_a_local_task_is_not_sent_again_after_a_lost_connection(serve, sdk, gate):
    first, second = serve(gate.config()), serve(gate.config())
    caller = sdk.start("lost", first, second)
    gate.await_arrivals(1)
    first.process.kill()
    gate.release()
    sdk.finish(caller)
    assert len(gate.arrived()) == 1


@pytest.mark.parametrize("stop", ["crash", "terminate"])
def test_a_stored_task_is_followed_through_a_restart(serve, sdk, gate, tmp_path, stop):
    config = {"data_dir": str(tmp_path), "drain_timeout": "1ms", "handlers": {
        "default": gate.handler(redeliver=True), "echo": {"builtin": "echo"}}}
    server = serve(config)
    caller = sdk.start("restarted", server)
    gate.await_arrivals(1)
    getattr(server, stop)()
    serve(config, listen=server.address)
    gate.release()
    sdk.finish(caller)
    assert len(gate.arrived()) == 1


def test_a_stored_task_is_not_sent_again_to_another_journal(serve, sdk, gate, tmp_path):
    config = gate.config(durable=True)
    server = serve({**config, "data_dir": str(tmp_path / "first")})
    caller = sdk.start("restarted_elsewhere", server)
    gate.await_arrivals(1)
    server.crash()
    other = serve({**config, "data_dir": str(tmp_path / "second")}, listen=server.address)
    sdk.finish(caller)
    assert other.stats().task_count == 0


def test_ten_thousand_tasks_run_once_through_a_full_pool_and_a_rolling_restart(
        database, serve, sdk, tmp_path):
    ledger = tmp_path / "ledger"
    handler = sdk.worker("record", concurrency=16)
    config = durable(database.url, {
        "pools": {"default": {"core_size": 1, "queue_capacity": 100}},
        "handlers": {"default": {**handler, "env": {**sdk.env, "LEDGER": str(ledger)}}}})
    replicas = [serve(config) for _ in range(2)]
    caller = sdk.start("ten_thousand", *replicas)
    refusals = 0
    for turn in range(3):
        eventually(lambda: ledger.exists() and ledger.read_text().count("\n") > 2000 * (turn + 1))
        old = replicas[turn % 2]
        refusals += count(old, "threadmill_pool_rejected_tasks_total")
        old.process.terminate()
        assert old.process.wait() == 0
        replicas[turn % 2] = serve(config, listen=old.address)
    sdk.finish(caller)
    assert refusals and sorted(map(int, ledger.read_text().split())) == list(range(10_000))
