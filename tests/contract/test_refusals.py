"""Bad requests, and requests past a limit."""

import pytest
from harness import PATIENCE, eventually, refused, state

NEGATIVE, ABSURD, MALFORMED = {"seconds": -1}, {"seconds": 2**63 - 1}, {"nanos": 2_000_000_000}


def update(**settings):
    return "UpdatePool", {"settings": settings, "update_mask": {"paths": list(settings)}}


INVALID = [
    *[("Submit", {field: value}, field) for field in ("timeout", "queue_timeout", "delay")
      for value in (NEGATIVE, {"nanos": -1}, ABSURD, MALFORMED)],
    ("Submit", {"request_id": "x" * 257}, "request_id"),
    ("Submit", {"payload": b"x" * 101}, "payload"),
    ("Submit", {"payload": b"x" * (5 << 20)}, "payload"),
    ("Submit", {"params": {"size": "1"}}, "size"),
    ("Submit", {"handler": "sleep", "payload": b"5"}, "payload"),
    ("GetTask", {}, "id"),
    ("GetTask", {"id": "x", "wait_timeout": NEGATIVE}, "wait_timeout"),
    ("CancelTask", {}, "id"),
    ("ListTasks", {"state": 11}, "state"),
    ("ListTasks", {"page_size": -1}, "page_size"),
    ("ListTasks", {"page_token": "nonsense"}, "page_token"),
    ("Shutdown", {"mode": 9}, "mode"),
    ("Shutdown", {"wait_timeout": ABSURD}, "wait_timeout"),
    ("UpdatePool", {"settings": {"core_size": 1}}, "update_mask"),
    ("UpdatePool", {"update_mask": {"paths": ["colour"]}}, "colour"),
    (*update(queue_order=2), "queue_order"),
    (*update(core_size=-1), "core_size"),
    (*update(core_size=3, max_size=2, paused=True), "max_size"),
    (*update(queue_capacity=-2), "queue_capacity"),
    (*update(keep_alive=NEGATIVE), "keep_alive"),
    (*update(rejection=0), "rejection"),
    (*update(rejection=6), "rejection"),
    (*update(growth=7), "growth"),
]


def test_a_bad_field_is_named_and_changes_nothing(serve):
    server = serve({"limits": {"payload_size": 100}})
    before = server.stats()
    for method, fields, named in INVALID:
        with refused("INVALID_ARGUMENT", "INVALID_REQUEST", named):
            server.call(method, **fields)
    assert server.stats() == before


def test_bytes_that_are_no_request_are_refused(serve):
    submit = serve().channel.unary_unary("/threadmill.v1.ExecutorService/Submit")
    for garbage in (b"\xff\xff", b"\x0a\x01\xff"):  # The second names a handler that is not UTF-8.
        with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "SubmitRequest"):
            submit(garbage, timeout=PATIENCE)


def test_an_unknown_name_is_answered_with_those_that_exist_however_long_it_is(serve):
    server = serve()
    name = "é\n" * 100_000
    with refused("NOT_FOUND", "UNKNOWN_HANDLER", "default, echo, sleep"):
        server.submit(name)
    for method in ("Stats", "Shutdown", "ListTasks"):
        with refused("NOT_FOUND", "UNKNOWN_POOL", "default"):
            server.call(method, pool=name)
    with refused("NOT_FOUND", "UNKNOWN_POOL", "default"):
        server.update(name, paused=True)
    with refused("NOT_FOUND", "UNKNOWN_TASK"):
        server.call("GetTask", id=name)


@pytest.mark.parametrize("limits", [{"pending_count": 3}, {"pending_size": 350}])
def test_past_a_pending_limit_new_tasks_are_refused_and_accepted_ones_finish(serve, limits):
    server = serve({"limits": limits})
    server.update(paused=True)
    payload = b"x" * 100
    tasks = [server.submit(payload=payload, wait=False) for _ in range(2)]
    scheduled = server.submit(payload=payload, wait=False, delay={"seconds": 3600})
    with refused("RESOURCE_EXHAUSTED", "PENDING_LIMIT", *limits) as caught:
        server.submit(payload=payload)
    assert "grpc-retry-pushback-ms" in dict(caught.value.trailing_metadata())
    server.update(paused=False)
    assert [server.result(task).output for task in tasks] == [payload] * 2
    server.cancel(scheduled)
    eventually(lambda: server.metrics()["threadmill_pending_tasks"] == 0)
    assert server.metrics()["threadmill_pending_bytes"] == 0
    assert state(server.submit(payload=payload)) == "SUCCEEDED"


def test_a_request_that_could_never_fit_is_not_told_to_retry(serve):
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "pending_size"):
        serve({"limits": {"pending_size": 10}}).submit(payload=b"x" * 11)
