"""The command line of a worker."""

import argparse
import asyncio
import inspect
import os
import pkgutil
from typing import Any

from threadmill.worker import _printing
from threadmill.worker._runner import Runner


def main() -> None:
    parser = argparse.ArgumentParser("python3 -m threadmill.worker",
                                     description="Serves a function as a Threadmill worker.")
    parser.add_argument("function", metavar="MODULE:FUNCTION")
    parser.add_argument("--setup", metavar="MODULE:FUNCTION",
                        help="call this first, and give its result to each task as `context`")
    parser.add_argument("--threads", type=int, default=1,
                        help="for a plain function with `concurrency`: how many run at once")
    flags = parser.parse_args()
    if "THREADMILL_REQUESTS" not in os.environ:
        parser.error("the server starts this: threadmill serve --worker -- python3 -m "
                     f"threadmill.worker {flags.function}")
    _printing.redirect()
    function = pkgutil.resolve_name(flags.function)
    if not callable(function) or flags.threads < 1:
        parser.error(f"{flags.function} must be a function, and --threads at least 1")

    async def set_up() -> Any:
        return await context if inspect.isawaitable(context) else context

    async def serve() -> None:
        await Runner(function, await set_up()).serve_async()

    context = pkgutil.resolve_name(flags.setup)() if flags.setup else None
    if any(inspect.iscoroutinefunction(each) or inspect.isasyncgenfunction(each)
           for each in (function, type(function).__call__)):
        asyncio.run(serve())
    else:
        Runner(function, asyncio.run(set_up())).serve(flags.threads)


main()
