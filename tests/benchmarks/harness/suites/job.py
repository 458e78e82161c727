"""A real job from end to end: gzip of a folder of files, beside Celery and GNU parallel."""

import contextlib
import functools
import gzip
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from .. import celery, peers
from ..baselines import parallel, timed
from ..program import Figures, start
from ..report import Findings, Spread, number, table
from ..rounds import Plan
from ..server import BINARY, serve
from ..tools import SDK_PATH, BenchmarkError, progress
from ..turns import in_turn
from .service import PROGRAMS, THREADS

FILES = 2000
SMALLEST, LARGEST = 4 * 2**10, 2**20
BATCH = 64
SENDS_BYTES = ("--files-from", "-", "--out-name", "{dir}/{name}.gz")

# Writes FILE.gz beside each file.
Job = Callable[[], Figures]


def copy_headers(folder: Path) -> list[Path]:
    """An even sample of the system's, which building Threadmill needs thousands of."""
    found = sorted(path for path in Path("/usr/include").rglob("*")
                   if path.is_file() and SMALLEST <= path.stat().st_size <= LARGEST)
    return [Path(shutil.copyfile(found[i * len(found) // FILES], folder / f"{i}.h"))
            for i in range(FILES)]


def given_names(command: list[str], files: list[Path]) -> Job:
    return functools.partial(timed, command, "".join(f"{file}\n" for file in files))


@contextlib.contextmanager
def threadmill(handler: dict[str, object], files: list[Path], *flags: str) -> Iterator[Job]:
    with serve({"pools": {"default": {"core_size": THREADS}},
                "handlers": {"default": handler}}) as server:
        yield given_names([str(BINARY), "map", "--address", server.address, "--quiet", *flags],
                          files)


def sdk_workers(function: str) -> dict[str, object]:
    """On Celery's interpreter, so that they have the same zlib."""
    python = str(peers.python() / "bin" / "python")
    return {"worker": [python, "-m", "threadmill.worker", f"sdk_gzip:{function}"],
            "env": {"PYTHONPATH": f"{SDK_PATH}:{PROGRAMS}"}}


def checked(job: Job, files: list[Path]) -> float:
    """Returns the job's seconds, and removes its outputs."""
    seconds = job()["seconds"]
    for file in files:
        packed = Path(f"{file}.gz")
        if not packed.exists() or gzip.decompress(packed.read_bytes()) != file.read_bytes():
            raise BenchmarkError(f"{packed} is missing or wrong")
        packed.unlink()
    return seconds


def run(plan: Plan) -> Findings:
    progress(f"gzip of {FILES} files")
    with contextlib.ExitStack() as stack:
        enter = stack.enter_context
        folder = enter(tempfile.TemporaryDirectory())
        files = copy_headers(Path(folder))
        mib = sum(file.stat().st_size for file in files) / 2**20
        client = enter(celery.serving(PROGRAMS / "celery_gzip.py", THREADS, peers.python(),
                                      "threads"))

        def celery_job(size: int) -> Job:
            return functools.partial(enter(start([*client, folder, str(size)])).round, FILES)

        jobs = {
            "`threadmill map` of the files, a `gzip` for each":
                enter(threadmill({"command": ["gzip"]}, files, *SENDS_BYTES)),
            "`threadmill map` of the files, the SDK's workers":
                enter(threadmill(sdk_workers("compress"), files, *SENDS_BYTES)),
            "`threadmill map` of their names, the SDK's workers":
                enter(threadmill(sdk_workers("compress_file"), files)),
            "GNU parallel, a `gzip` for each file":
                given_names([*parallel(THREADS), "gzip", "--keep"], files),
            "GNU parallel with `-X`, many files for each `gzip`":
                given_names([*parallel(THREADS), "-X", "gzip", "--keep"], files),
            "Celery, a task for each file": celery_job(1),
            f"Celery, {BATCH} files a task": celery_job(BATCH),
        }
        found = in_turn({name: functools.partial(checked, job, files)
                         for name, job in jobs.items()}, plan.rounds)
    return Findings("A real job", [
        f"Compressing {FILES:,} files, of {number(mib)} MiB in all:",
        table(["What", "Seconds"], ((name, Spread.of(times)) for name, times in found.items()))])
