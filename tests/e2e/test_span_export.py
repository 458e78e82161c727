"""How the server calls a collector, and what it makes of the answers."""

import email.utils
import gzip
import json
import os
import ssl
import time

import pytest
from backend import Backend
from certificates import issue
from harness import eventually
from programs import count

SPANS_OF_A_TASK = 3


@pytest.fixture
def export(serve):
    """Starts a server with these OTEL_EXPORTER_OTLP_ variables, and runs a task. Each span is a
    batch."""
    def start(collector, **variables):
        server = serve({}, env={
            **os.environ, "OTEL_BSP_SCHEDULE_DELAY": "5", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "1",
            **{f"OTEL_EXPORTER_OTLP_{name}": str(value)
               for name, value in {"ENDPOINT": collector.url, **variables}.items()}})
        server.submit()
        return server
    return start


def outcome(server):
    """How many of the task's spans were exported, and how many dropped."""
    def counts():
        return [count(server, f'threadmill_spans_total{{result="{result}"}}')
                for result in ("exported", "dropped")]
    eventually(lambda: sum(counts()) == SPANS_OF_A_TASK)
    return counts()


@pytest.mark.parametrize("rejected", ["1", 1, "9"])
def test_rejected_spans_are_counted_as_dropped_and_not_sent_again(export, rejected):
    answer = {"partialSuccess": {"rejectedSpans": rejected, "errorMessage": "too old"}, "new": 1}
    with Backend(lambda call: call.answer(200, json.dumps(answer).encode())) as collector:
        server = export(collector)
        assert outcome(server) == [0, 3]
    assert len(collector.calls) == 3
    assert server.await_log("the collector rejected spans")["error"] == "too old"
    assert server.log_file.read_text().count("too old") == 1


def test_a_warning_from_the_collector_is_logged_and_costs_no_span(export):
    answer = b'{"partialSuccess": {"errorMessage": "use a newer schema"}}'
    with Backend(lambda call: call.answer(200, answer)) as collector:
        server = export(collector)
        assert outcome(server) == [3, 0]
    assert server.await_log("the collector sent a warning")["error"] == "use a newer schema"


@pytest.mark.parametrize("status, body, error", [
    (400, b'{"code": 3, "message": "no such tenant"}', "it answered 400: no such tenant"),
    (500, b"<html>", "it answered 500"),
    (200, b" " * (5 << 20), "its answer is larger than 4 MiB"),
], ids=["status", "not-json", "too-large"])
def test_a_lasting_failure_is_logged_with_its_cause_and_not_retried(export, status, body, error):
    with Backend(lambda call: call.answer(status, body)) as collector:
        server = export(collector)
        assert outcome(server) == [0, 3]
    assert len(collector.calls) == 3
    assert server.await_log("spans cannot be exported")["error"] == error


@pytest.mark.parametrize("status, throttled_call, as_date",
                         [(429, 1, False), (503, 1, True), (429, 4, False)],
                         ids=["seconds", "date", "last-try"])
def test_no_call_is_made_before_retry_after_has_passed(export, status, throttled_call, as_date):
    times = []

    def respond(call):
        times.append(time.time())
        if len(times) == throttled_call:
            after = email.utils.formatdate(times[-1] + 3, usegmt=True) if as_date else "1"
            call.answer(status, **{"Retry-After": after})
        else:
            call.answer(status if len(times) < throttled_call else 200)
    with Backend(respond) as collector:
        assert outcome(export(collector)) == ([2, 1] if throttled_call == 4 else [3, 0])
    assert times[throttled_call] - times[throttled_call - 1] >= 1


def test_a_long_retry_after_does_not_hold_up_an_exit(export):
    with Backend(lambda call: call.answer(429, **{"Retry-After": "3600"})) as collector:
        server = export(collector)
        eventually(lambda: collector.calls)
        server.process.terminate()
        eventually(lambda: server.process.poll() == 0)
    assert len(collector.calls) == 1


@pytest.mark.parametrize("prefix", ["", "TRACES_"])
def test_it_shows_a_client_certificate(export, tmp_path, prefix):
    site, client = issue(tmp_path, "collector"), issue(tmp_path, "client")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=client.certificate)
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_cert_chain(*site)
    with Backend(lambda call: call.answer(200), tls) as collector:
        assert outcome(export(collector, CERTIFICATE=site.certificate)) == [0, 3]
        assert outcome(export(collector, CERTIFICATE=site.certificate, **{
            f"{prefix}CLIENT_CERTIFICATE": client.certificate,
            f"{prefix}CLIENT_KEY": client.key})) == [3, 0]


def test_it_names_itself_and_compresses_when_asked(export):
    bodies = []
    with Backend(lambda call: (bodies.append(call.body), call.answer(200))) as collector:
        assert outcome(export(collector, COMPRESSION="GZIP")) == [3, 0]
    headers = collector.calls[0][1]
    assert headers["Content-Encoding"] == "gzip" and headers["User-Agent"].startswith("threadmill/")
    assert "resourceSpans" in json.loads(gzip.decompress(bodies[0]))


def test_a_variable_that_is_not_valid_is_ignored_whole_with_a_warning(export):
    invalid = {"PROTOCOL": "http/xml", "COMPRESSION": "zstd", "CLIENT_KEY": "key.pem",
               "HEADERS": "x-first=1,second"}
    with Backend(lambda call: call.answer(200)) as collector:
        server = export(collector, TIMEOUT=0, **invalid)
        assert outcome(server) == [3, 0]
    log, headers = server.log_file.read_text(), collector.calls[0][1]
    assert all(f"OTEL_EXPORTER_OTLP_{name}" in log for name in invalid) and "TIMEOUT" not in log
    assert headers["Content-Type"] == "application/json"
    assert "Content-Encoding" not in headers and "x-first" not in headers
