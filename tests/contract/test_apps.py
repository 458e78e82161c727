"""One worker program that serves many functions, each of which is a handler."""

import json

import pytest
from apps import App, handlers_of, seen
from harness import eventually, refused, state
from programs import failure, output, sh
from web import HTTP, ask, problem

FAIL = b"reply = {'error': 'no'}"
INVALID = b"reply = {'error': 'argument `to`: expected text', 'invalid': True}"
QUICKLY = {"initial_backoff": "1ms"}


@pytest.fixture
def app(tmp_path):
    return App(tmp_path)


def queue_while_paused(server, handlers, payload=b""):
    server.update(paused=True)
    tasks = [server.submit(handler, payload, wait=False) for handler in handlers]
    server.update(paused=False)
    return tasks


@pytest.mark.remote_too
def test_one_process_serves_every_function_and_is_told_about_each_task(serve, app, is_remote):
    server = serve(app.declare({"a": {"retry": {"max_attempts": 4}}, "b": {}}).config())
    first = seen(server.submit("a", key="acme\n\"", content_type="text/plain; charset=utf-8"))
    second = seen(server.submit("b"))
    assert first["pid"] == second["pid"]
    assert server.stats().workers[0].pid == (
        server.supervisor.process.pid if is_remote else first["pid"])
    assert [first[name] for name in ("handler", "attempt", "max_attempts", "key", "content_type")
            ] == ["a", 1, 4, "acme\n\"", "text/plain; charset=utf-8"]
    assert (second["handler"], second["max_attempts"]) == ("b", 1)
    assert list(server.stats().handlers) == ["a", "b"]


@pytest.mark.remote_too
def test_each_function_has_its_own_retries_time_out_breaker_and_metrics(serve, app, is_remote):
    server = serve(app.declare({
        "twice": {"retry": {"max_attempts": 2, **QUICKLY}}, "brief": {"timeout": "1ms"},
        "fragile": {"breaker": {"failures": 1, "probe_every": "1h"}}, "plain": {},
    }).config(kill_grace="1ms"))
    assert server.submit("twice", FAIL).attempt_count == 2
    assert server.submit("plain", FAIL).attempt_count == 1
    assert state(server.submit("brief", b"await_file('never')")) == "TIMED_OUT"
    server.submit("fragile", FAIL)
    assert list(server.stats().held_handlers) == ["fragile"]
    assert seen(server.submit("plain"))
    attempts = 'threadmill_attempts_total{{pool="default",handler="{}",reason="WORKER_ERROR"}}'
    metrics = server.metrics()
    assert [metrics[attempts.format(name)] for name in ("twice", "plain", "brief")] == [2, 1, 0]
    if not is_remote:  # A remote worker's processes are not the server's to count.
        assert metrics['threadmill_worker_starts_total{pool="default",handler="shop"}'] == 2


@pytest.mark.remote_too
def test_the_operators_settings_prevail_over_the_codes(serve, app):
    app.declare(dict.fromkeys("ab", {"retry": {"max_attempts": 9, **QUICKLY}}))
    server = serve(app.config({"a": {"app": "shop", "retry": {"max_attempts": 2}}},
                              retry={"max_attempts": 3}))
    assert [server.submit(name, FAIL).attempt_count for name in "ab"] == [2, 3]


@pytest.mark.remote_too
def test_invalid_input_is_not_retried_and_leaves_the_breaker_as_it_was(serve, app):
    app.declare({"a": {"retry": {"max_attempts": 5}}, "b": {"breaker": {"failures": 2}}})
    server = serve(app.config(), HTTP)
    task = server.submit("a", INVALID)
    assert (failure(task), task.attempt_count, task.log) == (("INVALID_INPUT", 0), 1, b"")
    response = ask(server, "POST", "/v1/handlers/a", INVALID)
    assert problem(response) == (422, "INVALID_INPUT")
    assert json.loads(response.body)["detail"] == "argument `to`: expected text"
    for payload in (INVALID, INVALID, FAIL, INVALID):
        server.submit("b", payload)
    assert not server.stats().held_handlers
    server.submit("b", FAIL)
    assert list(server.stats().held_handlers) == ["b"]


