"""The paths under /v1, and the Connect protocol."""

import base64
import gzip
import json
import random
from urllib.parse import urljoin

import pytest
from harness import SANITIZED, eventually, pb, state
from programs import only, sh, worker
from web import CONNECT, HTTP, ask, events, problem, start

ASYNC = {"Prefer": "respond-async"}
RUN = "/v1/handlers/default"


def submit(server, body=b"", **headers):
    response = ask(server, "POST", RUN, body, **ASYNC, **headers)
    assert response.status == 202
    task = json.loads(response.body)
    assert response.headers["Threadmill-Task-Id"] == task["id"]
    return urljoin(RUN, response.headers["Location"]), task


def test_the_body_is_the_payload_and_the_answer_is_the_output(serve):
    server = serve(only(sh('printf "$1"; cat', "{text}", params={"text": None},
                           content_type="text/html")), HTTP)
    for payload in (b"", random.Random(1).randbytes(3 << 20)):
        response = ask(server, "POST", RUN + "?text=a+b%2B%C3%A9", payload)
        assert (response.status, response.body) == (200, "a b+é".encode() + payload)
    assert response.headers["Content-Type"] == "text/html"
    assert "sandbox" in response.headers["Content-Security-Policy"]
    assert response.headers["X-Content-Type-Options"] == "nosniff"
    assert state(server.get(pb.Task(id=response.headers["Threadmill-Task-Id"]))) == "SUCCEEDED"


@pytest.mark.local_only
def test_a_payload_and_an_output_may_be_larger_than_memory_allows(serve):
    server = serve(only(sh("cat"), limits={"payload_size": "1MiB", "output_size": "1MiB"}), HTTP)
    piece = random.Random(2).randbytes(1 << 20)
    before = server.peak_memory()
    assert ask(server, "POST", RUN, iter([piece] * 128)).body == piece * 128
    assert server.peak_memory() - before < 64 << 20 or SANITIZED


def test_each_way_to_fail_has_its_status(serve):
    server = serve(only(sh("echo partial; echo why >&2; read nap && sleep $nap; exit 3"),
                        limits={"payload_size": 9, "stream_size": 9}, queue_capacity=1), HTTP)
    failed = ask(server, "POST", RUN)
    assert problem(failed) == (502, "EXIT_CODE")
    assert base64.b64decode(json.loads(failed.body)["task"]["log"]).startswith(b"why")
    assert problem(ask(server, "POST", RUN, b"99\n", Threadmill_Timeout="10ms")) == (504, "TIMEOUT")
    assert problem(ask(server, "POST", RUN, b"x" * 10)) == (413, "INVALID_REQUEST")
    assert problem(ask(server, "POST", RUN + "?nope=1")) == (400, "INVALID_REQUEST")
    assert problem(ask(server, "POST", "/v1/handlers/nope")) == (404, "UNKNOWN_HANDLER")
    assert problem(ask(server, "GET", "/v1/tasks/nope")) == (404, "UNKNOWN_TASK")
    server.update(paused=True)
    assert problem(ask(server, "POST", RUN, Threadmill_Queue_Timeout="1ms")) == (
        503,
        "QUEUE_TIMEOUT",
    )
    submit(server, Idempotency_Key="a")
    assert problem(ask(server, "POST", RUN, b"b", Idempotency_Key="a")) == (
        409,
        "REQUEST_ID_REUSED",
    )
    full = ask(server, "POST", RUN)
    assert (*problem(full), full.headers["Retry-After"]) == (429, "POOL_FULL", "1")
    server.call("Shutdown")
    assert problem(ask(server, "POST", RUN)) == (503, "POOL_SHUT_DOWN")


