"""A warm worker that answers with its payload in upper case."""

import base64
import json
import os

with open(os.environ["THREADMILL_REPLIES"], "w") as replies, \
        open(os.environ["THREADMILL_REQUESTS"], "rb") as requests:
    print(json.dumps({"ready": True}), file=replies, flush=True)
    for line in requests:
        output = base64.b64decode(json.loads(line)["payload"]).upper()
        print(json.dumps({"output": base64.b64encode(output).decode()}), file=replies, flush=True)