@pytest.mark.remote_too
def test_a_worker_chooses_the_delay_of_one_tasks_retry(serve, app):
    server = serve(app.declare({"a": {"retry": {"max_attempts": 2, **QUICKLY}}}).config())
    task = server.submit("a", b"reply = {'error': 'later', 'retry_after': 7200}", wait=False)
    eventually(lambda: state(server.get(task)) == "SCHEDULED")
    waiting = server.get(task)
    assert 7199 <= waiting.due_time.seconds - waiting.start_time.seconds < 7260
    assert seen(server.submit("a"))


@pytest.mark.remote_too
def test_a_batch_gathers_its_tasks_from_among_those_of_other_functions(serve, app):
    server = serve(app.declare({"many": {"batch": {"size": 8}}, "one": {}}).config())
    assert seen(server.submit("one"))
    tasks = queue_while_paused(server, ["many", "one", "many", "many"])
    assert [seen(server.result(task))["batch"] for task in tasks] == [3, None, 3, 3]


@pytest.mark.remote_too
@pytest.mark.local_only
def test_a_batch_that_waits_to_fill_holds_up_no_other_function(serve, app):
    server = serve(app.declare({"many": {"batch": {"size": 8, "wait": "1h"}}, "one": {}}).config())
    waiting = server.submit("many", wait=False)
    eventually(lambda: server.stats().active_count == 1)
    assert seen(server.submit("one"))
    assert seen(server.result(waiting))["batch"] == 1


@pytest.mark.remote_too
def test_a_concurrent_worker_holds_tasks_of_several_functions(serve, app):
    app.declare({"a": {}, "many": {"batch": {"size": 8}}}, concurrency=3)
    server = serve(app.config())
    tasks = queue_while_paused(server, ["a", "many", "a"], b"await_file('go')")
    eventually(lambda: server.stats().running_task_count == 3)
    (server.folder / "go").touch()
    assert [seen(server.result(task))["batch"] for task in tasks] == [None] * 3


@pytest.mark.remote_too
def test_an_app_declares_schedules_and_follow_ups(serve, app):
    app.declare({"a": {"on_end": "b"}, "b": {}},
                schedules=[{"name": "often", "handler": "a", "every": "1s"}])
    server = serve(app.config())
    assert [each.name for each in server.call("ListSchedules").schedules] == ["often"]
    follow_up = eventually(lambda: server.call("ListTasks", filter={"handler": "b"}).tasks)[0]
    server.result(follow_up)
    request = server.call("GetTask", id=follow_up.id, with_request=True).task.request
    assert request.content_type == "application/json"  # Its JSON is no valid Python.


@pytest.mark.local_workers
def test_a_rollout_adds_and_changes_functions(serve, app):
    server = serve(app.declare({"a": {}}).config(pool={"core_size": 2}))
    assert seen(server.submit("a"))["version"] == "1"
    app.deploy(server, {"a": {"retry": {"max_attempts": 2}}, "new": {"description": "It is."}})
    assert seen(server.submit("a"))["max_attempts"] == 2
    assert seen(server.submit("new"))["version"] == "2"
    assert handlers_of(server)["new"].description == "It is."


@pytest.mark.local_workers
@pytest.mark.parametrize("concurrency", [1, 2])
def test_a_task_whose_function_is_gone_waits_until_it_is_back(serve, app, concurrency):
    server = serve(app.declare({"a": {}, "b": {}}).config())
    server.update(paused=True)
    waiting, unwanted, other = (server.submit(name, wait=False) for name in "aab")
    app.deploy(server, {"b": {}}, concurrency=concurrency)
    server.update(paused=False)
    assert seen(server.result(other))["version"] == "2"
    with refused("NOT_FOUND", "UNKNOWN_HANDLER"):
        server.submit("a")
    assert (state(server.get(waiting)), server.get(waiting).attempt_count) == ("QUEUED", 0)
    eventually(lambda: server.stats().queue_depth == 2)
    assert state(server.cancel(unwanted)) == "CANCELLED"
    app.deploy(server, {"a": {}, "b": {}}, concurrency=concurrency)
    ended = server.result(waiting)
    assert (seen(ended)["version"], ended.attempt_count) == ("3", 1)


