"""The version in the first line of a Node worker."""

import os
import shutil

import pytest
from node_programs import runner, started

FILES = {
    "main.mjs": """import "./imported.mjs"; import "./required.cjs"; import "package";
                   import data from "./imported.json" with {type: "json"};
                   export const handle = () => data;""",
    "imported.mjs": "export const number = 1; //# sourceURL=renamed.js",
    "imported.json": "1",
    "required.cjs": "exports.number = require('./required.json') + require('./nested.cjs');",
    "required.json": "2",
    "nested.cjs": "module.exports = 3;",
    "setup.mjs": "export default () => import('./late.mjs');",
    "late.mjs": "export const number = 4;",
}
NOT_THE_USERS_CODE = {"unused.mjs": "", "node_modules/package/index.js": ""}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def change(path):
    path.write_text(path.read_text() + "\n")


def ready_line(command, folder):
    with started(command, cwd=folder) as worker:
        return worker.receive()


@pytest.fixture
def app(tmp_path):
    return write(tmp_path / "app", {**FILES, **NOT_THE_USERS_CODE})


@pytest.fixture
def version(node):
    return lambda folder, main="main.mjs": ready_line(
        runner(node, f"{main}:handle", "--setup", "setup.mjs"), folder)["version"]


def test_the_version_changes_with_each_loaded_file(app, version):
    seen = [version(app)]
    for name in FILES:
        change(app / name)
        seen.append(version(app))
        assert seen[-1] not in seen[:-1], name
    assert 0 < len(seen[0].encode()) <= 256


def test_the_same_code_has_the_same_version(app, version, tmp_path):
    first = version(app)
    for name in FILES:
        os.utime(app / name, (1, 1))
    for name in NOT_THE_USERS_CODE:
        change(app / name)
    assert version(app) == version(shutil.copytree(app, tmp_path / "elsewhere")) == first


def test_a_deploy_during_the_set_up_leaves_the_version_of_what_was_loaded(app, version):
    write(app, {"late.mjs": """import {appendFileSync, existsSync} from "node:fs";
        if (existsSync("deploy"))
          for (const name of ["imported.mjs", "nested.cjs"]) appendFileSync(name, " ");"""})
    first = version(app)
    (app / "deploy").touch()
    assert version(app) == first
    assert version(app) != first


def test_a_function_that_is_installed_as_a_package_has_a_version(app, version):
    main = "node_modules/ours/main.mjs"
    write(app, {main: "export const handle = () => {};"})
    first = version(app, main)
    change(app / main)
    assert version(app, main) != first


def test_a_program_that_calls_serve_has_a_version(app, node):
    (app / "node_modules/threadmill").symlink_to(node.folder / "node_modules/threadmill")
    write(app, {"program.mjs": """import {serve} from "threadmill/worker";
                                  import {handle} from "./main.mjs"; await serve(handle);"""})
    first = ready_line(["node", "program.mjs"], app)["version"]
    change(app / "imported.mjs")
    assert ready_line(["node", "program.mjs"], app)["version"] != first


def test_a_worker_that_may_not_use_the_inspector_starts_without_a_version(app, node):
    command = ["node", "--permission", "--allow-fs-read=*", "--allow-fs-write=*",
               *runner(node, "main.mjs:handle")]
    assert ready_line(command, app) == {"ready": True, "cancel": True}
