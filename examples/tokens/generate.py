"""A stand-in for a language model: it says the words of its payload backwards, one at a time."""

import base64
import json
import os
import time

with open(os.environ["THREADMILL_REPLIES"], "w", buffering=1) as replies, \
        open(os.environ["THREADMILL_REQUESTS"], "rb") as requests:
    print(json.dumps({"ready": True}), file=replies)
    for line in requests:
        request = json.loads(line)
        words = base64.b64decode(request["payload"]).split()
        for count, word in enumerate(reversed(words), 1):
            time.sleep(float(request["params"]["pause"]))
            token = base64.b64encode(word + b" ").decode()
            print(json.dumps({"chunk": token, "progress": count / len(words)}), file=replies)
        print(json.dumps({"output": ""}), file=replies)
