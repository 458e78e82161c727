"""A worker that does as it is told: its argument, and then each payload, is Python to run.

The script may set `reply` to an object, or to None for silence. By default the output is the pid.
With batches or concurrency it also sees `batch`, and `held` has the ids that it has not answered.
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


def say(task_id, **line):
    send(json.dumps({"id": task_id, **line}) + "\n")


def chunk(data):
    return answer(data)["output"]


def obey(script, reply, request=None, batch=None):
    scope = {**globals(), "reply": reply, "request": request, "batch": batch}
    exec(script, scope)
    if scope["reply"] is not None:
        send(json.dumps({"id": request and request["id"], **scope["reply"]}) + "\n")
    elif request:
        held.append(request["id"])


sys.stdout.reconfigure(line_buffering=True)
held = []
replies = open(os.environ["THREADMILL_REPLIES"], "w")
requests = open(os.environ["THREADMILL_REQUESTS"])
obey(sys.argv[1], {"ready": True})
for line in map(json.loads, requests):
    if "cancel" in line:
        say(line["cancel"], log="cancelled")
        say(line["cancel"], error="cancelled")
        continue
    for request in line.get("batch", [line]):
        obey(base64.b64decode(request["payload"]), answer(b"%d" % os.getpid()), request,
             line.get("batch"))