@pytest.mark.local_workers
@pytest.mark.stored_only
def test_a_server_exits_without_waiting_for_a_function_that_is_gone(serve, app, tmp_path):
    config = {**app.declare({"a": {}, "b": {}}).config(), "drain_timeout": "1h",
              "data_dir": str(tmp_path / "data")}
    server = serve(config)
    server.update(paused=True)
    waiting = server.submit("a", wait=False, content_type="text/x-kept")
    app.deploy(server, {"b": {}})
    assert server.terminate() == 0
    app.declare({"a": {}})
    assert seen(serve(config).result(waiting))["content_type"] == "text/x-kept"


@pytest.mark.local_workers
def test_a_new_function_goes_only_to_a_worker_that_has_it(serve, app):
    server = serve(app.declare({"a": {}}).config(pool={"core_size": 2}))
    eventually(lambda: [each.ready for each in server.stats().workers] == [True, True])
    # The second new worker never loads, so an old one stays.
    app.declare({"a": {}, "new": {}}, on_load=(
        "if os.path.exists('loaded'): time.sleep(3600)\nopen('loaded', 'w')"))
    restart = server.start("RestartWorkers", handler="shop")
    eventually(lambda: "new" in handlers_of(server))
    tasks = queue_while_paused(server, ["new"] * 6)
    assert {seen(server.result(task))["version"] for task in tasks} == {"2"}
    restart.cancel()


@pytest.mark.local_workers
def test_a_reload_adds_an_app_and_keeps_the_workers_of_the_other(serve, app, tmp_path):
    config = app.declare({"a": {}}).config()
    server = serve(config)
    pid = seen(server.submit("a"))["pid"]
    config["pools"]["other"] = {"core_size": 1}
    config["apps"]["other"] = App(tmp_path, "other").declare({"b": {}}).entry(pool="other")
    config["handlers"] = {"a": {"app": "shop", "retry": {"max_attempts": 7}}}
    server.reload(config)
    assert seen(server.submit("b"))["pid"] != pid
    again = seen(server.submit("a"))
    assert (again["pid"], again["max_attempts"]) == (pid, 7)


@pytest.mark.remote_too
def test_a_command_is_told_the_payloads_type_also_in_a_rerun(serve):
    script = 'printf %s "$THREADMILL_CONTENT_TYPE"; test -e ran || ! touch ran'
    server = serve({"handlers": {"default": sh(script)}}, HTTP)
    failed = server.submit(content_type="image/png")
    server.call("RerunTasks", filter={"ids": [failed.id]})
    [rerun] = [task for task in server.call("ListTasks").tasks if task.rerun_of]
    assert output(server.result(rerun)) == b"image/png"
    assert ask(server, "POST", "/v1/handlers/default", Content_Type="a/b; c=d").body == b"a/b; c=d"
    assert output(server.submit()) == b""
    for bad in ("a/b\r\nX: y", "a/" + "b" * 255):
        with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "content_type"):
            server.submit(content_type=bad)


def test_log_tasks_copies_each_line_of_a_tasks_log(serve):
    handlers = {"default": sh(r"printf 'one\r\n\033two' >&2")}
    server = serve({"handlers": handlers})
    server.submit()
    server.reload({"handlers": handlers, "log_tasks": True})
    task = server.submit()
    assert [(each["task"], each["line"]) for each in server.logged("task log")] == [
        (task.id, "one"), (task.id, "\x1btwo")]
