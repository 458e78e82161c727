"""Serves an app or a function as a warm worker: `python3 -m threadmill.worker MODULE:NAME`.

For a function it needs only the standard library. With `--connect` it is a remote worker, which
needs gRPC too.
"""

from threadmill.worker._output import PermanentError
from threadmill.worker._task import Task

__all__ = ["PermanentError", "Task"]
