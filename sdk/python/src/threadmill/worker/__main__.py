"""The command line of a worker."""

import argparse
import asyncio
import inspect
import os
import pkgutil

from threadmill._app import App
from threadmill.worker import _printing
from threadmill.worker._process import exiting_on_error, watch_forks
from threadmill.worker._runner import Runner
from threadmill.worker._version import SourceRecorder
from threadmill.worker.supervisor import _settings


def main() -> None:
    parser = argparse.ArgumentParser("python3 -m threadmill.worker",
                                     description="Serves an app or a function to Threadmill.")
    parser.add_argument("function", metavar="MODULE:NAME")
    parser.add_argument("--setup", metavar="MODULE:FUNCTION",
                        help="call this first, and give its result to each task as `context`")
    parser.add_argument("--threads", type=int, default=1,
                        help="for a plain function with `concurrency`: how many run at once")
    _settings.add_flags(parser)
    flags = parser.parse_args()
    try:
        remote = _settings.from_flags(flags)
    except ValueError as error:
        parser.error(str(error))
    if remote:
        from threadmill.worker.supervisor._supervisor import supervise  # Only it needs gRPC.

        return asyncio.run(supervise(remote))
    if "THREADMILL_REQUESTS" not in os.environ:
        parser.error("the server starts this: threadmill serve --worker -- python3 -m "
                     f"threadmill.worker {flags.function}\n"
                     "or, for a remote worker, add --connect ADDRESS --app NAME")
    watch_forks()
    _printing.redirect()
    sources = SourceRecorder(filter(None, [flags.function, flags.setup]))
    function = pkgutil.resolve_name(flags.function)
    if isinstance(function, App):
        from threadmill.worker._app_runner import AppRunner  # Only an app needs msgspec.

        if flags.setup or flags.threads != 1:
            parser.error("an app has @app.setup for --setup, and concurrency for --threads")
        return AppRunner(function).serve(sources.finish)
    if not callable(function) or flags.threads < 1:
        parser.error(f"{flags.function} must be an app or a function, and --threads at least 1")

    async def set_up() -> Runner:
        ready = await context if inspect.isawaitable(context) else context
        return Runner(function, ready, sources.finish())

    async def serve() -> None:
        await (await set_up()).serve_async()

    context = pkgutil.resolve_name(flags.setup)() if flags.setup else None
    if any(inspect.iscoroutinefunction(each) or inspect.isasyncgenfunction(each)
           for each in (function, type(function).__call__)):
        # Closing the loop waits for its tasks and threads, so an error must exit before that.
        with asyncio.Runner() as loop, exiting_on_error():
            loop.run(serve())
    else:
        asyncio.run(set_up()).serve(flags.threads)


with exiting_on_error():
    main()
