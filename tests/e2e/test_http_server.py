"""The HTTP API's connections, limits and guards."""

import contextlib
import http.client
import json
import re
import resource
import ssl
import subprocess

import pytest
from certificates import issue
from harness import PATIENCE, SANITIZED, eventually, run, state
from programs import count, only, sh
from web import CONNECT, HTTP, ask, connect, exchange, problem

POST = b"POST /v1/handlers/echo HTTP/1.1\r\nHost: localhost\r\n"
CLOSE = b"Connection: close\r\n"


@pytest.fixture
def server(serve):
    return serve(arguments=HTTP)


def statuses(answer):
    return [int(code) for code in re.findall(rb"HTTP/1.1 (\d+)", answer)]


def test_requests_on_one_connection_are_answered_in_turn_even_after_a_refusal(server):
    answer = exchange(server, POST + b"Content-Length: 3\r\n\r\none\r\n" +
                      POST.replace(b"echo", b"nope") + b"Content-Length: 3\r\n\r\nGET" +
                      b"HEAD /console.js HTTP/1.1\r\nHost: localhost\r\n\r\n" +
                      POST + CLOSE + b"Transfer-Encoding: Chunked\r\n\r\n"
                      b"1;x=y\r\nt\r\n2\r\nwo\r\n0\r\nTrailer: 1\r\n\r\n")
    assert statuses(answer) == [200, 404, 200, 200]
    assert b"\r\n\r\noneHTTP" in answer and answer.endswith(b"\r\n\r\ntwo") and len(answer) < 3000


def test_a_request_may_come_a_byte_at_a_time(server):
    with connect(server) as client:
        for byte in POST + CLOSE + b"Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n":
            client.send(bytes([byte]))
            server.stats()
        assert client.makefile("rb").read().endswith(b"\r\n\r\nhi")


def test_a_client_of_http_1_0_gets_events_without_chunks(server):
    answer = exchange(
        server, b"POST /v1/handlers/echo HTTP/1.0\r\nAccept: text/event-stream\r\n\r\n"
    )
    assert b"\r\n\r\nevent: task\n" in answer and answer.endswith(b"data: {}\n\n")


def test_a_body_is_asked_for_only_if_it_may_be_taken(server):
    expect = CLOSE + b"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n"
    with connect(server) as client:
        client.sendall(POST + expect % 2)
        assert client.recv(99) == b"HTTP/1.1 100 Continue\r\n\r\n"
        client.sendall(b"hi")
        assert client.makefile("rb").read().endswith(b"hi")
    assert statuses(exchange(server, POST + expect % 10**12)) == [413]
    assert statuses(exchange(server, POST.replace(b"echo", b"nope") + expect % 2)) == [404]
    assert statuses(exchange(server, POST.replace(b"/v1/handlers/echo", CONNECT.encode() + b"Stats")
                             + b"Content-Type: application/json\r\n" + expect % 10**7)) == [400]


def test_a_refusal_reaches_a_client_that_is_still_sending(server):
    assert problem(ask(server, "POST", "/v1/handlers/nope", bytes(20 << 20)))[0] == 404


