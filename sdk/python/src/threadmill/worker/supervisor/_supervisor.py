"""The supervisor's process: its workers, its signals and its exit code."""

import asyncio
import signal
from typing import Any

from threadmill.worker import _process
from threadmill.worker.supervisor import _child
from threadmill.worker.supervisor._settings import Settings
from threadmill.worker.supervisor._stderr import Fatal, Stderr
from threadmill.worker.supervisor._worker import Worker


async def supervise(settings: Settings) -> None:
    """Ends the process at once, since closing the loop would wait for a name lookup."""
    _process.exit_now(SystemExit(await Supervisor(settings).run()))


class Supervisor:
    def __init__(self, settings: Settings) -> None:
        self._stderr = Stderr()
        self._workers = [Worker(settings, i, self._stderr) for i in range(settings.processes)]
        self._was_signalled = False
        self._exit_code = 0

    async def run(self) -> int:
        """Returns the exit code, once every worker has drained."""
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(self._on_unexpected_error)
        loop.add_signal_handler(signal.SIGCHLD, _child.reap)
        for number in signal.SIGTERM, signal.SIGINT:
            loop.add_signal_handler(number, self._on_signal)
        await asyncio.gather(*map(self._run_worker, self._workers))
        self._stderr.flush()
        return self._exit_code

    async def _run_worker(self, worker: Worker) -> None:
        try:
            await worker.run()
        except Fatal as error:
            self._stderr.say(str(error))
            self._exit_code = 1
            for each in self._workers:
                each.drain()

    def _on_signal(self) -> None:
        if self._was_signalled:
            self._stderr.say("killing the running tasks")
            self._exit_code = 1
        else:
            self._stderr.say("finishing the running tasks; a second signal kills them")
        for worker in self._workers:
            if self._was_signalled:
                worker.abort()
            else:
                worker.drain()
        self._was_signalled = True

    def _on_unexpected_error(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]
                             ) -> None:
        """A callback that has failed could leave attempts held, and their lease kept, for ever."""
        if "handle" in context:
            self._stderr.flush()
            _process.exit_now(context["exception"])
        loop.default_exception_handler(context)
