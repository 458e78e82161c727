"""An app whose payloads are trees. Each of its functions does what a node says:

  gate   waits for the file of that name     name   is added to the file `runs`
  fail   is the error to fail with           unless is a file that makes it succeed all the same
  fork   has `tasks`, `then` and `on_failure`, where each task is a node with its `options`
  line   is the final line to send as it is

Otherwise its output is its `value`, or for a `then` that value and the children's results.
"""

import base64
import json
import os
import time


def encode(value):
    return base64.b64encode(json.dumps(value).encode()).decode()


def as_request(node):
    return {"handler": "node", "payload": encode(node), **node.get("options", {})}


def as_value(result):
    return json.loads(base64.b64decode(result["output"])) if "output" in result else result


def reply_to(request):
    node = json.loads(base64.b64decode(request["payload"]))
    if "name" in node:
        with open(os.path.join(node.get("folder", ""), "runs"), "a") as runs:
            runs.write(f"{node['name']} {request['id']}\n")
    while "gate" in node and not os.path.exists(node["gate"]):
        time.sleep(0.002)
    if "fail" in node and not os.path.exists(node.get("unless", "")):
        return {"error": node["fail"]}
    if node.get("flaky") and request["attempt"] == 1:
        return {"error": "the first attempt fails"}
    if "line" in node:
        return node["line"]
    if fork := node.get("fork"):
        tasks = [as_request(task) for task in fork["tasks"]] * fork.get("times", 1)
        then = fork.get("then") is not None and as_request(fork["then"])
        return {"fork": {"tasks": tasks, "then": then or None,
                         "on_failure": fork.get("on_failure")}}
    value = node.get("value")
    if "results" in request:
        value = {"then": value, "results": [as_value(result) for result in request["results"]]}
    return {"output": encode(value)}


if __name__ == "__main__":
    with (open(os.environ["THREADMILL_REQUESTS"]) as requests,
          open(os.environ["THREADMILL_REPLIES"], "w", buffering=1) as replies):
        print(json.dumps({"ready": True, "handlers": [{"name": "node"}]}), file=replies)
        for line in map(json.loads, requests):
            print(json.dumps({"id": line["id"], **reply_to(line)}), file=replies)
