"""Starting, checking and reloading apps, and what the command line and HTTP show of them."""

import json
import os
import sys

import pytest
from apps import SCRIPTED_APP, App, handlers_of, seen
from harness import BINARY, eventually, run
from programs import output
from web import HTTP, ask

EMAIL = {
    "description": "Sends mail.",
    "input_schema": {
        "type": "object", "required": ["to"], "$defs": {"To": {"type": "string"}},
        "properties": {"to": {"$ref": "#/$defs/To"}, "copies": {"type": "integer", "default": 1},
                       "file": {"type": "string", "contentEncoding": "base64"}}},
    "output_schema": {"type": "array", "items": {"$ref": "#"}}}


@pytest.fixture
def app(tmp_path):
    return App(tmp_path)


def write_config(folder, config):
    (folder / "threadmill.yaml").write_text(json.dumps(config))
    return folder / "threadmill.yaml"


@pytest.fixture
def python(tmp_path, app):
    """A virtual environment whose Python notes its arguments, and then is `app`."""
    program = tmp_path / "venv/bin/python3"
    program.parent.mkdir(parents=True)
    program.write_text(f'#!/bin/sh\nARGUMENTS="$*" exec {sys.executable} -ISB {SCRIPTED_APP} '
                       f"{app.file}\n")
    program.chmod(0o755)
    return {**os.environ, "VIRTUAL_ENV": str(tmp_path / "venv")}


def test_check_and_handler_list_show_functions_arguments_and_schedules(serve, app, tmp_path):
    app.declare({"email": EMAIL}, schedules=[{"name": "night", "handler": "email", "every": "1h"}])
    arguments = "to: To, copies: integer = 1, file?: bytes"
    checked = run("check", write_config(tmp_path, app.config())).stdout.decode()
    assert f"function email({arguments})\nschedule night (every 1h)" in checked
    assert arguments in serve(app.config()).cli("handler", "list").stdout.decode()


@pytest.mark.parametrize("command", [["check"], ["serve", "--listen", "127.0.0.1:0", "--config"]])
def test_a_failed_import_prints_its_traceback_and_exits_with_2(app, tmp_path, command):
    app.declare({}, on_load="import torch")
    done = run(*command, write_config(tmp_path, app.config()))
    assert done.returncode == 2
    assert b"app shop cannot load: its worker exited with code 1; it printed:\nTraceback" in (
        done.stderr)
    assert done.stderr.endswith(b"No module named 'torch'\n")


def test_submit_sends_the_json_that_follows_its_flag(serve):
    script = 'printf "%s " "$THREADMILL_CONTENT_TYPE"; cat'
    server = serve({"handlers": {"show": {"command": ["sh", "-c", script]}}})
    for words in (["show", "--json", '{"a": 1}'], ['--json={"a": 1}', "show"]):
        assert server.cli("submit", *words).stdout == b'application/json {"a": 1}'
    assert json.loads(server.cli("submit", "--json", "show").stdout)["handler"] == "show"


def test_the_app_flag_uses_the_active_environment_without_the_servers_secrets(serve, app, python):
    app.declare({"a": {}})
    config = {"handlers": {"other": {"command": ["true"], "env": {"X": {"env": "SECRET"}}}}}
    server = serve(config, ["--app", "shop.tasks:app"],
                   env={**python, "SECRET": "1", "SETTING": "2", "THREADMILL_ADDRESS": "else:1"})
    found = json.loads(output(server.submit("a", b"reply = answer(dict(os.environ))")))
    assert found["ARGUMENTS"] == "-m threadmill.worker shop.tasks:app"
    assert found["SETTING"] == "2" and "SECRET" not in found
    assert found["THREADMILL_ADDRESS"].startswith("unix:")


def test_an_apps_workers_can_submit_but_not_administer(serve, app, tmp_path):
    auth = {}
    for name in ("token_file", "admin_token_file"):
        (tmp_path / name).write_text(name)
        auth[name] = str(tmp_path / name)
    config = app.declare({"a": {}}).config({"echo": {"builtin": "echo"}}, pool={"core_size": 2})
    server = serve({**config, "auth": auth}, HTTP)
    calls = (f"import subprocess\nreply = answer([subprocess.getoutput('{BINARY} ' + words) "
             "for words in ('submit echo --payload hello', 'shutdown')])")
    submitted, shut_down = json.loads(ask(server, "POST", "/v1/handlers/a", calls,
                                          Authorization="Bearer token_file").body)
    assert submitted == "hello" and "NOT_ADMIN" in shut_down


def test_reload_rolls_the_workers_and_keeps_the_old_code_after_a_broken_edit(serve, app, python):
    app.declare({"a": {}})
    server = serve(None, ["--app", "tasks:app", "--reload", "--core-size", "1"], env=python)
    assert seen(server.submit("a"))
    source = server.folder / "package/module.py"
    source.parent.mkdir()

    def edit(functions, **rest):
        app.declare(functions, **rest)
        source.write_text(f"version = {app.version}")
    for broken, error in [({"on_load": "1 / 0"}, "ZeroDivisionError"),
                          ({"schedules": [{"name": "s", "cron": "never"}]}, "schedules.s.cron")]:
        edit({"a": {}}, **broken)
        eventually(lambda: error in server.log_file.read_text())
        assert seen(server.submit("a"))["version"] == "1"
    edit({"a": {}}, on_load="if 'THREADMILL_DECLARE_ONLY' not in os.environ: time.sleep(3600)")
    server.await_log("rollout started")
    edit({"a": {}, "b": {}})
    eventually(lambda: "b" in handlers_of(server))
    assert seen(server.submit("b"))["version"] == "5"


def test_a_file_that_names_a_new_function_is_applied_once_the_code_has_it(serve, app):
    server = serve(app.declare({"a": {}}).config())
    config = {**app.config(), "schedules": {"s": {"every": "1h", "handler": "b"}}}
    assert '"b"' in server.reload(config, "configuration not reloaded")["error"]
    app.deploy(server, {"a": {}, "b": {}})
    assert [each.name for each in server.call("ListSchedules").schedules] == ["s"]


def test_openapi_has_an_operation_for_each_handler_that_the_caller_may_use(serve, app, tmp_path):
    (tmp_path / "tokens").write_text("secret")
    handlers = {"gzip": {"command": ["gzip"], "content_type": "application/gzip",
                         "params": {"level": {}}}}
    server = serve({**app.declare({"email": EMAIL}).config(handlers),
                    "auth": {"token_file": str(tmp_path / "tokens")}}, HTTP)
    assert b"email" not in ask(server, "GET", "/openapi.json").body
    api = json.loads(ask(server, "GET", "/openapi.json", Authorization="Bearer secret").body)
    email, gzip = (api["paths"][f"/v1/handlers/{name}"]["post"] for name in ("email", "gzip"))
    assert (email["operationId"], email["description"]) == ("call_email", "Sends mail.")
    schemas = api["components"]["schemas"]
    assert schemas["email.input"]["properties"]["to"] == {
        "$ref": "#/components/schemas/email.input.To"}
    assert schemas["email.input.To"] == {"type": "string"}
    assert schemas["email.output"]["items"] == {"$ref": "#/components/schemas/email.output"}
    form = email["requestBody"]["content"]["multipart/form-data"]["schema"]
    assert form["properties"]["file"] == {"type": "string", "format": "binary"}
    assert (gzip["parameters"][0]["name"], gzip["parameters"][0]["required"]) == ("level", True)
    assert list(gzip["responses"]["200"]["content"]) == ["application/gzip"]
