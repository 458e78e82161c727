"""Named clients: their tokens, what handlers learn of them, and what outlasts a server."""

import hashlib
import json

import pytest
from apps import App, seen
from backend import Backend
from clients import auth, caller, callers, listed
from harness import eventually, pb, refused, run, state
from programs import output, worker
from work_process import Work

SHOW_CLIENT = ["sh", "-c", "printf %s ${THREADMILL_CLIENT-none}"]
TELL_CLIENT = b"reply = answer(request.get('client', 'none').encode())"


def test_token_new_stores_a_digest_and_the_commands_work_for_a_client(serve, tmp_path):
    section = auth(tmp_path, acme={"handlers": ["echo"]}, beta={})
    (tmp_path / "acme").write_text("\ufeffolder")
    token = run("token", "new", tmp_path / "acme").stdout.decode().strip()
    digest = "sha256:" + hashlib.sha256(token.encode()).hexdigest()
    assert (tmp_path / "acme").read_text() == f"\ufeffolder\n{digest}\n" and len(token) == 64
    (tmp_path / "own").write_text(token)
    server = serve({"auth": section})
    with refused("UNAUTHENTICATED", "BAD_TOKEN"):
        caller(server, "acme", digest).stats()
    assert caller(server, "acme", "older").call("Stats").client == "acme"

    def cli(name, *arguments, **options):
        result = server.cli(*arguments, "--token-file", tmp_path / name, **options)
        return (result.stdout + result.stderr).decode()

    assert cli("own", "submit", "echo", input=b"one") == "one"
    assert cli("own", "map", "echo", "-q", input=b"a\nb\n") == "a\nb\n"
    assert cli("own", "map", "echo", "-q", tmp_path / "own") == token
    assert "not shown the pools' figures" in cli("own", "stats")
    cli("beta", "submit", "echo")
    tasks = cli("viewer", "task", "list", "--client", "acme", "--json").splitlines()
    assert [json.loads(line)["client"] for line in tasks] == ["acme"] * 4
    run("token", "new", tmp_path / "digests")
    assert "has only digests" in cli("digests", "stats")


def test_every_kind_of_handler_learns_the_clients_name(serve, tmp_path):
    (tmp_path / "worker").write_text("worker-token")
    with Backend(lambda call: call.answer(
            200, call.headers.get("Threadmill-Client", "none").encode())) as backend:
        server = serve({
            "auth": {**auth(tmp_path, acme={}), "worker_token_file": str(tmp_path / "worker")},
            "pools": {"far": {}}, "apps": {"far": {"remote": True, "pool": "far"}},
            "handlers": {"command": {"command": SHOW_CLIENT}, "worker": worker(),
                         "http": {"http": {"url": backend.url}}, "remote": {"app": "far"}}})
        work = Work(tmp_path, server.address, "far",
                    ["--token-file", "worker", "--handler", "remote", "--", *SHOW_CLIENT])
        try:
            for client, name in zip(callers(server, "acme", "admin"), (b"acme", b"none"),
                                    strict=True):
                for handler in ("command", "worker", "http", "remote"):
                    assert output(client.submit(handler, TELL_CLIENT)) == name, handler
        finally:
            work.close()


def test_what_a_worker_prints_beside_another_clients_task_is_in_neither_log(serve, tmp_path):
    server = serve({"auth": auth(tmp_path, acme={"show_logs": True}, beta={"show_logs": True}),
                    "pools": {"default": {"core_size": 1}},
                    "handlers": {"default": worker(concurrency=3, retry_neighbours=False)}})
    acme, beta = callers(server, "acme", "beta")
    held = acme.submit(payload=b"print('alone'); reply = None", wait=False)
    eventually(lambda: acme.get(held).log)
    other = beta.submit(payload=b"print('s3cret'); say(request['id'], log='own')")
    assert (other.log, acme.get(held).log) == (b"own\n", b"alone\n")
    beta.submit(payload=b"send('s3cret\\n'); reply = None")
    assert state(acme.result(held)) == "FAILED" and "s3cret" not in str(acme.get(held))


