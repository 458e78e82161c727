"""ledger_worker.py LEDGER: notes each task's id, and echoes it late. It ignores cancels."""

import json
import os
import sys
import threading

lock = threading.Lock()


def answer(request):
    with lock:
        print(request["id"], file=ledger, flush=True)
        reply = {"id": request["id"], "output": request["payload"]}
        print(json.dumps(reply), file=replies, flush=True)


with open(sys.argv[1], "a") as ledger, open(os.environ["THREADMILL_REPLIES"], "w") as replies:
    with open(os.environ["THREADMILL_REQUESTS"]) as requests:
        print('{"ready": true}', file=replies, flush=True)
        for line in map(json.loads, requests):
            for request in [] if "cancel" in line else line.get("batch", [line]):
                threading.Timer(0.3, answer, [request]).start()
