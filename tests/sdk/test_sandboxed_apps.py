"""An app of each SDK runs in the sandbox with no settings, in a project that also holds secrets."""

import json
import os
import shutil

import pytest
from conftest import PYTHONS, call
from programs import failure, output

PYTHON_APP = """
import ssl, tempfile, threadmill
from shop import files

app = threadmill.App()

@app.task
def read(path: str) -> str:
    ssl.create_default_context()
    with tempfile.TemporaryFile():
        return files.read(path)
"""
NODE_APP = """
import { App } from "threadmill";
import { read } from "./shop/files.mjs";

export const app = new App();
app.task("read", ({ path }) => process.memoryUsage().rss && read(path));
"""


def check_project(serve, folder, files, arguments, env, **keys):
    for name, text in {**files, "admin-tokens": "secret\n", ".env": "KEY=secret\n"}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    config = {"apps": {"main": {"sandbox": True, **keys}}, "pools": {"default": {"core_size": 1}},
              "auth": {"admin_token_file": "admin-tokens"}, "data_dir": "data"}
    server = serve(config, arguments, cwd=folder, env={"PATH": os.environ["PATH"], **env})
    for name, text in files.items():
        task = server.submit("read", json.dumps({"path": name}).encode())
        assert json.loads(output(task)) == text
    for name in ("admin-tokens", ".env"):
        task = server.submit("read", json.dumps({"path": name}).encode())
        assert failure(task)[0] == "WORKER_ERROR"
        assert "ermission denied" in task.failure.message and "sandboxed" in task.failure.message


def test_python_in_a_virtual_environment(serve, pythons, tmp_path):
    call(PYTHONS["newest"], "-m", "venv", "--without-pip", "--system-site-packages",
         tmp_path / ".venv")
    [packages] = tmp_path.glob(".venv/lib/python*/site-packages")
    shutil.copytree(pythons["newest"].folder / "threadmill", packages / "threadmill")
    files = {"tasks.py": PYTHON_APP, "shop/__init__.py": "",
             "shop/files.py": "def read(path): return open(path).read()"}
    check_project(serve, tmp_path, files, ["--app", "tasks:app"],
                  {"VIRTUAL_ENV": str(tmp_path / ".venv")})


@pytest.mark.parametrize("arguments, keys", [
    (["--app", "tasks.mjs:app"], {}),
    ([], {"worker": ["node_modules/.bin/threadmill-worker", "tasks.mjs:app"]})])
def test_node_with_node_modules(serve, node, tmp_path, arguments, keys):
    shutil.copytree(node.folder / "node_modules", tmp_path / "node_modules", symlinks=True)
    files = {"tasks.mjs": NODE_APP, "package.json": "{}",
             "shop/files.mjs": 'import fs from "node:fs"; '
                               'export const read = (path) => fs.readFileSync(path, "utf8");'}
    check_project(serve, tmp_path, files, arguments, {}, **keys)
