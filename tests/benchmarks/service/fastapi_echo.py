"""An echo on a thread pool, behind FastAPI. Raw bodies spare it validation and JSON."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from fastapi import FastAPI, Request, Response  # type: ignore[import]

pool = ThreadPoolExecutor(4)


def echo(payload: bytes) -> bytes:
    return payload


async def submit(request: Request) -> Response:
    output = await asyncio.get_running_loop().run_in_executor(pool, echo, await request.body())
    return Response(output, media_type="application/octet-stream")


app = FastAPI(openapi_url=None)
app.add_api_route("/v1/handlers/echo", submit, methods=["POST"])
