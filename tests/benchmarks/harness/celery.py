"""A Celery worker and its Redis, on loopback."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .baselines import await_port, free_port
from .server import running


@contextlib.contextmanager
def serving(app: Path, workers: int, environment: Path, pool: str) -> Iterator[list[str]]:
    """`app` reads REDIS_URL. Yields the command that runs it as a client."""
    programs, port = environment / "bin", free_port()
    python = ["env", f"REDIS_URL=redis://127.0.0.1:{port}", str(programs / "python")]
    # Like a local pool, this Redis keeps nothing on disk.
    with tempfile.TemporaryDirectory() as folder, running([
            programs / "redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "",
            "--dir", folder, "--logfile", "log"]):
        await_port(port)
        with running([*python, "-m", "celery", "--quiet", f"--workdir={app.parent}",
                      f"--app={app.stem}", "worker", f"--pool={pool}", f"--concurrency={workers}",
                      "--loglevel=ERROR", "--without-gossip", "--without-mingle",
                      "--without-heartbeat"], has_children=True):
            yield [*python, str(app)]
