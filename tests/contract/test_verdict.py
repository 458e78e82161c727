"""What Stats and the command line say would happen to a new task."""

import pytest
from harness import eventually, pb, refused, state
from programs import failure, only, worker


def await_verdict(server, verdict, reason="", handler="default"):
    def stated():
        return {each.handler: (pb.Verdict.Name(each.verdict), each.reason)
                for each in server.stats().admissions}[handler]
    eventually(lambda: stated() == ("VERDICT_" + verdict, reason))


def test_the_verdict_follows_a_pool_as_it_fills_and_stops(serve, gate):
    server = serve(gate.config(core_size=1, queue_capacity=1))
    await_verdict(server, "STARTS")
    server.submit(wait=False)
    gate.await_arrivals(1)
    await_verdict(server, "QUEUED", "BUSY")
    assert b"default: a new task is queued (BUSY). Every slot" in server.cli("stats").stdout
    server.submit(wait=False)
    await_verdict(server, "REFUSED", "POOL_FULL")
    with refused("RESOURCE_EXHAUSTED", "POOL_FULL"):
        server.submit()
    server.call("Shutdown")
    await_verdict(server, "REFUSED", "POOL_SHUT_DOWN", handler="echo")
    gate.release()


@pytest.mark.local_workers
def test_a_worker_that_loads_or_cannot_start_is_named(serve, pool_kind):
    config = only(worker("await_file('go'); os._exit(1)"))
    config["handlers"]["echo"] = {"builtin": "echo"}
    server = serve(config)
    await_verdict(server, "QUEUED", "NO_WORKER")
    await_verdict(server, "STARTS", handler="echo")
    assert b"a new task for default is queued (NO_WORKER)" in server.cli("stats").stdout
    (server.folder / "go").touch()
    server.await_log("a worker cannot start")
    if pool_kind == "local":
        await_verdict(server, "FAILS", "NO_WORKER")
        assert failure(server.submit()) == ("START_FAILED", 0)
    else:
        await_verdict(server, "QUEUED", "NO_WORKER")
        assert state(server.submit(queue_timeout={"nanos": 50_000_000})) == "EXPIRED"
