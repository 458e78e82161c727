"""One named client cannot use up what another needs."""

import contextlib
import queue

import pytest
from clients import auth, callers, listed, outcome
from harness import eventually, pb, refused, state
from trees import fork, forking, leaf, submit, value
from web import HTTP, ask, problem, start

HANDLERS = {"echo": {"builtin": "echo"}, "sleep": {"builtin": "sleep"}}
HOUR = {"seconds": 3600}


def config(folder, pool=None, acme=None, **rest):
    """acme, beta and the operator have a third each, unless `acme` says otherwise."""
    return {"auth": auth(folder, acme=acme or {}, beta={}), "handlers": HANDLERS,
            "pools": {"default": {"core_size": 1, **(pool or {})}}, "drain_timeout": "0s", **rest}


def share_refusal(naming):
    return refused("RESOURCE_EXHAUSTED", "KEY_FULL", naming)


def test_each_client_has_its_share_of_the_queue_and_its_turn(serve, tmp_path):
    server = serve(config(tmp_path, {"queue_capacity": 9}), HTTP)
    acme, beta, admin = callers(server, "acme", "beta", "admin")
    admin.update(paused=True)
    flood = [acme.submit("echo", wait=False) for _ in range(3)]
    with share_refusal('client acme has no room in its share of the queue_capacity of pool'):
        acme.submit("echo")
    response = ask(acme, "POST", "/v1/handlers/echo", **acme.headers)
    assert problem(response) == (429, "KEY_FULL") and response.headers["Retry-After"] == "1"

    flood += [acme.submit("echo", wait=False, delay=HOUR) for _ in range(12)]
    admin.call("WakeTasks", filter={"client": "acme"})
    eventually(lambda: admin.stats().queue_depth == 15)
    others = [client.submit("echo", wait=False) for client in (beta, admin, beta, beta)]
    assert beta.stats().settings.queue_capacity == 3

    server.reload(config(tmp_path, {"queue_capacity": 90}))
    flood.append(acme.submit("echo", wait=False))
    admin.update(paused=False)
    starts = [admin.result(task).start_time.ToNanoseconds() for task in (others[0], flood[2])]
    assert starts[0] <= starts[1]


def test_each_client_has_its_share_of_pending_bytes_and_of_the_spool(serve, tmp_path):
    server = serve(config(tmp_path, limits={"pending_size": 3000, "spool_size": 300_000}), HTTP)
    acme, beta, admin = callers(server, "acme", "beta", "admin")
    large = acme.submit("echo", b"x" * 2900, wait=False, delay=HOUR)
    with share_refusal("its share of limits.pending_size"):
        acme.submit("echo", wait=False, delay=HOUR)
    assert state(beta.submit("echo", b"x" * 900)) == "SUCCEEDED"
    acme.cancel(large)
    assert state(acme.submit("echo")) == "SUCCEEDED"

    with contextlib.ExitStack() as stack:
        def upload(client):
            """It stays open, with one byte unsent."""
            connection = start(client, "POST", "/v1/handlers/echo", b"x" * 80_000,
                               Content_Length="80001", **client.headers)
            return stack.enter_context(contextlib.closing(connection))
        upload(acme)
        eventually(lambda: admin.call("Stats").spool_used_size == 80_000)
        response = upload(acme).getresponse()
        assert response.status == 429 and b"share of limits.spool_size" in response.read()
        upload(beta)
        eventually(lambda: admin.call("Stats").spool_used_size == 160_000)


def test_one_clients_results_do_not_evict_anothers(serve, tmp_path):
    server = serve(config(tmp_path, retention={"count": 30}))
    acme, beta, admin = callers(server, "acme", "beta", "admin")
    kept = [client.submit("echo", request_id="first") for client in (beta, admin)]
    for number in range(40):
        acme.submit("echo", request_id=str(number))
    eventually(lambda: len(listed(acme)) == 10)
    assert [state(admin.get(task)) for task in kept] == ["SUCCEEDED"] * 2
    repeat = acme.submit("echo", request_id="0")
    assert (repeat.evicted, repeat.client) == (True, "acme")


