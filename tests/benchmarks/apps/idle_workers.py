"""idle_workers ADDRESS APP COUNT: that many remote workers in one process, which run no task.

Each is the SDK's own stream, with its own connection, heartbeats and redial policy, but no child.
"""

import asyncio
import json
import resource
import sys

from threadmill.worker.supervisor._alarm import Alarm
from threadmill.worker.supervisor._attempts import Attempts
from threadmill.worker.supervisor._lines import Code
from threadmill.worker.supervisor._link import Link
from threadmill.worker.supervisor._settings import Settings

CODE = Code(version="1", declaration=json.dumps({"handlers": [{"name": "idle"}]}))


async def stay_connected(settings: Settings) -> None:
    alarm = Alarm()
    attempts = Attempts(alarm.set_within)
    attempts.set_slot_count(1)
    link = Link(settings, attempts, alarm, attempts.take_response, say=lambda _: None)
    link.declare(CODE)
    await link.run()


async def main(address: str, app: str, count: str) -> None:
    settings = Settings([f"dns:///{address}"], app, handler=None, processes=1, concurrency=1,
                        token_file=None, tls=None, command=[], environment={})
    await asyncio.gather(*(stay_connected(settings) for _ in range(int(count))))


if __name__ == "__main__":
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    asyncio.run(main(*sys.argv[1:]))
