"""A warm worker that is slow to load and quick to answer. It scores the mood of a text."""

import base64
import json
import os
import time

time.sleep(2)  # Where a real model would read its weights.
WEIGHTS = {b"good": 1, b"great": 2, b"bad": -1, b"awful": -2}

with open(os.environ["THREADMILL_REPLIES"], "w") as replies, \
        open(os.environ["THREADMILL_REQUESTS"], "rb") as requests:
    print(json.dumps({"ready": True}), file=replies, flush=True)
    for line in requests:
        words = base64.b64decode(json.loads(line)["payload"]).lower().split()
        score = sum(WEIGHTS.get(word, 0) for word in words)
        output = json.dumps({"score": score, "pid": os.getpid()}).encode()
        print(json.dumps({"output": base64.b64encode(output).decode()}), file=replies, flush=True)
