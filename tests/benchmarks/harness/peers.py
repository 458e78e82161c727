"""The service's larger peers. Each is fetched when a suite first asks for it."""

import shutil
from pathlib import Path

from .build import conda_environment
from .tools import ROOT, SOURCE, run

PYTHON_PACKAGES = ("python=3.13", "fastapi", "uvicorn", "uvloop", "httptools", "celery", "redis-py",
                   "hiredis", "redis-server")


def python() -> Path:
    """An environment with FastAPI, Celery and Redis. Debian's are years behind."""
    return conda_environment(ROOT / "build" / "benchmark-python", PYTHON_PACKAGES)


def apps() -> Path:
    """An environment with Celery, Redis and what the Python SDK needs."""
    return conda_environment(ROOT / "build" / "benchmark-apps", (
        "python", "celery", "redis-py", "hiredis", "redis-server", "grpcio", "protobuf", "msgspec"))


def redis() -> Path:
    """An environment with Redis alone."""
    return conda_environment(ROOT / "build" / "benchmark-redis", ("redis-server",))


def node() -> Path:
    """An environment with a Node.js that is new enough for the queues."""
    return conda_environment(ROOT / "build" / "benchmark-node", ("nodejs=22",))


def queues() -> Path:
    """A copy of queues/, with its npm packages."""
    folder = ROOT / "build" / "benchmark-queues"
    shutil.copytree(SOURCE / "queues", folder, dirs_exist_ok=True)
    lock, stamp = folder / "package-lock.json", folder / "installed.json"
    if not stamp.exists() or stamp.read_bytes() != lock.read_bytes():
        programs = node() / "bin"
        run(str(programs / "node"), programs / "npm", "ci", "--prefix", folder, "--ignore-scripts",
            "--no-audit", "--no-fund")
        shutil.copy(lock, stamp)
    return folder