def test_a_task_is_submitted_awaited_read_in_ranges_and_cancelled(serve):
    server = serve(arguments=HTTP)
    server.update(paused=True)
    path, task = submit(server, b"0123456789", Threadmill_Key="acme", Idempotency_Key="once")
    assert (task["state"], task["key"], task["request_id"]) == ("TASK_STATE_QUEUED", "acme", "once")
    assert submit(server, b"0123456789", Threadmill_Key="acme", Idempotency_Key="once")[0] == path
    assert problem(ask(server, "GET", path + "/output")) == (409, "NO_OUTPUT")
    server.update(paused=False)
    task = json.loads(ask(server, "GET", path + "?wait=30s").body)
    assert (task["state"], task["output"], task["output_size"]) == (
        "TASK_STATE_SUCCEEDED",
        "",
        "10",
    )
    for asked, status, body, content_range in [
        ("", 200, b"0123456789", None),
        ("bytes=2-4", 206, b"234", "bytes 2-4/10"),
        ("bytes=8-", 206, b"89", "bytes 8-9/10"),
        ("bytes=-3", 206, b"789", "bytes 7-9/10"),
        ("bytes=5-99", 206, b"56789", "bytes 5-9/10"),
        ("bytes=0-1,4-5", 200, b"0123456789", None),
    ]:
        got = ask(server, "GET", path + "/output", Range=asked)
        assert (got.status, got.body, got.headers["Content-Range"]) == (status, body, content_range)
    assert ask(server, "GET", path + "/output", Range="bytes=10-").status == 416
    head = ask(server, "HEAD", path + "/output")
    assert (head.status, head.headers["Content-Length"]) == (200, "10")

    path, task = submit(server, Threadmill_Delay="1h")
    assert task["due_time"]
    assert json.loads(ask(server, "DELETE", path).body)["state"] == "TASK_STATE_CANCELLED"


