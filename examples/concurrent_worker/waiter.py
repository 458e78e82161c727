"""A stand-in for a crawler: each task waits for as many seconds as its payload says."""

import asyncio
import base64
import json
import os
from typing import TextIO

Request = dict[str, str]


async def fetch(request: Request) -> bytes:
    await asyncio.sleep(float(base64.b64decode(request["payload"])))
    return b"done"


async def serve(replies: TextIO) -> None:
    requests = asyncio.StreamReader(limit=1 << 27)
    await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(requests), open(os.environ["THREADMILL_REQUESTS"]))
    running: dict[str, asyncio.Task[bytes]] = {}

    def answer(task: asyncio.Task[bytes]) -> None:
        reply = {"id": task.get_name()}
        del running[task.get_name()]
        if task.cancelled():
            print("cancelled", task.get_name(), flush=True)
            reply["error"] = "cancelled"
        elif error := task.exception():
            reply["error"] = repr(error)
        else:
            reply["output"] = base64.b64encode(task.result()).decode()
        print(json.dumps(reply), file=replies)

    print(json.dumps({"ready": True, "cancel": True}), file=replies)
    async for line in requests:
        request = json.loads(line)
        if "cancel" not in request:
            running[request["id"]] = asyncio.create_task(fetch(request), name=request["id"])
            running[request["id"]].add_done_callback(answer)
        elif request["cancel"] in running:  # It may just have ended.
            running[request["cancel"]].cancel()


with open(os.environ["THREADMILL_REPLIES"], "w", buffering=1) as reply_fifo:
    asyncio.run(serve(reply_fifo))
