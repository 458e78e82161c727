"""Serves an app or a function as a warm worker: `python3 -m threadmill.worker MODULE:NAME`.

For a function it needs only the standard library. With `--connect` it is a remote worker, which
needs gRPC too.
"""

from threadmill._errors import ChildFailed
from threadmill.worker._fork import call, fork
from threadmill.worker._output import PermanentError
from threadmill.worker._task import Task

__all__ = ["ChildFailed", "PermanentError", "Task", "call", "fork"]
