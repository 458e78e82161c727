"""A Celery app that compresses files, and a client: celery_gzip.py FOLDER FILES_A_TASK.

The client talks as driver/protocol.h describes. A round compresses each `.h` file of the folder.
"""

import gzip
import json
import os
import sys
import time
from pathlib import Path

from celery import Celery, group  # type: ignore[import]

app = Celery(broker=os.environ["REDIS_URL"], backend=os.environ["REDIS_URL"])
app.conf.worker_prefetch_multiplier = 256


def compress(paths: list[str]) -> None:
    for path in paths:
        Path(f"{path}.gz").write_bytes(gzip.compress(Path(path).read_bytes(), 6))


task = app.task(compress, name="compress")


def serve_rounds(folder: Path, size: int) -> None:
    paths = sorted(map(str, folder.glob("*.h")))
    task.delay([]).get()  # Waits for the workers.
    print("{}", flush=True)
    for _ in sys.stdin:
        start = time.monotonic()
        group(task.s(paths[i:i + size]) for i in range(0, len(paths), size))().get()
        print(json.dumps({"seconds": time.monotonic() - start}), flush=True)


if __name__ == "__main__":
    serve_rounds(Path(sys.argv[1]), int(sys.argv[2]))
