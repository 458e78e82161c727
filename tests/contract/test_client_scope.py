"""To a named client, another's task does not exist."""

import json
import re

import pytest
from clients import auth, callers, listed, outcome
from harness import ROOT, eventually, pb, refused, state
from threadmill.v1 import worker_pb2
from trees import fork, forking, leaf, submit, value
from web import CONNECT, HTTP, ask

HANDLERS = {"echo": {"builtin": "echo"}, "sleep": {"builtin": "sleep"},
            "fail": {"command": ["sh", "-c", "echo s3cret >&2; exit 3"], "on_end": "hook"},
            "hook": {"builtin": "echo"}}
USABLE = ["echo", "fail", "sleep"]
REQUEST_ID = "order-17"
GUESS = {"handler": "echo", "request_id": REQUEST_ID, "payload": b"mine", "wait": True}
HOUR = {"seconds": 3600}


@pytest.fixture
def server(serve, tmp_path):
    section = auth(tmp_path, acme={"handlers": USABLE}, beta={"handlers": USABLE},
                   open={"show_logs": True})
    schedules = {"yearly": {"cron": "0 0 1 1 *", "handler": "echo", "client": "acme"}}
    return serve({"auth": section, "handlers": HANDLERS, "schedules": schedules,
                  "pools": {"default": {"core_size": 2}}, "drain_timeout": "0s"}, HTTP)


def submitted(tasks, victim):
    """Whether the request id of `victim` gave a task of beta's own."""
    return all(task.id != victim and task.client == "beta" for task in tasks)


def by_filter(method):
    return lambda beta, id: outcome(lambda: beta.call(method, filter={"ids": [id]}))[0]


def plain(method, **fields):
    return lambda beta, id: outcome(lambda: beta.call(method, **fields))[0]


def work(beta, id):
    call = beta.channel.stream_stream("/threadmill.v1.WorkerService/Work")
    return outcome(lambda: list(call(iter([b""]), metadata=beta.stub.metadata)))[0]


def stream(beta, id):
    replies = beta.stub.SubmitStream(iter([pb.SubmitStreamRequest(items=[GUESS])]))
    return submitted([next(replies).results[0].task], id)


def figures(beta, id):
    stats = beta.call("Stats")
    return (stats.client, stats.spool_size,
            {field.name for pool in stats.pools for field, _ in pool.ListFields()}
            - {"name", "run_state", "handlers", "settings", "journal_id"})


NO_TASK = ("UNKNOWN_TASK", "there is no such task; its result is not retained, or it was never "
                           "accepted")
# For each method: what beta does with the id of acme's task, and what must come of it.
METHODS = {
    "Submit": (lambda beta, id: submitted([beta.submit(**GUESS)], id), True),
    "SubmitStream": (stream, True),
    "Run": (lambda beta, id: submitted([next(beta.run(**GUESS)).event.task], id), True),
    "GetTask": (lambda beta, id: outcome(lambda: beta.call(
        "GetTask", id=id, with_request=True, wait_timeout=HOUR)), NO_TASK),
    "CancelTask": (lambda beta, id: outcome(lambda: beta.call("CancelTask", id=id)), NO_TASK),
    "WatchTask": (lambda beta, id: outcome(lambda: list(beta.watch(pb.Task(id=id)))), NO_TASK),
    "ListTasks": (lambda beta, id: listed(beta, ids=[id]) + listed(beta, client="acme")
                  + listed(beta, key="acme") + listed(beta, handler="fail"), []),
    "Stats": (figures, ("beta", 0, set())),
    "ListHandlers": (lambda beta, id: [each.name for each in beta.call("ListHandlers").handlers],
                     USABLE),
    **{name: (by_filter(name), "NOT_ADMIN") for name in ("CancelTasks", "WakeTasks", "RerunTasks")},
    **{name: (plain(name), "NOT_ADMIN")
       for name in ("Shutdown", "UpdatePool", "RestartWorkers", "ListSchedules", "ListReplicas")},
    "RunSchedule": (plain("RunSchedule", name="yearly"), "NOT_ADMIN"),
    "Work": (work, "WRONG_TOKEN_KIND"),
}


def refusal(method, pattern, body=None):
    def call(beta, id):
        found = json.loads(ask(beta, method, pattern.format(id=id), body, **beta.headers).body)
        return found["reason"], found["detail"]
    return call, NO_TASK