def test_a_key_may_have_limits_of_its_own(serve, tmp_path):
    per_key = {"max_running": 1, "max_queued": 1, "keys": {
        "acme": {"max_running": 2, "max_queued": "none"}, "slow": {"rate": "1/h"}}}
    server = serve(config(tmp_path, {"core_size": 6, "per_key": per_key}))
    acme, beta, admin = callers(server, "acme", "beta", "admin")

    def running():
        return sorted(task.client for task in admin.call("ListTasks", state=3).tasks)

    beta.submit("sleep", b"1h", wait=False)
    eventually(lambda: running() == ["beta"])
    admin.submit("echo", key="slow")
    held = [beta.submit("sleep", b"1h", wait=False), admin.submit("echo", key="slow", wait=False)]
    with share_refusal("per_key.max_queued, 1"):
        beta.submit("echo")
    for _ in range(4):
        acme.submit("sleep", b"1h", wait=False)
    eventually(lambda: running() == ["acme", "acme", "beta"])
    assert [state(admin.get(task)) for task in held] == ["QUEUED"] * 2

    per_key["keys"] = {"acme": {"max_running": 3}}
    server.reload(config(tmp_path, {"core_size": 6, "per_key": per_key}))
    eventually(lambda: running() == ["acme"] * 3 + ["beta"])
    assert state(admin.result(held[1])) == "SUCCEEDED"


@pytest.mark.without_journal
def test_connections_are_limited_and_removing_a_client_ends_its_streams(serve, tmp_path):
    settings = config(tmp_path, {"core_size": 2}, acme={"max_connections": 3})
    server = serve(settings, HTTP)
    acme, beta, admin = callers(server, "acme", "beta", "admin")
    batches = queue.SimpleQueue()
    stream = acme.stub.SubmitStream(iter(batches.get, None))
    item = {"handler": "sleep", "payload": b"1h", "wait": True}
    batches.put(pb.SubmitStreamRequest(items=[item]))
    [id] = eventually(lambda: listed(admin, client="acme"))
    watch = acme.watch(pb.Task(id=id))
    next(watch)
    with contextlib.closing(start(acme, "GET", f"/v1/tasks/{id}", **acme.headers)) as idle:
        assert idle.getresponse().read()
        with share_refusal("max_connections, 3"):
            acme.stats()
        response = ask(acme, "GET", f"/v1/tasks/{id}", **acme.headers)
        assert (response.status, response.headers["Connection"]) == (429, "close")
        assert state(beta.submit("echo")) == "SUCCEEDED"
    eventually(lambda: outcome(lambda: listed(acme)) == [id])

    settings["auth"]["clients"] = {"beta": {**settings["auth"]["clients"]["beta"],
                                            "handlers": ["sleep"]}}
    server.reload(settings)
    for call in (stream, watch):
        with refused("UNAUTHENTICATED", "BAD_TOKEN"):
            list(call)
    batches.put(None)
    with refused("NOT_FOUND", "UNKNOWN_HANDLER"):
        beta.submit("echo")
    settings["auth"]["clients"] = {}
    server.reload(settings)
    with refused("UNAUTHENTICATED", "BAD_TOKEN"):
        server.submit("echo")


@pytest.mark.local_workers
def test_a_clients_slow_children_hold_up_no_other_clients_fork(serve, tmp_path):
    pool = {"queue_capacity": 30, "per_key": {"keys": {"acme": {"rate": "2/h"}}}}
    server = serve(forking(pool, auth=auth(tmp_path, acme={}, beta={}), drain_timeout="0s"))
    acme, beta, admin = callers(server, "acme", "beta", "admin")
    parent = submit(acme, fork(leaf(), times=1000), wait=False)
    eventually(lambda: listed(acme, parent_id=parent.id))
    assert value(submit(beta, fork(leaf(1), times=50))) == [1] * 50
    assert len(listed(acme, parent_id=parent.id)) <= 10
