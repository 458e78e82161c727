"""A stand-in for a model on a GPU: a call costs 20 ms, and each item in it 0.2 ms more."""

import base64
import json
import os
import time


def predict(texts: list[str]) -> list[float]:
    time.sleep(0.020 + 0.0002 * len(texts))
    if "crash" in texts:  # As a fault in native code would.
        os.abort()
    return [len(set(text)) / max(len(text), 1) for text in texts]


with open(os.environ["THREADMILL_REPLIES"], "w", buffering=1) as replies, \
        open(os.environ["THREADMILL_REQUESTS"], "rb") as requests:
    print(json.dumps({"ready": True}), file=replies)
    for line in requests:
        request = json.loads(line)
        texts = {}
        for task in request.get("batch", [request]):
            try:
                texts[task["id"]] = base64.b64decode(task["payload"]).decode()
            except UnicodeDecodeError as error:
                print(json.dumps({"id": task["id"], "error": str(error), "retryable": False}),
                      file=replies)
        for task_id, score in zip(texts, predict(list(texts.values()))):
            output = base64.b64encode(b"%.2f" % score).decode()
            print(json.dumps({"id": task_id, "output": output}), file=replies)