@pytest.mark.parametrize(
    "request_bytes, status, words",
    [
        (b"\x16\x03\x01 hello\r\n\r\n", 400, b"not valid HTTP"),
        (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 400, b"gRPC"),
        (b"GET / HTTP/1.1\r\n\r\n", 400, b"Host"),
        (POST + b"X: " + b"x" * 40_000 + b"\r\n\r\n", 431, b"32768"),
        (POST + b"X: y\r\n" * 9000 + b"\r\n", 431, b"32768"),
        # Each read of 2 KiB ends just inside a name, where the parser's own count starts again.
        (
            (POST + b"X: ").ljust(2044, b"x") + (b"\r\nX: " + b"x" * 2043) * 99 + b"\r\n\r\n",
            431,
            b"32768",
        ),
        (
            POST
            + b"Transfer-Encoding: chunked\r\n\r\n"
            + b"1000\r\n%s\r\n" % bytes(4096) * 9
            + b"0\r\nX: "
            + b"x" * 70_000
            + b"\r\n\r\n",
            400,
            b"trailer",
        ),
        (POST + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nxx", 400, b"Content-Length"),
        (POST + b"Content-Length: -1\r\n\r\n", 400, b"Content-Length"),
        (
            POST + b"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
            400,
            b"Transfer-Encoding",
        ),
        (POST + b"Transfer-Encoding: gzip\r\n\r\n", 400, b"Transfer-Encoding"),
        (POST + b"Transfer-Encoding: chunked\r\n\r\nxyz\r\n", 400, b"chunk"),
        (POST + b"Transfer-Encoding: chunked\r\n\r\n1;" + b"x" * 400_000, 400, b"too long"),
        (POST + CLOSE + b"Content-Encoding: gzip\r\n\r\n", 415, b"Content-Encoding"),
        (POST + CLOSE + b"Threadmill-Timeout: 5\r\n\r\n", 400, b"Threadmill-Timeout is"),
        (POST + CLOSE + b"Threadmill-Priority: high\r\n\r\n", 400, b"Threadmill-Priority"),
        (POST + CLOSE + b"Threadmill-Key: \xff\r\n\r\n", 400, b"UTF-8"),
        (POST.replace(b"echo", b"%ff") + CLOSE + b"\r\n", 400, b"UTF-8"),
        (POST.replace(b"echo", b"echo?a=1&a=2") + CLOSE + b"\r\n", 400, b"twice"),
        (POST.replace(b"POST", b"PUT") + CLOSE + b"\r\n", 405, b"Allow: POST"),
        (POST.replace(b"v1", b"v2") + CLOSE + b"\r\n", 404, b"openapi.json"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_bad_request_is_told_what_is_wrong(server, request_bytes, status, words):
    answer = exchange(server, request_bytes)
    assert statuses(answer)[0] == status and words in answer
    assert not server.call("ListTasks").tasks


def test_an_upload_that_breaks_off_leaves_no_task(server):
    with connect(server) as client:
        client.sendall(POST + b"Content-Length: 200000\r\n\r\n" + bytes(100_000))
        eventually(lambda: count(server, "threadmill_spool_bytes"))
    eventually(lambda: not count(server, "threadmill_spool_bytes"))
    assert not server.call("ListTasks").tasks


def test_a_caller_that_leaves_with_input_unread_cancels_its_task(server):
    server.update(paused=True)
    with connect(server) as client:
        client.sendall(POST + b"\r\n" + POST + b"Content-Length: 40000\r\n\r\n" + bytes(40_000))
        [task] = eventually(lambda: server.call("ListTasks").tasks)
    assert state(server.result(task)) == "CANCELLED"


def test_a_connection_past_its_age_ends_with_the_next_response(serve):
    server = serve({"max_connection_age": "1s"}, HTTP)
    with contextlib.closing(http.client.HTTPConnection(server.http_address)) as client:
        def is_last():
            client.request("GET", "/openapi.json")
            response = client.getresponse()
            return response.read() and response.will_close
        eventually(is_last)


def test_a_reload_sets_how_long_a_connection_may_be_idle(serve):
    server = serve({"http_idle_timeout": "1h"}, HTTP)
    server.reload({"http_idle_timeout": "1ms"})
    assert statuses(exchange(server, POST + b"\r\n")) == [200]


def test_ten_thousand_waiting_or_watching_connections_add_no_thread(serve):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    server = serve({"pools": {"default": {"queue_capacity": "unbounded"}}}, HTTP)
    server.update(paused=True)
    watch = b"GET /v1/tasks/%s/events HTTP/1.0\r\n\r\n" % server.submit(wait=False).id.encode()
    threads, memory = count(server, "process_threads"), server.peak_memory()
    with contextlib.ExitStack() as stack:
        clients = []
        for i in range(10_000):
            clients.append(stack.enter_context(connect(server)))
            clients[i].sendall(watch if i % 2 else POST + CLOSE + b"Content-Length: 1\r\n\r\nx")
        eventually(lambda: server.stats().queue_depth == 5001)
        assert SANITIZED or server.peak_memory() - memory < 10_000 * 24 << 10
        assert count(server, "threadmill_http_connections") == 10_000
        assert count(server, "process_threads") <= threads
        server.update(paused=False)
        assert all(statuses(client.makefile("rb").read()) == [200] for client in clients)
    assert server.metrics()[
        'threadmill_http_requests_total{route="/v1/handlers/{handler}",code="200"}'] == 5000


def test_a_drain_answers_those_who_wait(serve, gate):
    server = serve(gate.config(), HTTP)
    with connect(server) as client, connect(server):
        client.sendall(POST.replace(b"echo", b"default") + b"Content-Length: 2\r\n\r\nhi")
        gate.await_arrivals(1)
        server.process.terminate()
        server.await_log("draining")
        gate.release()
        assert client.makefile("rb").read().endswith(b"hi")
        assert server.process.wait(PATIENCE) == 0


@pytest.mark.parametrize("listen", ["[::1]:0", "unix:http.sock"])
def test_curl_reaches_it_over_ipv6_and_a_unix_socket(serve, listen):
    server = serve(only(sh("rev")), ["--http-listen", listen])
    target = ["--unix-socket", "http.sock", "http://localhost"] if "unix" in listen else [
        f"http://{server.http_address}"]
    target[-1] += "/v1/handlers/default"
    assert (
        subprocess.check_output(
            ["curl", "-sSf", "--noproxy", "*", "-T", "-", "-X", "POST", *target],
            input=b"abc\n",
            cwd=server.folder,
        )
        == b"cba\n"
    )


def test_it_follows_the_rule_for_listening_beyond_loopback():
    assert b"http-listen" in run("serve", "--http-listen", "0.0.0.0:0").stderr


def test_tls_is_shared_with_grpc_and_is_reloaded(serve, tmp_path):
    authority = issue(tmp_path, "authority")
    first, second, client = (issue(tmp_path, name, authority) for name in ("a", "b", "client"))

    def config(identity):
        return {"tls": {"cert_file": str(identity.certificate), "key_file": str(identity.key),
                        "client_ca_file": str(authority.certificate)}}

    def served_by(*identity):
        context = ssl.create_default_context(cafile=authority.certificate)
        if identity:
            context.load_cert_chain(*identity)
        with contextlib.closing(
            http.client.HTTPSConnection(server.http_address, context=context)
        ) as to:
            to.request("POST", "/v1/handlers/echo", bytes(1 << 20), {"Host": "any.example"})
            name = to.sock.getpeercert()["subject"][0][0][1]
            assert to.getresponse().read() == bytes(1 << 20)
        return name
    server = serve(config(first), HTTP)
    assert served_by(*client) == "a"
    server.reload(config(second))
    assert served_by(*client) == "b"
    for stranger in ((), issue(tmp_path, "stranger")):
        with pytest.raises(OSError):
            served_by(*stranger)
    assert b"use https" in exchange(server, POST + b"\r\n")


def test_each_token_may_do_what_its_file_allows(serve, tmp_path):
    keys = {"viewer": "viewer_token_file", "client": "token_file", "admin": "admin_token_file"}
    for role in keys:
        (tmp_path / role).write_text(role)
    server = serve({"auth": {key: str(tmp_path / role) for role, key in keys.items()}}, HTTP)
    for role, expected in {
        "nobody": [401] * 5,
        "viewer": [404, 404, 403, 403, 403],
        "client": [404, 404, 200, 404, 403],
        "admin": [404, 404, 200, 404, 400],
    }.items():
        headers = {"Authorization": f"Bearer {role}", "Content_Type": "application/json"}
        assert [
            ask(server, *request, **headers).status
            for request in [
                ("GET", "/v1/tasks/x/output"),
                ("GET", "/v1/tasks/x/events"),
                ("POST", "/v1/handlers/echo"),
                ("DELETE", "/v1/tasks/x"),
                ("POST", CONNECT + "WakeTasks"),
            ]
        ] == expected
        stats = json.loads(ask(server, "POST", CONNECT + "Stats", **headers).body)
        assert stats.get("role", "ROLE_NOBODY") == f"ROLE_{role.upper()}"
    assert ask(server, "GET", "/v1/tasks/x").headers["WWW-Authenticate"] == "Bearer"
    assert ask(server, "GET", "/", Host="any.example").status == 200


def test_only_listed_origins_and_hosts_get_through(serve):
    server = serve(
        {"http_origins": ["HTTPS://App.example:443/"], "http_hosts": ["Jobs.example"]}, HTTP
    )
    own = f"http://{server.http_address}"
    for headers, status in [
            ({"Origin": own}, 200), ({"Origin": "https://app.example"}, 200),
            ({"Origin": "https://proxy.example", "Sec_Fetch_Site": "same-origin"}, 200),
            ({"Origin": "http://app.example"}, 403), ({"Origin": "null"}, 403),
            ({"Origin": "http://127.0.0.1:1"}, 403), ({"Sec_Fetch_Site": "same-site"}, 403),
            ({"Sec_Fetch_Site": "cross-site", "Sec_Fetch_Dest": "document"}, 403),
            ({"Host": "jobs.example:80"}, 200), ({"Host": "localhost:1"}, 200),
            ({"Host": "rebound.example"}, 403), ({"Host": "127.0.0.1.example"}, 403)]:
        assert ask(server, "POST", "/v1/handlers/echo", **headers).status == status, headers
    assert server.stats().completed_task_count == 5
    assert (
        ask(server, "GET", "/", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="document").status
        == 200
    )
    preflight = ask(server, "OPTIONS", "/v1/handlers/echo", Origin="https://app.example")
    assert (preflight.status, preflight.headers["Access-Control-Allow-Origin"]) == (
        204, "https://app.example")


def test_a_form_downloads_an_output_with_the_token_in_its_body(serve, tmp_path):
    (tmp_path / "tokens").write_text("s3/cret\n")
    server = serve({"auth": {"token_file": str(tmp_path / "tokens")}}, HTTP)
    ran = ask(server, "POST", "/v1/handlers/echo", b"saved", Authorization="Bearer s3/cret")
    path = f"/v1/tasks/{ran.headers['Threadmill-Task-Id']}/download"
    saved = ask(server, "POST", path, "filename=a.txt&access_token=s3%2Fcret")
    assert (saved.body, saved.headers["Content-Disposition"]) == (
        b"saved", 'attachment; filename="a.txt"')
    for form, status in (("filename=a", 401), ("filename=a&access_token=wrong", 401),
                         ("filename=a%0D%0Ab&access_token=s3%2Fcret", 400),
                         ("filename=a&access_token=s3%2Fcret%FF", 400),
                         ("filename=a&access_token=s3%2Fcret&x=" + "x" * 20_000, 400)):
        refusal = ask(server, "POST", path, form)
        assert problem(refusal)[0] == status and b"cret" not in refusal.body


def test_a_request_for_another_replica_is_refused(server):
    def pause(instance):
        return ask(server, "POST", CONNECT + "UpdatePool",
                   '{"pool": "default", "settings": {"paused": true}, "updateMask": "paused"}',
                   Content_Type="application/json", Threadmill_Instance=instance)
    assert problem(pause("another")) == (421, "OTHER_REPLICA")
    assert not server.stats().settings.paused
    assert pause(server.call("Stats").instance).status == 200
