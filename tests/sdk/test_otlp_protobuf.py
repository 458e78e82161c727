"""OTLP's binary encoding, read and written by opentelemetry-proto's own classes."""

import base64
import gzip
import json
import os

import pytest
from backend import Backend
from conftest import PYTHONS, call
from harness import PATIENCE, eventually, pb
from programs import count

TRACE, CALLER = "00f92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
CLASSES = """
import base64
from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import *
"""
DECODE = CLASSES + """
body = base64.b64decode(input())
request = ExportTraceServiceRequest.FromString(body)
request.DiscardUnknownFields()
assert request.ByteSize() == len(body)
print(json_format.MessageToJson(request))
"""
REJECT_ONE = CLASSES + """
answer = ExportTraceServiceResponse(partial_success={"rejected_spans": 1, "error_message": "full"})
print(answer.SerializeToString().hex())
"""


def python(script, text=""):
    return call(PYTHONS["newest"], "-c", script, input=text, env={})


def attributes(message):
    return {each["key"]: each["value"] for each in message["attributes"]}


@pytest.mark.parametrize("keys, variables", [
    ({}, {"OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf"}),
    ({}, {"OTEL_EXPORTER_OTLP_PROTOCOL": "http/json", "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
          "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": "HTTP/Protobuf"}),
    ({"protocol": "http/protobuf"}, {"OTEL_EXPORTER_OTLP_PROTOCOL": "http/json"}),
], ids=["variable", "traces-variable-and-gzip", "key"])
def test_spans_go_as_protobuf_when_asked(serve, keys, variables):
    bodies, answer = [], bytes.fromhex(python(REJECT_ONE))
    with Backend(lambda each: (bodies.append(each.body), each.answer(200, answer))) as collector:
        server = serve({"tracing": {"endpoint": collector.url, **keys},
                        "handlers": {"default": {"command": ["false"]}}},
                       env={**os.environ, **variables, "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "2",
                            "OTEL_BSP_SCHEDULE_DELAY": "600000"})
        task = server.stub.Submit(pb.SubmitRequest(wait=True), timeout=PATIENCE,
                                  metadata=[("traceparent", f"00-{TRACE}-{CALLER}-01")]).task
        eventually(lambda: count(server, 'threadmill_spans_total{result="exported"}'))
    assert collector.calls[0][1]["Content-Type"] == "application/x-protobuf"
    eventually(lambda: count(server, 'threadmill_spans_total{result="dropped"}') == 1)
    assert server.await_log("the collector rejected spans")["error"] == "full"

    [body] = map(gzip.decompress, bodies) if "gzip" in variables.values() else bodies
    [group] = json.loads(python(DECODE, base64.b64encode(body).decode()))["resourceSpans"]
    assert attributes(group["resource"])["service.name"] == {"stringValue": "threadmill"}
    [scope] = group["scopeSpans"]
    assert scope["scope"]["name"] == "threadmill" and scope["scope"]["version"]
    queue, attempt = scope["spans"]
    assert (queue["name"], attempt["name"]) == ("queue default", "attempt default")
    for span in (queue, attempt):
        trace, parent, own = (base64.b64decode(span[key]).hex()
                              for key in ("traceId", "parentSpanId", "spanId"))
        assert (trace, parent, len(own), span["kind"]) == (TRACE, CALLER, 16, "SPAN_KIND_INTERNAL")
        assert 0 < int(span["startTimeUnixNano"]) <= int(span["endTimeUnixNano"])
        assert attributes(span)["threadmill.task.id"] == {"stringValue": task.id}
    assert attributes(attempt)["threadmill.attempt"] == {"intValue": "1"}
    assert attempt["status"] == {"code": "STATUS_CODE_ERROR", "message": task.failure.message}