def post(beta, id):
    response = ask(beta, "POST", "/v1/handlers/echo", b"mine", Idempotency_Key=REQUEST_ID,
                   **beta.headers)
    return response.body, response.headers["Threadmill-Task-Id"] != id


def connect(beta, id):
    replies = [ask(beta, "POST", CONNECT + method, json.dumps(body), **beta.headers,
                   Content_Type="application/json")
               for method, body in (("GetTask", {"id": id}), ("CancelTask", {"id": id}),
                                    ("ListTasks", {"filter": {"ids": [id]}}), ("Shutdown", {}))]
    return [reply.status for reply in replies], any(id.encode() in each.body for each in replies)


def described(beta, id):
    paths = json.loads(ask(beta, "GET", "/openapi.json", **beta.headers).body)["paths"]
    return sorted(re.findall(r"/v1/handlers/(\w+)", " ".join(paths)))


def static(path):
    return lambda beta, id: ask(beta, "GET", path, **beta.headers).body == ask(
        beta, "GET", path).body, True


DOWNLOAD = ("POST", "/v1/tasks/{id}/download")
ROUTES = {
    ("POST", "/v1/handlers/{handler}"): (post, (b"mine", True)),
    **{route: refusal(*route) for route in (
        ("GET", "/v1/tasks/{id}"), ("DELETE", "/v1/tasks/{id}"),
        ("GET", "/v1/tasks/{id}/output"), ("GET", "/v1/tasks/{id}/events"))},
    DOWNLOAD: refusal(*DOWNLOAD, b"filename=f&access_token=beta-token"),
    ("POST", CONNECT + "{method}"): (connect, ([404, 404, 200, 403], False)),
    ("GET", "/openapi.json"): (described, USABLE),
    **{("GET", path): static(path) for path in ("/", "/console.js", "/console.css", "/icon.svg")},
}


def test_no_method_or_route_reaches_another_clients_task(server):
    services = [*pb.DESCRIPTOR.services_by_name.values(),
                *worker_pb2.DESCRIPTOR.services_by_name.values()]
    assert set(METHODS) == {method.name for service in services for method in service.methods}
    table = (ROOT / "service/http/router.cc").read_text()
    assert set(ROUTES) == set(re.findall(r'\{"([A-Z]+)",\s*"(/[^"]*)"', table))

    acme, beta, admin = callers(server, "acme", "beta", "admin")
    running = acme.submit("sleep", b"1h", wait=False)
    eventually(lambda: state(acme.get(running)) == "RUNNING")
    tasks = [running, acme.submit("echo", b"theirs", request_id=REQUEST_ID), acme.submit("fail"),
             acme.submit("echo", wait=False, delay=HOUR), admin.submit("echo")]
    never_made = running.id + "999"
    for id in [*(task.id for task in tasks), never_made]:
        for name, (attempt, expected) in (METHODS | ROUTES).items():
            assert attempt(beta, id) == expected, (name, id)
    assert [state(admin.get(task)) for task in tasks] == [
        "RUNNING", "SUCCEEDED", "FAILED", "SCHEDULED", "SUCCEEDED"]
    assert acme.submit("echo", b"theirs", request_id=REQUEST_ID).id == tasks[1].id
    assert len(listed(beta)) == 1
    assert state(acme.cancel(running)) == "CANCELLED"


