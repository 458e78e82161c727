"""The HTTP handler, against real backends on loopback."""

import contextlib
import gzip
import os
import random
import socket
import ssl
import subprocess
import threading
import zlib

import pytest
from backend import Backend
from harness import PATIENCE, eventually, refused, state
from programs import failure, only, output


def certificate(folder, name, address="127.0.0.1"):
    """A self-signed certificate's file, and a server's context that presents it."""
    cert, key = folder / f"{name}.pem", folder / f"{name}.key"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes",
                    "-subj", f"/CN={name}", "-addext", f"subjectAltName=IP:{address}",
                    "-out", cert, "-keyout", key], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(cert, key)
    return cert, context


def test_a_call_has_the_method_headers_query_and_body(serve, tmp_path):
    (tmp_path / "token").write_text("Bearer s3cret\n")
    payload = random.Random(5).randbytes(2 << 20)
    text = "a b&c=d#e+%41/?\r\nX: \0\u00e9"
    with Backend() as backend:
        headers = {"content-type": "text/html", "Authorization": {"file": str(tmp_path / "token")}}
        server = serve(only({"http": {"url": backend.url + "?fixed=1", "method": "put",
                                      "headers": headers},
                             "params": {"text": None, "empty": {"default": ""}}}))
        assert output(server.submit(payload=payload, params={"text": text})) == payload
    [(method, headers, query, _)] = backend.calls
    assert (method, query) == ("PUT", {"fixed": "1", "text": text, "empty": ""})
    assert headers.get_all("Content-Type") == ["text/html"]
    assert headers["Authorization"] == "Bearer s3cret"
    assert "s3cret" not in server.log_file.read_text()


def test_get_and_head_send_no_body(serve):
    with Backend() as backend:
        server = serve({"handlers": {method: {"http": {"url": backend.url, "method": method}}
                                     for method in ("GET", "HEAD", "POST")}})
        assert [output(server.submit(method)) for method in ("GET", "HEAD", "POST")] == [b""] * 3
        with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "payload"):
            server.submit("HEAD", b"body")
    assert [(method, headers["Content-Length"]) for method, headers, *_ in backend.calls] == [
        ("GET", None), ("HEAD", None), ("POST", "0")]


def test_a_thread_keeps_its_connection_until_the_backend_closes_it(serve):
    def respond(call):
        call.close_connection = call.body == b"close"
        call.answer(200)

    with Backend(respond) as backend:
        server = serve(only({"http": backend.url}))
        for payload in [b"", b"", b"close", b"", b""]:
            output(server.submit(payload=payload))
    peers = [peer for *_, peer in backend.calls]
    assert [peers.count(peer) for peer in dict.fromkeys(peers)] == [3, 2]


def test_a_proxy_in_the_environment_is_not_used(serve):
    with Backend() as backend, Backend() as proxy:
        server = serve(only({"http": backend.url}),
                       env={"PATH": os.environ["PATH"], "http_proxy": proxy.url})
        output(server.submit())
    assert (len(backend.calls), proxy.calls) == (1, [])


def test_a_status_decides_on_retries_and_redirects_are_not_followed(serve):
    with Backend(lambda call: call.answer(int(call.body), b"why", Location="/")) as backend:
        retry = {"max_attempts": 2, "initial_backoff": "1ms"}
        server = serve({"handlers": {"any": {"http": backend.url, "retry": retry},
                                     "listed": {"http": backend.url,
                                                "retry": {**retry, "codes": [503]}}}})
        assert output(server.submit("any", b"201")) == b"why"
        for handler, code, attempts in [("any", 307, 2), ("any", 400, 1), ("any", 404, 1),
                                        ("any", 408, 2), ("any", 429, 2), ("any", 500, 2),
                                        ("listed", 500, 1), ("listed", 503, 2)]:
            backend.calls.clear()
            task = server.submit(handler, b"%d" % code)
            assert failure(task) == ("HTTP_STATUS", code)
            assert (task.attempt_count, len(backend.calls)) == (attempts, attempts)
            assert task.output == b"" and task.log.endswith(b"why")


