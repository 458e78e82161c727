"""Forks from each SDK: in a local worker, in a remote one and inline."""

import contextlib
import dataclasses
import json

import pytest
from backend import Backend
from harness import eventually
from programs import output
from remote import Program, Supervisor
from web import HTTP, ask

UPPER = {"command": ["tr", "a-z", "A-Z"], "env": {"LC_ALL": "C"}, "pool": "commands"}
TRACE, CALLER = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


@pytest.fixture
def forks(project):
    """The same project, with app_forks and its cases."""
    interpreter, cases = project.cases
    return dataclasses.replace(project, reference=project.reference.replace("tasks", "forks"),
                               cases=[interpreter, cases.replace("cases", "fork_cases")])


@pytest.fixture(params=["local", "remote"])
def served(request, serve, forks, tmp_path):
    """Starts a server whose app has one slot and a tiny queue. `flags` are a remote worker's."""
    module = forks.reference.removesuffix(":app")
    is_remote = request.param == "remote"
    app = ({"remote": True} if is_remote else
           {"worker": [*forks.worker, forks.reference], "working_dir": str(forks.folder),
            "env": forks.env})
    with contextlib.ExitStack() as stack:
        def start(*flags, **sections):
            pool = {"queue_capacity": 4, **({} if is_remote else {"core_size": 1})}
            server = serve({"pools": {"default": pool, "commands": {}}, "apps": {"main": app},
                            "handlers": {"upper": UPPER}, "limits": {"output_size": "16MiB"},
                            **sections})
            if is_remote:
                program = Program(forks.worker, module, forks.folder, forks.env)
                stack.enter_context(contextlib.closing(
                    Supervisor(program, tmp_path / "log", server.address, *flags, name="app")))
                server.await_log("worker connected")
            return server
        yield start


def test_tasks_fork_and_their_callers_follow_them(forks, served):
    forks.check("served", served())


def test_forks_run_inline(forks):
    forks.check("inline")


def test_a_task_and_its_caller_learn_the_clients_name(forks, served, tmp_path):
    files = {name: tmp_path / name for name in ("operator", "acme", "worker")}
    for name, file in files.items():
        file.write_text(f"{name}-token-0123456789\n")
    server = served("--token-file", files["worker"], auth={
        "token_file": str(files["operator"]), "worker_token_file": str(files["worker"]),
        "clients": {"acme": {"token_file": str(files["acme"])}}})
    forks.check("named_client", server, THREADMILL_TOKEN_FILE=str(files["acme"]))


def test_the_schemas_have_a_forks_result_and_leave_out_the_results_of_then(serve, forks):
    server = serve(None, ["--app", forks.reference, *HTTP], cwd=forks.folder, env=forks.env)
    api = json.loads(ask(server, "GET", "/openapi.json").body)

    def schema_in(part):
        name = part["content"]["application/json"]["schema"]["$ref"].split("/")[-1]
        return api["components"]["schemas"][name]
    total, squares, leaves = (api["paths"][f"/v1/handlers/{name}"]["post"]
                              for name in ("total", "squares", "leaves"))
    assert list(schema_in(total["requestBody"])["properties"]) == ["plus"]
    assert schema_in(squares["responses"]["200"])["items"]["type"] == "integer"
    assert schema_in(leaves["responses"]["200"])["type"] == "integer"


def test_a_plain_worker_forks_and_reads_the_results(serve, sdk):
    server = serve({"pools": {"default": {"core_size": 1}, "commands": {}}, "handlers": {
        "default": sdk.worker("forks"), "upper": UPPER,
        "fails": {"command": ["false"], "pool": "commands"}}})
    assert json.loads(output(server.submit(payload=b"ab"))) == ["then", "AB", "EXIT_CODE"]


def test_the_spans_of_children_are_below_their_parents_attempt(serve, python_project):
    bodies = []

    def attempts():
        return [span for body in bodies
                for span in json.loads(body)["resourceSpans"][0]["scopeSpans"][0]["spans"]
                if span["name"].startswith("attempt")]

    def tree_below(span_id):
        return sorted((span["name"].split()[1], tree_below(span["spanId"]))
                      for span in attempts() if span["parentSpanId"] == span_id)
    with Backend(lambda each: (bodies.append(each.body), each.answer(200, b"{}"))) as collector:
        server = serve({"tracing": {"endpoint": collector.url}}, ["--app", "app_forks:app", *HTTP],
                       cwd=python_project.folder, env=python_project.env)
        assert ask(server, "POST", "/v1/handlers/leaves", b'{"depth": 2}',
                   traceparent=f"00-{TRACE}-{CALLER}-01").body == b"4"
        eventually(lambda: len(attempts()) == 10)
    inner = ("leaves", [("leaves", []), ("leaves", []), ("total", [])])
    assert tree_below(CALLER) == [("leaves", [inner, inner, ("total", [])])]
    assert {span["traceId"] for span in attempts()} == {TRACE}
