"""A worker that does as it is told: its argument, and then each payload, is Python to run.

The script may set `reply` to an object, or to None for silence. By default the output is the pid.
"""

import base64
import json
import os
import sys
import time


def send(text):
    replies.write(text)
    replies.flush()


def answer(data):
    return {"output": base64.b64encode(data).decode()}


def await_file(name):
    while not os.path.exists(name):
        time.sleep(0.002)


def obey(script, reply, request=None):
    scope = {**globals(), "reply": reply, "request": request}
    exec(script, scope)
    if scope["reply"] is not None:
        send(json.dumps(scope["reply"]) + "\n")


sys.stdout.reconfigure(line_buffering=True)
replies = open(os.environ["THREADMILL_REPLIES"], "w")
requests = open(os.environ["THREADMILL_REQUESTS"])
obey(sys.argv[1], {"ready": True})
for request in map(json.loads, requests):
    obey(base64.b64decode(request["payload"]), answer(b"%d" % os.getpid()), request)
