"""Each SDK, built and installed outside the checkout. `./dev check sdk` has installed the tools."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import PATIENCE, ROOT
from web import HTTP

HERE = Path(__file__).parent
PYTHONS = {"debian": "/usr/bin/python3", "newest": str(ROOT / "build/sdk-python/bin/python")}


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Sdk:
    """`folder` has the SDK, and this folder's programs."""

    def __init__(self, folder, cases, worker, functions):
        self.folder, self.cases, self._worker, self._functions = folder, cases, worker, functions
        self.env = {"PATH": os.environ["PATH"], "PYTHONPATH": str(folder),
                    "GRPC_VERBOSITY": "error"}

    def worker(self, function, *flags, **keys):
        command = [*self._worker, f"{self._functions}:{function}",
                   "--setup", f"{self._functions}:load", *flags]
        return {"worker": command, "working_dir": str(self.folder), "env": self.env, **keys}

    def start(self, case, *servers, **env):
        env = {**self.env, "ADDRESSES": ",".join(server.address for server in servers), **env}
        return subprocess.Popen([*self.cases, case], cwd=self.folder, env=env, text=True,
                                stdout=subprocess.PIPE, stderr=subprocess.STDOUT)

    def finish(self, process):
        """A case prints only this, so a warning fails it too."""
        try:
            printed = process.communicate(timeout=2 * PATIENCE)[0]
        finally:
            process.kill()
        assert (printed, process.returncode) == ("passed\n", 0), printed[-3000:]

    def check(self, case, *servers, **env):
        self.finish(self.start(case, *servers, **env))


class PythonSdk(Sdk):
    @property
    def interpreter(self):
        return self.cases[0]

    def using(self, module):
        """The same SDK, with this module's cases or functions, and with installed libraries."""
        return PythonSdk(self.folder, [self.interpreter, f"{module}.py"],
                         [self.interpreter, "-m", "threadmill.worker"], module)


@pytest.fixture(scope="session")
def pythons(tmp_path_factory):
    """Debian's Python installs from a git URL, and the newest from the wheel."""
    source = tmp_path_factory.mktemp("repository")
    shutil.copytree(ROOT / "sdk/python", source / "sdk/python")
    call("sh", "-c", "git init -q && git add . && git -c user.name=t -c user.email=t commit -qm t",
         cwd=source)
    call(PYTHONS["debian"], "-m", "build", "--no-isolation", "--skip-dependency-check", "--wheel",
         source / "sdk/python")
    packages = {"debian": f"git+file://{source}#subdirectory=sdk/python",
                "newest": next(source.glob("sdk/python/dist/*.whl"))}
    made = {}
    for name, python in PYTHONS.items():
        folder = tmp_path_factory.mktemp(name)
        call(python, "-m", "pip", "install", "--no-index", "--no-deps", "--no-build-isolation",
             "--target", folder, packages[name], env={"PATH": os.environ["PATH"]})
        for file in (HERE / "cases.py", HERE / "functions.py", *HERE.glob("python_*.py")):
            shutil.copy(file, folder)
        # With -S the worker finds no gRPC.
        made[name] = PythonSdk(folder, [python, "cases.py"],
                               [python, "-S", "-m", "threadmill.worker"], "functions")
    return made


@pytest.fixture(scope="session")
def node(tmp_path_factory):
    folder = tmp_path_factory.mktemp("node")
    call("npm", "pack", "--pack-destination", folder, cwd=ROOT / "sdk/node")
    call("npm", "install", "--no-audit", "--prefer-offline", "--prefix", folder,
         *folder.glob("*.tgz"), cwd=folder)
    for file in ("cases.mjs", "functions.cjs"):
        shutil.copy(HERE / file, folder)
    return Sdk(folder, ["node", "cases.mjs"], [str(folder / "node_modules/.bin/threadmill-worker")],
               "functions.cjs")


@pytest.fixture(params=[*PYTHONS, "node"])
def sdk(request):
    if request.param == "node":
        return request.getfixturevalue("node")
    return request.getfixturevalue("pythons")[request.param]


@pytest.fixture(params=PYTHONS)
def python(request, pythons):
    return pythons[request.param]


@dataclass
class Project:
    """A folder with an SDK and the app."""

    folder: Path
    env: dict
    reference: str
    cases: list
    worker: list

    def serve(self, serve, threads=1, **keys):
        config = {"pools": {"default": {"core_size": threads}}, "apps": {"main": keys}}
        return serve(config, ["--app", self.reference, *HTTP], cwd=self.folder, env=self.env)

    def check(self, case, server=None, **env):
        env |= {**self.env, "THREADMILL_ADDRESS": server.address if server else "unix:/dev/null"}
        assert call(*self.cases, case, cwd=self.folder, env=env) == "passed\n"


@pytest.fixture(scope="session")
def python_project(pythons):
    sdk = pythons["newest"]  # Debian 12 has no msgspec.
    for file in HERE.glob("app_*.py"):
        shutil.copy(file, sdk.folder)
    env = {**sdk.env, "VIRTUAL_ENV": str(Path(sdk.interpreter).parents[1])}
    return Project(sdk.folder, env, "app_tasks:app", [sdk.interpreter, "app_cases.py"],
                   [sdk.interpreter, "-m", "threadmill.worker"])


@pytest.fixture(scope="session")
def node_project(node):
    for file in [*HERE.glob("app_*.mjs"), *HERE.glob("*.mts")]:
        shutil.copy(file, node.folder)
    for package in ("zod", "openapi-fetch"):
        (node.folder / "node_modules" / package).symlink_to(ROOT / "node_modules" / package)
    return Project(node.folder, node.env, "app_tasks.mjs:app", ["node", "app_cases.mjs"],
                   [str(node.folder / "node_modules/.bin/threadmill-worker")])


@pytest.fixture(params=["python", "node"])
def project(request):
    return request.getfixturevalue(f"{request.param}_project")
