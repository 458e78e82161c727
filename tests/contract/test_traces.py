"""A caller's trace, through the queue, retries and follow-ups, to a handler and a collector."""

import json
import os
import threading

import pytest
from backend import Backend
from harness import PATIENCE, eventually, pb
from programs import count, only, output, sh, worker
from web import HTTP, ask

TRACE, CALLER = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
PARENT = f"00-{TRACE}-{CALLER}-01"
SHOW = sh('printf %s "$TRACEPARENT"')


def submit(server, traceparent, **fields):
    return server.stub.Submit(pb.SubmitRequest(wait=True, **fields), timeout=PATIENCE,
                              metadata=[("traceparent", traceparent)]).task


@pytest.fixture
def collector():
    def take(call):
        [group] = json.loads(call.body)["resourceSpans"]
        made.resource = {each["key"]: each["value"] for each in group["resource"]["attributes"]}
        made.spans += group["scopeSpans"][0]["spans"]
        call.answer(200 if call.path == "/v1/traces" else 404)
    with Backend(take) as made:
        made.spans = []
        yield made


def otel(**variables):
    return {**os.environ, "OTEL_BSP_SCHEDULE_DELAY": "5",
            **{f"OTEL_{name}": value for name, value in variables.items()}}


@pytest.mark.remote_too
def test_without_tracing_the_callers_header_reaches_each_kind_of_handler(serve):
    with Backend(lambda call: call.answer(200, call.headers["traceparent"].encode())) as backend:
        server = serve({"handlers": {"command": SHOW, "http": {"http": backend.url},
                                     "worker": worker()}}, HTTP)
        script = b"reply = answer(request['traceparent'].encode())"
        for handler in ("command", "http", "worker"):
            assert (
                output(submit(server, PARENT, handler=handler, payload=script)) == PARENT.encode()
            )
    assert ask(server, "POST", "/v1/handlers/command", traceparent=PARENT).body == PARENT.encode()


def test_a_malformed_header_is_ignored(serve):
    server = serve(only(SHOW))
    for header in ["x", PARENT.upper(), PARENT[:-1], PARENT + "-more", "ff" + PARENT[2:],
                   PARENT.replace(TRACE, "0" * 32), PARENT.replace(CALLER, "0" * 16)]:
        assert output(submit(server, header)) == b""
    assert output(submit(server, "cc" + PARENT[2:] + "-more")) == PARENT.encode()


@pytest.mark.remote_too
def test_one_trace_has_each_wait_attempt_and_follow_up(serve, collector):
    retry = {"max_attempts": 2, "initial_backoff": "1ms"}
    server = serve({"tracing": {"endpoint": collector.url}, "handlers": {
        "default": sh('echo "$TRACEPARENT" >&2; false', retry=retry, on_end="notify"),
        "notify": {"builtin": "echo"}}}, env=otel())
    task = submit(server, PARENT)
    eventually(lambda: len(collector.spans) == 6)
    spans = sorted(collector.spans, key=lambda span: int(span["endTimeUnixNano"]))
    assert [(span["name"], "status" in span) for span in spans] == [
        ("queue default", False), ("attempt default", True)] * 2 + [
        ("queue notify", False), ("attempt notify", False)]
    assert {(span["traceId"], span["parentSpanId"]) for span in spans} == {(TRACE, CALLER)}
    assert all(f"00-{TRACE}-{span['spanId']}-01".encode() in task.log for span in spans[1:4:2])
    for message in ("attempt failed", "task did not succeed"):
        assert server.await_log(message)["trace_id"] == TRACE


def test_the_variables_set_it_up_and_the_callers_flag_prevails(serve, collector):
    server = serve(
        only(SHOW),
        env=otel(
            EXPORTER_OTLP_ENDPOINT=collector.url,
            EXPORTER_OTLP_HEADERS="x-key=a%20b",
            SERVICE_NAME="mill",
            RESOURCE_ATTRIBUTES="team=jobs",
            BSP_MAX_QUEUE_SIZE="many",
        ),
    )
    unsampled = PARENT[:-1] + "0"
    assert output(submit(server, unsampled)) == unsampled.encode()
    trace = output(server.submit()).decode().split("-")[1]
    eventually(lambda: len(collector.spans) >= 3)
    root, *others = collector.spans
    assert (root["name"], root["traceId"]) == ("submit default", trace)
    assert [span["parentSpanId"] for span in others] == [root["spanId"]] * 2
    assert collector.resource["service.name"] == {"stringValue": "mill"}
    assert "team" in collector.resource and collector.calls[0][1]["x-key"] == "a b"
    assert "OTEL_BSP_MAX_QUEUE_SIZE" in server.log_file.read_text()


@pytest.mark.parametrize(
    "variables, flag",
    [
        ({"TRACES_SAMPLER": "always_off"}, b"00"),
        ({"TRACES_SAMPLER": "parentbased_always_off"}, b"01"),
        ({"TRACES_SAMPLER": "traceidratio", "TRACES_SAMPLER_ARG": "0.5"}, b"00"),
    ],
)
def test_a_sampler_decides(serve, collector, variables, flag):
    server = serve(only(SHOW), env=otel(EXPORTER_OTLP_ENDPOINT=collector.url, **variables))
    assert output(submit(server, PARENT)).endswith(flag)


def test_a_collector_that_hangs_costs_only_spans(serve):
    release = threading.Event()
    with Backend(lambda call: release.wait(PATIENCE)) as collector:
        try:
            server = serve({"tracing": {"endpoint": collector.url}},
                           env=otel(BSP_MAX_QUEUE_SIZE="8", EXPORTER_OTLP_TIMEOUT="600000"))
            assert all(output(server.submit(payload=b"x")) == b"x" for _ in range(20))
            assert count(server, 'threadmill_spans_total{result="dropped"}') >= 60 - 2 * 8
            server.close()
        finally:
            release.set()
