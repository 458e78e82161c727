"""Real remote workers, which serve model.py through the Python SDK."""

import contextlib
import os
import subprocess
import sys

from harness import ROOT

COMMAND = [sys.executable, "-B", "-m", "threadmill.worker", "model:encode", "--handler", "encode"]


@contextlib.contextmanager
def running(command, environment=None):
    """Yields the worker's process. The variables added here stand for the worker's image."""
    image = {"PATH": os.environ["PATH"], "PYTHONDONTWRITEBYTECODE": "1",
             "PYTHONPATH": f"{ROOT}/sdk/python/src:{ROOT}/tests/deploy"}
    with subprocess.Popen(command, env={**image, **(environment or {})}) as process:
        try:
            yield process
        finally:
            process.kill()