def test_a_broken_or_endless_answer_fails_that_task_alone(serve):
    def respond(call):
        call.close_connection = True
        with contextlib.suppress(OSError):
            call.wfile.write(call.body)
            while call.body.endswith(b"endless"):
                call.wfile.write(bytes(65536))

    with Backend(respond) as backend:
        server = serve(only({"http": backend.url}, limits={"output_size": 1000}))
        for answer, reason in [(b"", "HTTP_ERROR"), (b"\xff not HTTP\r\n", "HTTP_ERROR"),
                               (b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ncut", "HTTP_ERROR"),
                               (b"HTTP/1.1 200 OK\r\nContent-Ty", "HTTP_ERROR"),
                               (b"HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 200 OK\r\n", "HTTP_ERROR"),
                               (b"HTTP/1.1 200 OK\r\n\r\nendless", "OUTPUT_TOO_LARGE"),
                               (b"HTTP/1.1 500 No\r\n\r\nendless", "HTTP_STATUS")]:
            task = server.submit(payload=answer)
            assert (failure(task)[0], task.output) == (reason, b""), answer
        assert output(server.submit(payload=b"HTTP/1.1 200 OK\r\n\r\nfine")) == b"fine"


def test_a_backend_that_is_down_fails_the_task_without_showing_the_password(serve):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"http://user:s3cret@127.0.0.1:{reserved.getsockname()[1]}/"
        task = serve(only({"http": url})).submit()
    assert failure(task) == ("HTTP_ERROR", 0)
    assert "connect" in task.failure.message and "s3cret" not in str(task)


def test_tls_trusts_the_ca_file_as_it_now_is_and_checks_the_name(serve, tmp_path):
    cert, context = certificate(tmp_path, "right")
    other_cert, other_context = certificate(tmp_path, "misnamed", "127.0.0.2")
    with Backend(tls=context) as backend, Backend(tls=other_context) as misnamed:
        server = serve({"pools": {"default": {"core_size": 1}}, "handlers": {
            "trusted": {"http": {"url": backend.url, "ca_file": str(cert)}},
            "system": {"http": backend.url},
            "misnamed": {"http": {"url": misnamed.url, "ca_file": str(other_cert)}},
            "rotated": {"http": {"url": backend.url, "ca_file": str(other_cert)}}}})
        assert output(server.submit("trusted", b"hi")) == b"hi"
        for handler in ("system", "misnamed", "rotated"):
            task = server.submit(handler)
            assert failure(task) == ("HTTP_ERROR", 0) and "certificate" in task.failure.message
        other_cert.write_bytes(cert.read_bytes())
        assert output(server.submit("rotated", b"hi")) == b"hi"


def test_a_backend_never_sees_more_than_max_size_calls_even_when_they_time_out(serve):
    rounds = [threading.Event() for _ in range(3)]

    def respond(call):
        rounds[int(call.body) // 3].wait(PATIENCE)
        call.answer(200, b"late")

    with Backend(respond) as backend:
        server = serve(only({"http": backend.url, "timeout": "1ms", "kill_grace": "1h"},
                            core_size=3))
        tasks = [server.submit(payload=b"%d" % n, wait=False) for n in range(9)]
        for answered in range(0, 9, 3):
            eventually(lambda: len(backend.calls) >= answered + 3)
            # A task that ends after their time-outs have passed.
            assert state(server.submit(queue_timeout={"nanos": 50_000_000})) == "EXPIRED"
            assert len(backend.calls) == answered + 3
            rounds[answered // 3].set()
        results = [server.result(task) for task in tasks]
    assert {(state(task), task.output) for task in results} == {("TIMED_OUT", b"")}


def test_a_call_that_outlasts_kill_grace_is_cut(serve):
    ends = []
    with Backend(lambda call: ends.append(call.rfile.read())) as backend:
        server = serve(only({"http": backend.url, "kill_grace": "20ms"}))
        task = server.submit(wait=False)
        eventually(lambda: backend.calls)
        assert state(server.cancel(task)) == "CANCELLED"
        assert eventually(lambda: ends) == [b""]


@pytest.mark.parametrize("encoding, compress",
                         [("gzip", gzip.compress), ("deflate", zlib.compress)])
def test_a_compressed_answer_is_decoded_within_the_output_limit(serve, encoding, compress):
    def respond(call):
        call.answer(200, compress(b"x" * int(call.body)), **{"Content-Encoding": encoding})
    with Backend(respond) as backend:
        server = serve(only({"http": backend.url}, limits={"output_size": 1000}))
        assert output(server.submit(payload=b"1000")) == b"x" * 1000
        assert failure(server.submit(payload=b"1001")) == ("OUTPUT_TOO_LARGE", 0)
        server.close()


def test_a_thread_keeps_a_connection_to_each_backend(serve):
    with Backend() as first, Backend() as second:
        server = serve({"pools": {"default": {"core_size": 1}},
                        "handlers": {"a": {"http": first.url}, "b": {"http": second.url}}})
        for handler in "ababab":
            output(server.submit(handler))
        assert [len({call[3] for call in each.calls}) for each in (first, second)] == [1, 1]
        server.close()


@pytest.mark.parametrize("method, calls", [("POST", 2), ("GET", 3)])
def test_only_a_call_that_changes_nothing_is_sent_again_unseen(serve, method, calls):
    def respond(call):
        call.close_connection = len(call.server.calls) == 2
        call.close_connection or call.answer(200)
    with Backend(respond) as backend:
        server = serve(only({"http": {"url": backend.url, "method": method}}))
        output(server.submit())
        assert server.submit().failure.reason == ("HTTP_ERROR" if method == "POST" else "")
        assert len(backend.calls) == calls
        server.close()


def test_kill_grace_bounds_a_name_look_up(serve, tmp_path):
    # The resolver reads this file before it asks any server, and here it never ends.
    os.mkfifo(tmp_path / "aliases")
    writer = os.open(tmp_path / "aliases", os.O_RDWR)
    server = serve(only({"http": "http://backend/", "timeout": "200ms", "kill_grace": "1ms"}),
                   env={**os.environ, "HOSTALIASES": str(tmp_path / "aliases")})
    try:
        assert state(server.submit()) == "TIMED_OUT"
    finally:
        server.process.kill()
        server.process.wait()
        os.close(writer)


def test_params_in_the_path_and_headers_stay_text_or_are_refused(serve):
    def respond(call):
        call.answer(200, f"{call.path} {call.headers['X-User']}".encode())
    with Backend(respond) as backend:
        server = serve(
            only(
                {
                    "http": {
                        "url": backend.url + "users/{id}/{{id}}?v=1",
                        "headers": {"X-User": "<{user}>"},
                    },
                    "params": {
                        "id": {"default": "7"},
                        "user": {"default": "u"},
                        "page": {"default": "1"},
                    },
                }
            )
        )
        for value, sent in [("a/b", "a%2Fb"), ("%2e%2e", "%252e%252e"), ("a\r\nb", "a%0D%0Ab"),
                            ("?#{user}", "%3F%23%7Buser%7D"), ("...", "...")]:
            assert output(server.submit(params={"id": value, "user": "a: {id}"})).decode() == (
                f"/users/{sent}/{{id}}?v=1&page=1 <a: {{id}}>")
        for name, value in [("id", ""), ("id", "."), ("id", ".."), ("id", "../x"), ("id", "x\\.."),
                            ("id", "..;"), ("user", "a\r\nX: b"), ("user", "a\nb"), ("user", "\0")]:
            with refused("INVALID_ARGUMENT", "INVALID_REQUEST", f'params: "{name}"'):
                server.submit(params={name: value})
