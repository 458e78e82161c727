"""An app that adds, with as many functions as $FUNCTIONS says, and its client.

The client talks as driver/protocol.h describes. It shares a round among the functions.
"""

import json
import os
import sys
import time

import threadmill

app = threadmill.App()


def add(a: int, b: int) -> int:
    return a + b


tasks = [app.task(name=f"add{number}")(add) for number in range(int(os.environ["FUNCTIONS"]))]


def serve_rounds() -> None:
    tasks[0].run(0, 0)  # Waits for the workers.
    print("{}", flush=True)
    for line in sys.stdin:
        count = int(line) // len(tasks)
        start = time.monotonic()
        for task in tasks:
            if list(task.map({"a": a, "b": 1} for a in range(count))) != list(range(1, count + 1)):
                sys.exit("a sum is wrong")
        print(json.dumps({"seconds": time.monotonic() - start}), flush=True)


if __name__ == "__main__":
    serve_rounds()
