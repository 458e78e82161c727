"""Trees of tasks for forking_app.py."""

import collections
import json
import sys
from pathlib import Path

from programs import output

FORKING_APP = Path(__file__).with_name("forking_app.py")


def forking(pool=None, app=None, **sections):
    """A configuration with that app, on one thread unless `pool` says otherwise."""
    entry = {"worker": [sys.executable, "-ISB", str(FORKING_APP)], "kill_grace": "10ms",
             **(app or {})}
    pools = {"default": {"core_size": 1, **(pool or {})}, **sections.pop("pools", {})}
    return {"pools": pools, "apps": {"trees": entry}, **sections}


def fork(*tasks, then=None, on_failure=None, times=1, **node):
    return {"fork": {"tasks": tasks, "then": then, "on_failure": on_failure, "times": times},
            **node}


def leaf(value=None, **node):
    return {"value": value, **node}


def submit(server, node, **fields):
    return server.submit("node", json.dumps(node).encode(), **fields)


def value(task):
    return json.loads(output(task))


def counts(task):
    return task.children.total, task.children.succeeded, task.children.failed


def listed(server, **selection):
    tasks, token = [], ""
    while True:
        page = server.call("ListTasks", filter=selection, page_size=1000, page_token=token)
        tasks += page.tasks
        if not (token := page.next_page_token):
            return tasks


def runs(folder):
    """The ids of the tasks that ran each named node, once for each attempt."""
    ids = collections.defaultdict(list)
    path = folder / "runs"
    for line in path.read_text().splitlines() if path.exists() else []:
        name, task_id = line.split()
        ids[name].append(task_id)
    return ids
