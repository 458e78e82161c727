"""The version in a Python worker's first line. These tests play the server's side."""

import json
import os
import shutil
import subprocess

import pytest
from harness import PATIENCE

FILES = {
    "app/model.py": "import helper, library, installed\ndef predict(task): pass\n",
    "app/helper.py": "",
    "app/setting_up.py": "async def load(): import late\n",
    "app/late.py": "",
    "app/unused.py": "",
    "site-packages/library.py": "",
    "site-packages/installed/__init__.py": "from . import part\ndef predict(task): pass\n",
    "site-packages/installed/part.py": "",
}


@pytest.fixture
def root(tmp_path):
    for name, text in FILES.items():
        (tmp_path / "root" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "root" / name).write_text(text)
    return tmp_path / "root"


@pytest.fixture
def version(python, root, tmp_path):
    fifos = {f"THREADMILL_{name}": tmp_path / name for name in ("REQUESTS", "REPLIES")}
    for fifo in fifos.values():
        os.mkfifo(fifo)

    def version(function="model:predict", root=root):
        worker = subprocess.Popen(
            [python.interpreter, "-m", "threadmill.worker", function, "--setup", "setting_up:load"],
            cwd=root / "app", env={**fifos, "PYTHONPATH": f"{python.folder}:{root}/site-packages"})
        with open(fifos["THREADMILL_REPLIES"]) as replies, open(fifos["THREADMILL_REQUESTS"], "w"):
            line = json.loads(replies.readline())
        assert worker.wait(PATIENCE) == 0 and line["ready"]
        assert 0 < len(line["version"].encode()) <= 256
        return line["version"]
    return version


def edit(file):
    file.write_text(file.read_text() + "changed = True\n")


def test_the_same_code_has_the_same_version(version, root, tmp_path):
    first = version()
    os.utime(root / "app/model.py", (1, 1))
    edit(root / "app/unused.py")
    edit(root / "site-packages/library.py")
    assert version() == first == version(root=shutil.copytree(root, tmp_path / "moved"))


def test_the_version_changes_with_each_file_that_was_loaded(version, root):
    versions = {version()}
    for name in ("model", "helper", "setting_up", "late"):
        edit(root / f"app/{name}.py")
        versions.add(version())
    assert len(versions) == 5


def test_an_installed_package_counts_if_it_has_the_function(version, root):
    first = version("installed:predict")
    edit(root / "site-packages/installed/part.py")
    assert version("installed:predict") != first


def test_a_file_that_is_replaced_during_set_up_counts_as_it_was_loaded(version, root):
    (root / "app/setting_up.py").write_text(
        "def load(): open('helper.py', 'w').write('changed = True')\n")
    assert version() != version() == version()