def test_keys_handlers_pages_and_the_servers_own_tasks_stay_with_their_client(server):
    acme, beta, admin, viewer = callers(server, "acme", "beta", "admin", "viewer")
    first = acme.submit("echo", key="beta")
    assert (first.client, first.key) == ("acme", "acme")
    assert outcome(lambda: acme.submit("hook")) == outcome(lambda: acme.submit("none")) == (
        "UNKNOWN_HANDLER", "there is no such handler; the handlers are echo, fail, sleep")
    disguised = admin.submit("echo", key="acme")
    others = [beta.submit("echo").id for _ in range(2)]
    failed = acme.submit("fail")
    [rerun] = admin.call("RerunTasks", filter={"client": "acme"}).ids
    tick = admin.call("RunSchedule", name="yearly").task
    own = [first.id, failed.id, rerun, tick.id]
    hooks = eventually(lambda: listed(admin, handler="hook")[1:] and listed(admin, handler="hook"))
    assert json.loads(admin.result(pb.Task(id=hooks[0])).output)["client"] == "acme"
    assert listed(acme) == listed(viewer, client="acme") == own
    assert disguised.client == "" and listed(beta) == others

    page = acme.call("ListTasks", page_size=1)
    assert page.next_page_token.strip("/") == first.id
    borrowed = beta.call("ListTasks", page_token=page.next_page_token)
    assert [task.id for task in borrowed.tasks] == others
    assert not acme.call("ListTasks", page_size=len(own)).next_page_token

    eventually(lambda: state(acme.get(tick)) == "SUCCEEDED")
    used = {series: value for series, value in server.metrics().items() if 'client="' in series}
    series = 'threadmill_client_{}_total{{pool="default",handler="{}",client="{}"{}}}'.format
    assert used[series("tasks", "echo", "acme", ',state="succeeded"')] == 2
    assert used[series("tasks", "fail", "acme", ',state="failed"')] == 2
    assert used[series("tasks", "fail", "beta", ',state="failed"')] == 0
    assert used[series("run_seconds", "fail", "acme", "")] > 0
    assert used[series("run_seconds", "fail", "beta", "")] == 0


def test_logs_and_error_texts_need_show_logs(server):
    acme, trusted, admin = callers(server, "acme", "open", "admin")

    def all_that_is_shown(client):
        task = client.submit("fail")
        batch = pb.SubmitStreamRequest(items=[{"handler": "fail", "wait": True}])
        events = ask(client, "GET", f"/v1/tasks/{task.id}/events", **client.headers).body
        posted = ask(client, "POST", "/v1/handlers/fail", **client.headers).body
        replies = [task, client.get(task), client.cancel(task), client.call("ListTasks"),
                   list(client.watch(task)), list(client.run(handler="fail")),
                   list(client.stub.SubmitStream(iter([batch])))]
        return task, [*("s3cret" in str(reply) for reply in replies),
                      *(b"czNjcmV0" in body for body in (events, posted))]

    task, shown = all_that_is_shown(acme)
    assert not any(shown) and not task.thread_name
    assert (task.failure.reason, task.failure.code) == ("EXIT_CODE", 0)
    assert admin.get(task).log == b"s3cret\n" and admin.get(task).failure.code == 3
    assert admin.get(task).failure.message != task.failure.message
    assert all(all_that_is_shown(trusted)[1])
    with refused("ALREADY_EXISTS", "REQUEST_ID_REUSED", acme.submit("echo", request_id="a").id):
        acme.submit("echo", b"other", request_id="a")


@pytest.mark.local_workers
def test_children_are_their_parents_clients_and_run_only_what_it_may(serve, tmp_path):
    handlers = {**HANDLERS, "chain": {"steps": ["hook", "hook"]}}
    section = auth(tmp_path, acme={"handlers": ["node", "chain", "echo"]}, beta={})
    server = serve(forking(auth=section, handlers=handlers, drain_timeout="0s"))
    acme, beta, admin = callers(server, "acme", "beta", "admin")
    parent = submit(acme, fork(leaf(1, options={"key": "beta"}), fork(leaf(2)), then=leaf(3)))
    chain = acme.submit("chain", b"through")
    assert (state(parent), chain.output) == ("SUCCEEDED", b"through")
    tasks = admin.call("ListTasks").tasks
    assert len(tasks) == 8 and {(task.client, task.key) for task in tasks} == {("acme", "acme")}
    assert len(listed(acme, parent_id=parent.id)) == 3
    assert listed(beta) == listed(beta, parent_id=parent.id) == []
    assert {outcome(lambda: beta.get(task)) for task in tasks} == {NO_TASK}

    assert state(submit(acme, fork(leaf(options={"handler": "echo"})))) == "SUCCEEDED"
    inward = fork(leaf(options={"handler": "hook"}))
    assert submit(acme, inward).failure.reason == "INVALID_FORK"
    assert state(submit(beta, inward)) == "SUCCEEDED"

    failed = submit(acme, fork(leaf(fail="s3cret")))
    assert failed.failure.reason == "CHILD_FAILED" and "s3cret" not in str(failed)
    [result] = value(submit(acme, fork(leaf(fail="s3cret"), on_failure="continue")))
    assert (result["state"], result["error"]) == ("FAILED", "")