def test_the_workers_of_an_app_that_serves_clients_are_not_the_operator(serve, tmp_path):
    shop = App(tmp_path, "shop").declare({"order": {}, "pack": {}})
    office = App(tmp_path, "office").declare({"report": {}})
    server = serve({"auth": auth(tmp_path, acme={"handlers": ["order"]}), "pools": {"other": {}},
                    "apps": {"shop": shop.entry(), "office": office.entry(pool="other")}})
    acme, admin = callers(server, "acme", "admin")
    read_token = b"reply = answer(Path(os.environ['THREADMILL_TOKEN_FILE']).read_text().strip())"
    order = acme.submit("order", read_token)
    of_shop = caller(server, "", seen(order))
    started = of_shop.submit("pack")
    assert (started.client, listed(of_shop), listed(acme)) == ("app:shop", [started.id], [order.id])
    with refused("NOT_FOUND", "UNKNOWN_HANDLER"):
        of_shop.submit("report")
    of_office = caller(server, "", seen(admin.submit("report", read_token)))
    assert order.id in listed(of_office)
    invalid = acme.submit("order", b"reply = {'error': 'no such size', 'invalid': True}")
    assert (invalid.failure.reason, invalid.failure.message) == ("INVALID_INPUT", "no such size")


def test_the_journal_keeps_each_tasks_client(serve, tmp_path):
    config = {"auth": auth(tmp_path, acme={}, beta={}), "data_dir": str(tmp_path / "data")}
    server = serve(config)
    acme, beta = callers(server, "acme", "beta")
    tasks = [acme.submit(request_id="a"), acme.submit(wait=False, delay={"seconds": 3600})]
    other = beta.submit(request_id="a")
    server.crash()
    acme, beta = callers(serve(config), "acme", "beta")
    assert (listed(acme), listed(beta)) == ([task.id for task in tasks], [other.id])
    assert [client.submit(request_id="a").id for client in (acme, beta)] == [tasks[0].id, other.id]
    for task in tasks:
        with refused("NOT_FOUND", "UNKNOWN_TASK"):
            beta.cancel(task)


def test_sql_submits_for_a_client(database, replica, tmp_path):
    acme, beta = callers(replica({"auth": auth(tmp_path, acme={}, beta={})}), "acme", "beta")
    submit = (
        "SELECT threadmill_submit('default', 'echo', request_id => 'a', key => 'k', client => {})")
    ids = [database.sql(submit.format(name))[0][0] for name in ("'acme'", "'beta'", "NULL")]
    task = acme.result(pb.Task(id=ids[0]))
    assert (state(task), task.client, task.key, len(set(ids))) == ("SUCCEEDED", "acme", "acme", 3)
    assert beta.submit("echo", request_id="a").id == ids[1] and listed(beta) == [ids[1]]


def test_a_reload_adds_the_first_client(serve, tmp_path):
    section = auth(tmp_path, acme={})
    server = serve({"auth": {"admin_token_file": section["admin_token_file"]}})
    server.reload({"auth": section})
    assert server.logged("the queue's order is not fair until a restart")
    assert caller(server, "acme").submit().client == "acme"
    failure = server.reload({"auth": section, "pools": {"default": {"queue_order": "fair"}}},
                            "configuration not reloaded")
    assert "needs a restart" in failure["error"]


@pytest.mark.parametrize("config, message", [
    ("auth: {clients: {a: s3cret}}", "auth.clients.a needs a token_file"),
    ("auth: {clients: {'a:b': {token_file: f}}}", "is not a name"),
    ("auth: {token_file: f, clients: {a: {token_file: digest}}}", "shares a token with auth.token"),
    ("auth: {clients: {a: {token_file: short}}}", "has no digest on line 1"),
    ("auth: {clients: {a: {token_file: f, handlers: [ecko]}}}", 'has "ecko", but the handlers are'),
    ("auth: {clients: {a: {token_file: f, share: 0.5}}}", "write a percentage"),
    ("auth: {clients: {a: {token_file: f, share: 70%}, b: {token_file: g, share: 30%}}}",
     "brings the shares to 100%"),
    ("schedules: {s: {every: 1m, client: a}}", "is not among auth.clients"),
    ("pools: {default: {per_key: {keys: {a: {rate: 1/s}}}}}",
     "per_key.keys needs queue_order: fair"),
])
def test_a_bad_client_is_named(tmp_path, config, message):
    files = {"c.yaml": config, "f": "s3cret", "g": "other", "short": "sha256:abc",
             "digest": "SHA256:" + hashlib.sha256(b"s3cret").hexdigest().upper()}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    result = run("check", "c.yaml", cwd=tmp_path)
    assert result.returncode == 2
    assert message in result.stderr.decode() and b"s3cret" not in result.stderr
