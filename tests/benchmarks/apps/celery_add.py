"""A Celery app that adds, and its client, which talks as driver/protocol.h describes."""

import json
import os
import sys
import time

from celery import Celery

app = Celery(broker=os.environ["REDIS_URL"], backend=os.environ["REDIS_URL"])
app.conf.worker_prefetch_multiplier = 256


def add(a: int, b: int) -> int:
    return a + b


task = app.task(add, name="add")


def serve_rounds() -> None:
    task.delay(0, 0).get()  # Waits for the workers.
    print("{}", flush=True)
    for count in map(int, sys.stdin):
        start = time.monotonic()
        sent = [task.delay(a, 1) for a in range(count)]
        if [each.get() for each in sent] != list(range(1, count + 1)):
            sys.exit("a sum is wrong")
        print(json.dumps({"seconds": time.monotonic() - start}), flush=True)


if __name__ == "__main__":
    serve_rounds()
