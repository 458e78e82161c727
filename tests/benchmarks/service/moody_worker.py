"""An echo worker that dies on the payload `crash`, and hangs on `slow`."""

import base64
import json
import os
import time

with open(os.environ["THREADMILL_REQUESTS"]) as requests, \
        open(os.environ["THREADMILL_REPLIES"], "w") as replies:
    print(json.dumps({"ready": True}), file=replies, flush=True)
    for line in requests:
        payload = json.loads(line)["payload"]
        if base64.b64decode(payload) == b"crash":
            os._exit(3)
        if base64.b64decode(payload) == b"slow":
            time.sleep(60)
        print(json.dumps({"output": payload}), file=replies, flush=True)
