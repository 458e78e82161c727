"""An app in each SDK, served with `--app`, and called over HTTP and from that SDK."""

import base64
import json
import re
import subprocess

import pytest
from conftest import HERE, call
from harness import ROOT, eventually, run, state
from programs import await_line, failure, output
from web import ask

TOOLS = ROOT / "node_modules/.bin"
TSC = [TOOLS / "tsc", "--strict", "--module", "nodenext", "--target", "es2022", "--skipLibCheck",
       "--typeRoots", ROOT / "node_modules/@types"]


def submit(server, handler, value, **fields):
    return server.submit(handler, json.dumps(value).encode(), **fields)


def form_of(*parts):
    return b"".join(b"--edge\r\nContent-Disposition: form-data; %b\r\n\r\n%b\r\n" % part
                    for part in parts) + b"--edge--\r\n"


def test_functions_are_called_like_functions(serve, project):
    project.check("served", project.serve(serve, threads=2))


@pytest.mark.parametrize("case", ["inline", "wrong_definitions"])
def test_without_a_server(project, case):
    project.check(case)


def test_check_lists_the_app_and_runs_no_set_up(project, tmp_path):
    env = {**project.env, "SET_UP_LOG": str(tmp_path / "log")}
    shown = run("check", "--app", project.reference, cwd=project.folder, env=env).stdout.decode()
    assert "function add(a: integer, b: integer = 1)\n" in shown
    assert "schedule nightly (30 2 * * * Europe/Berlin)" in shown
    assert not (tmp_path / "log").exists()


def test_a_failed_import_shows_the_users_line(project):
    is_node = ".mjs" in project.reference
    (project.folder / ("broken.mjs" if is_node else "broken.py")).write_text("\nmissing()\n")
    done = run("serve", "--listen", "127.0.0.1:0", "--app",
               "broken.mjs:app" if is_node else "broken:app", cwd=project.folder, env=project.env)
    assert done.returncode == 2 and re.search(rb'broken(.mjs:2|.py", line 2)', done.stderr)
    assert b"importlib" not in done.stderr


def test_bad_input_names_the_argument_and_has_no_traceback(serve, project):
    server = project.serve(serve)
    for payload, named in [(b'{"a": "1"}', "`a`.*expected .?(int|number)"), (b"{}", "`a`"),
                           (b'{"a": 1, "c": 2}', r'[`"]c[`"]'), (b"[]", "expected .?object"),
                           (b"{", "not valid JSON"), (b'{"\xff": 1}', "not valid JSON")]:
        task = server.submit("add", payload)
        assert (failure(task)[0], task.log) == ("INVALID_INPUT", b"")
        assert re.search(named, task.failure.message), task.failure.message
    assert output(server.submit("add", b'\xef\xbb\xbf{"a": 1}\r\n')) == b"2"
    assert output(server.submit("nightly")) == b"null"
    task = submit(server, "fail", {"how": "nan"})
    assert (failure(task)[0], task.attempt_count) == ("WORKER_ERROR", 1)


def test_the_parts_of_a_form_are_the_arguments(serve, project):
    server = project.serve(serve)
    content = b"\r\n--edg\r\r\n\n" + bytes(range(256)) + b"\r\n"
    parts = [(b'name="file"; filename="a"\r\nContent-Type: message/rfc822', content),
             (b'name="name"', "7 é".encode()), (b'name="sizes"', b"16"),
             (b'name="urgent"', b"true")]

    def send(handler, body):
        response = ask(server, "POST", f"/v1/handlers/{handler}", body,
                       Content_Type="multipart/form-data; boundary=edge")
        return json.loads(response.body) if response.status == 200 else response.status
    assert send("upload", form_of(*parts)) == [
        base64.b64encode(content).decode(), "7 é", [16], True]
    parts[1:2] = [(b'name="name"', b"7"), (b'name="sizes"', b"8")]
    assert send("upload", form_of(*parts))[1:3] == ["7", [8, 16]]
    assert send("upload", form_of(*parts, (b'name="sizes"', b"1e999"))) == 422
    assert send("upload", form_of(*parts)[:-12]) == 422
    assert send("lengths", form_of((b'name="any"', b"123"))) == [3, 1]


