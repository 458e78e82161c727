"""ledger_app.py LEDGER: an app that notes the id of each task that it starts, and echoes it.

A payload's first word is how many seconds the task takes, or else a file to wait for. Half of the
output is sent before that wait. It ignores cancels.
"""

import base64
import json
import os
import sys
import threading
import time

lock = threading.Lock()


def say(line):
    with lock:
        print(json.dumps(line), file=replies, flush=True)


def run(request):
    os.write(ledger, request["id"].encode() + b"\n")
    payload = base64.b64decode(request["payload"])
    first, second = (base64.b64encode(half).decode()
                     for half in (payload[:len(payload) // 2], payload[len(payload) // 2:]))
    say({"id": request["id"], "chunk": first, "log": "started"})
    wait = payload.split()[0]
    if wait.startswith(b"/"):
        while not os.path.exists(wait):
            time.sleep(0.02)
    else:
        time.sleep(float(wait))
    say({"id": request["id"], "log": "ended"})
    say({"id": request["id"], "output": second})


ledger = os.open(sys.argv[1], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
with (open(os.environ["THREADMILL_REQUESTS"]) as requests,
      open(os.environ["THREADMILL_REPLIES"], "w") as replies):
    say({"ready": True, "handlers": [{"name": "once"}, {"name": "again"}]})
    for line in requests:
        threading.Thread(target=run, args=[json.loads(line)], daemon=True).start()
