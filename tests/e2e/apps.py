"""Apps whose code a test can change."""

import json
import sys
from pathlib import Path

from harness import eventually
from programs import output

SCRIPTED_APP = Path(__file__).with_name("scripted_app.py")


class App:
    def __init__(self, folder, name="shop"):
        self.name = name
        self.file = folder / f"{name}.json"
        self.version = 0

    def declare(self, functions, **rest):
        """`functions` has the settings of each, by name. Returns the app."""
        self.version += 1
        handlers = [{"name": name, **settings} for name, settings in functions.items()]
        draft = self.file.with_suffix(".draft")
        draft.write_text(json.dumps({"handlers": handlers, "version": str(self.version), **rest}))
        draft.replace(self.file)
        return self

    def entry(self, **keys):
        return {"worker": [sys.executable, "-ISB", str(SCRIPTED_APP), str(self.file)], **keys}

    def config(self, handlers=None, pool=None, **keys):
        """A configuration with only this app, on one thread unless `pool` says otherwise."""
        return {"pools": {"default": {"core_size": 1, **(pool or {})}},
                "apps": {self.name: self.entry(**keys)}, "handlers": handlers}

    def deploy(self, server, functions, **rest):
        """Replaces its workers with ones of new code, and waits for the server to follow."""
        eventually(lambda: all(each.ready for each in server.stats().workers))
        self.declare(functions, **rest)
        server.call("RestartWorkers", handler=self.name)
        eventually(lambda: set(handlers_of(server)) == set(functions))


def handlers_of(server):
    return {each.name: each for each in server.call("ListHandlers").handlers}


def seen(task):
    """The request as the worker saw it."""
    return json.loads(output(task))