@pytest.mark.parametrize("headers", [{}, {"Accept": "text/event-stream"}])
def test_a_caller_that_leaves_cancels_its_task_unless_it_has_a_key(serve, gate, headers):
    server = serve(gate.config(core_size=2), HTTP)
    for key in ("kept", ""):
        connection = start(server, "POST", RUN, Idempotency_Key=key, **headers)
        gate.await_arrivals(2 - len(key) // 4)
        connection.close()
    eventually(lambda: [state(task) for task in server.call("ListTasks").tasks]
               == ["RUNNING", "CANCELLED"])


@pytest.mark.remote_too
def test_events_come_as_the_task_runs_and_resume_where_they_left_off(serve):
    server = serve(only(worker()), HTTP)
    script = (b"say(None, log='one', chunk=chunk(b'a'), progress=0.5); await_file('go');"
              b"say(None, log='two'); reply = answer(b'b')")
    stream = start(server, "POST", RUN, script, Accept="text/event-stream", Idempotency_Key="k")
    response = stream.getresponse()
    path = f"/v1/tasks/{response.headers['Threadmill-Task-Id']}/events"
    seen = []
    for name, place, data in events(response):
        seen.append((name, data))
        if name == "log":
            break
    stream.close()
    (server.folder / "go").touch()
    rest = start(server, "GET", path, Last_Event_ID=place)
    seen += [(name, data) for name, _, data in events(rest.getresponse())]
    assert [
        b"".join(data for name, data in seen if name == kind) for kind in ("log", "output")
    ] == [b"one\ntwo\n", b"ab"]
    assert (seen[-2][1]["state"], seen[-1][0]) == ("TASK_STATE_SUCCEEDED", "end")
    assert ask(server, "GET", path, Last_Event_ID="end").status == 204
    assert problem(ask(server, "GET", path, Last_Event_ID="x")) == (400, "INVALID_REQUEST")


def test_unary_methods_speak_connect_in_json_and_in_binary(serve):
    server = serve(arguments=HTTP)

    def call(method, body, content_type="application/json", **headers):
        return ask(server, "POST", CONNECT + method, body, Content_Type=content_type, **headers)
    reply = call("Submit", '{"payload": "aGk=", "wait": true, "requestId": "r"}')
    task = json.loads(reply.body)["task"]
    assert (task["output"], task["requestId"]) == ("aGk=", "r")
    assert reply.headers["Threadmill-Task-Id"] == task["id"]
    reply = call(
        "GetTask", pb.GetTaskRequest(id=task["id"]).SerializeToString(), "application/proto"
    )
    assert pb.GetTaskResponse.FromString(reply.body).task.output == b"hi"
    sleep = '{"handler": "sleep", "payload": "MWg=", "wait": true}'
    for reply, status, code in [
        (call("GetTask", '{"id": "x"}'), 404, "not_found"),
        (call("Stats", '{"pol": "x"}'), 400, "invalid_argument"),
        (call("Stats", b"\xff", "application/proto"), 400, "invalid_argument"),
        (call("WatchTask", "{}"), 501, "unimplemented"),
        (call("Submit", sleep, Connect_Timeout_Ms="1"), 504, "deadline_exceeded"),
    ]:
        assert (reply.status, json.loads(reply.body)["code"]) == (status, code)
    assert call("Stats", "{}", "text/plain").status == 415


def test_accept_chooses_events_only_if_it_ranks_them_above_the_plain_answer(serve):
    server = serve(only(sh("exit 3", content_type="text/csv; header=present")), HTTP)
    plain = [
        "", "*/*", "text/*", "image/png", "text/event-streams",
        "application/json, text/event-stream;q=0", "text/event-stream; Q=0.000, */*",
        "application/json, text/event-stream", "text/event-stream, application/problem+json",
        "text/event-stream, */*", "text/event-stream;q=0.5, text/csv;q=0.501",
        "text/event-stream;q=0.5, text/*", "text/event-stream;version=2",
        'text/event-stream;q=0.5, text/csv;q=0.1, text/csv;header="present"',
        r'text/html;note="a\", text/event-stream, b"', "text/event-stream;q=high",
        "text/event-stream;q=2",
    ]
    streamed = [
        "text/event-stream", "TEXT/Event-Stream ; charset=UTF-8", ",, text/event-stream;",
        "text/event-stream, */*;q=0.9", "application/json;q=0.5, text/event-stream",
        "text/event-stream;q=0.001, image/png", "*/*, text/csv;q=0", "text/*, text/csv;q=0.5",
        "text/event-stream;q=0.5, text/csv;header=absent",
    ]
    assert {accept: ask(server, "POST", RUN, Accept=accept).status for accept in plain + streamed
            } == {**dict.fromkeys(plain, 502), **dict.fromkeys(streamed, 200)}


def test_a_preference_inside_quotes_is_not_one(serve):
    server = serve(arguments=HTTP)
    assert ask(server, "POST", RUN, Prefer='note="a, respond-async, b"').status == 200
    assert ask(server, "POST", RUN, Prefer='note="a, b", Respond-Async; x=1').status == 202


def test_an_idempotency_key_is_the_same_in_quotes_or_bare(serve):
    server = serve(arguments=HTTP)
    for bare, quoted in [("a-1", '"a-1"'), ('b "c" \\d', r'"b \"c\" \\d"'),
                         ("e", '"e";ttl=60; note="x;\\"";flag')]:
        _, task = submit(server, Idempotency_Key=quoted)
        assert task["request_id"] == bare
        assert submit(server, Idempotency_Key=bare)[1]["id"] == task["id"]
    for malformed in ['"', '""', '"a', '"a"b', r'"a\b"', '"a", "b"', '"\xe9"', '"a";=1']:
        response = ask(server, "POST", RUN, Idempotency_Key=malformed)
        assert response.status == 400 and b"Idempotency-Key" in response.body, malformed


def test_location_and_the_openapi_server_hold_under_a_prefix(serve):
    server = serve(arguments=HTTP)
    base = "https://proxy.example/some/prefix"
    response = ask(server, "POST", RUN, **ASYNC)
    assert urljoin(base + RUN, response.headers["Location"]) == (
        f"{base}/v1/tasks/{response.headers['Threadmill-Task-Id']}")
    [described] = json.loads(ask(server, "GET", "/openapi.json").body)["servers"]
    assert urljoin(base + "/openapi.json", described["url"]) == base + "/"


def test_a_connect_request_may_be_gzip_within_the_limit_on_a_message(serve):
    server = serve(arguments=HTTP)

    def call(method, body, coding="gzip", content_type="application/json"):
        return ask(server, "POST", CONNECT + method, body, Content_Type=content_type,
                   Content_Encoding=coding)
    for payload in (b"hi", bytes(64 << 10), random.Random(3).randbytes(1 << 20)):
        body = gzip.compress(pb.SubmitRequest(payload=payload, wait=True).SerializeToString())
        reply = call("Submit", body, content_type="application/proto")
        assert pb.SubmitResponse.FromString(reply.body).task.output == payload
    largest = b"{}".ljust(4 << 20)
    for reply in [call("Stats", gzip.compress(b"{}"), "GZip"), call("Stats", b""),
                  call("Stats", gzip.compress(b"{") + gzip.compress(b"}"), "x-gzip"),
                  call("Stats", gzip.compress(largest))]:
        assert json.loads(reply.body)["pools"]
    for reply, code, words in [
        (call("Stats", gzip.compress(largest + b" ")), "invalid_argument", "over 4194304 bytes"),
        (call("Stats", gzip.compress(largest) * 2), "invalid_argument", "over 4194304 bytes"),
        (call("Stats", gzip.compress(b"{}")[:-1]), "invalid_argument", "ends too soon"),
        (call("Stats", gzip.compress(b"{}") + b"more"), "invalid_argument", "decompressed"),
        (call("Stats", b"{}"), "invalid_argument", "decompressed"),
        (call("Stats", b"{}", "br"), "unimplemented", "gzip"),
    ]:
        error = json.loads(reply.body)
        assert error["code"] == code and words in error["message"]
