"""A worker as a user would write it: it decodes each payload, and encodes it again."""

import base64
import json
import os

with open(os.environ["THREADMILL_REQUESTS"]) as requests, \
        open(os.environ["THREADMILL_REPLIES"], "w") as replies:
    print(json.dumps({"ready": True}), file=replies, flush=True)
    for line in requests:
        payload = base64.b64decode(json.loads(line)["payload"])
        print(json.dumps({"output": base64.b64encode(payload).decode()}), file=replies, flush=True)
