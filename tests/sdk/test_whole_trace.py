"""One trace, from a caller with npm's OpenTelemetry SDK, through the database, to a worker."""

import json
import os

from backend import Backend
from conftest import HERE, PYTHONS, call
from harness import eventually

# OTLP's JSON has ids in hex, where Protobuf's has base64. An unknown field or a wrong type fails.
VALIDATE = """
import base64, re
from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
text = re.sub(r'Id":"([0-9a-f]+)"',
              lambda id: 'Id":"%s"' % base64.b64encode(bytes.fromhex(id[1])).decode(), input())
[group] = json_format.Parse(text, ExportTraceServiceRequest()).resource_spans
for span in group.scope_spans[0].spans:
    assert (len(span.trace_id), len(span.span_id)) == (16, 8)
    assert 0 < span.start_time_unix_nano <= span.end_time_unix_nano
"""


def test_the_spans_are_valid_and_form_one_trace(replica, node):
    bodies = []

    def spans():
        return {span["name"]: span for body in bodies
                for span in json.loads(body)["resourceSpans"][0]["scopeSpans"][0]["spans"]}
    with Backend(lambda each: (bodies.append(each.body), each.answer(200, b"{}"))) as collector:
        server = replica({"tracing": {"endpoint": collector.url}, "handlers": {
            "default": node.worker("plain", on_end="fails"), "fails": {"command": ["false"]}}})
        answer = call("node", HERE / "traced_caller.mjs", env={
            **os.environ, "THREADMILL_ADDRESS": server.address,
            "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url})
        eventually(lambda: len(spans()) == 5)
    found = spans()
    root = found.pop("checkout")
    assert {(span["traceId"], span["parentSpanId"]) for span in found.values()} == {
        (root["traceId"], root["spanId"])}
    assert json.loads(answer)["trace"].split("-")[2] == found["attempt default"]["spanId"]
    for body in bodies:
        call(PYTHONS["newest"], "-c", VALIDATE, input=body.decode(), env={})
