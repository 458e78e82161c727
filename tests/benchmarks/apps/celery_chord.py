"""A Celery app with a chord of additions, and its client, which talks as driver/protocol.h says."""

import json
import os
import sys
import time

from celery import Celery, chord

app = Celery(broker=os.environ["REDIS_URL"], backend=os.environ["REDIS_URL"])
app.conf.worker_prefetch_multiplier = 0  # No limit. With one, a full worker pauses for seconds.


def add(a: int, b: int) -> int:
    return a + b


def count_sums(results: list[int]) -> int:
    """How many are right."""
    return sum(result == a + 1 for a, result in enumerate(results))


child = app.task(add, name="add")
join = app.task(count_sums, name="count_sums")


def serve_rounds() -> None:
    child.delay(0, 0).get()  # Waits for the workers.
    print("{}", flush=True)
    for count in map(int, sys.stdin):
        start = time.monotonic()
        if chord([child.s(a, 1) for a in range(count)])(join.s()).get() != count:
            sys.exit("a sum is wrong")
        print(json.dumps({"seconds": time.monotonic() - start}), flush=True)


if __name__ == "__main__":
    serve_rounds()
