"""An app without the SDK. It declares what the JSON file in its first argument holds.

Each payload is Python, which may set `reply`. By default a task's output describes its request.
"""

import base64
import json
import os
import sys
import time
from pathlib import Path

declaration = json.loads(Path(sys.argv[1]).read_text())
exec(declaration.pop("on_load", ""))


def await_file(name):
    while not os.path.exists(name):
        time.sleep(0.005)


def answer(value):
    return {"output": base64.b64encode(json.dumps(value).encode()).decode()}


with (open(os.environ["THREADMILL_REQUESTS"]) as requests,
      open(os.environ["THREADMILL_REPLIES"], "w", buffering=1) as replies):
    print(json.dumps({"ready": True, **declaration}), file=replies)
    for line in map(json.loads, requests):
        batch = line.get("batch", [line])
        for request in batch:
            reply = answer({**request, "pid": os.getpid(), "version": declaration["version"],
                            "batch": len(batch) if "batch" in line else None})
            exec(base64.b64decode(request["payload"]))
            print(json.dumps({"id": request["id"], **reply}), file=replies)