def test_each_task_of_a_batch_has_its_own_outcome(serve, project):
    server = project.serve(serve)
    server.update(paused=True)
    tasks = [submit(server, "lengths", item, wait=False) for item in ("ab", 5, "", "c")]
    server.update(paused=False)
    first, invalid, empty, last = map(server.result, tasks)
    assert (output(first), output(last), first.log) == (b"[2,3]", b"[1,3]", b"batch of 3\n")
    assert (failure(invalid)[0], invalid.log) == ("INVALID_INPUT", b"")
    assert empty.failure.message.endswith("Error: empty")


def test_under_concurrency_plain_async_and_batched_functions_run_together(serve, project):
    server = project.serve(serve, concurrency=8)
    waiting = server.submit("wait", wait=False)
    await_line(server, waiting)
    first = submit(server, "pairs", "a", wait=False)
    eventually(lambda: server.stats().running_task_count == 2)
    assert output(submit(server, "add", {"a": 1})) == b"2"
    assert output(submit(server, "pairs", "b")) == output(server.result(first)) == b'"ab"'
    assert int(output(server.submit("release"))) == server.stats().workers[0].pid
    assert (server.result(waiting).log, server.get(first).log) == (b"waiting\n", b"pair\n")


def test_under_concurrency_a_cancel_ends_a_batchs_task_and_kills_no_worker(serve, project):
    server = project.serve(serve, concurrency=8, kill_grace="1h")
    running = [submit(server, "hold", number, wait=False) for number in range(2)]
    await_line(server, running[1])
    [worker] = server.stats().workers
    behind = submit(server, "hold", 2, wait=False)
    assert output(submit(server, "add", {"a": 1})) == b"2"
    assert [state(server.cancel(task)) for task in (behind, *running)] == ["CANCELLED"] * 3
    assert server.get(behind).log.count(b"holding") == 0
    assert int(output(server.submit("release"))) == worker.pid


def test_a_cancel_reaches_the_function_and_its_worker_stays(serve, project):
    server = project.serve(serve, kill_grace="1h")
    for handler in ["wait", "sleep"] if "mjs" not in project.reference else ["wait"]:
        task = server.submit(handler, wait=False)
        await_line(server, task)
        [worker] = server.stats().workers
        assert state(server.cancel(task)) == "CANCELLED"
    assert int(output(server.submit("release"))) == worker.pid


@pytest.mark.parametrize("checker", ["mypy", "pyright"])
def test_a_wrong_call_fails_pythons_type_checkers(python_project, checker, tmp_path):
    python = python_project.cases[0]
    command = {"mypy": [python, "-m", "mypy", "--strict", "--follow-imports=silent", "--cache-dir",
                        tmp_path],
               "pyright": [TOOLS / "pyright", "--pythonpath", python]}[checker]
    printed = subprocess.run([*command, "app_types.py"], cwd=python_project.folder, text=True,
                             capture_output=True).stdout
    lines = (HERE / "app_types.py").read_text().splitlines()
    wrong = {str(number) for number, line in enumerate(lines, 1) if line.endswith("# wrong")}
    assert set(re.findall(r"app_types.py:(\d+)(?::\d+ -|:) error", printed)) == wrong, printed


def test_a_wrong_call_fails_typescript(node_project):
    call(*TSC, "--noEmit", "app_types.mts", cwd=node_project.folder)


def test_a_generated_openapi_client_calls_the_app(serve, python_project, node_project):
    server = python_project.serve(serve)
    folder = node_project.folder
    (folder / "openapi.json").write_bytes(ask(server, "GET", "/openapi.json").body)
    call(TOOLS / "openapi-typescript", "openapi.json", "-o", "generated.d.ts", cwd=folder)
    call(*TSC, "generated_client.mts", cwd=folder)
    assert call("node", "generated_client.mjs", f"http://{server.http_address}",
                cwd=folder) == "passed\n"
