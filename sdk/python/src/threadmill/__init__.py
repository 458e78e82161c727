"""Apps, and clients of a Threadmill server. `threadmill.worker` serves an app or a function."""

import pkgutil

from threadmill import aio, testing
from threadmill._app import App
from threadmill._callers import AsyncHandle, Handle
from threadmill._client import Client
from threadmill._errors import (
    ChildFailed,
    DeadlineExceeded,
    Disconnected,
    Error,
    OutputRestarted,
    Refused,
    TaskFailed,
)
from threadmill._types import Children, Event, Log, Options, Output, Pool, Progress, Task, Tls
from threadmill.worker._current import current_batch, current_task
from threadmill.worker._fork import Call, Fork, Then, call, fork
from threadmill.worker._output import InvalidInput, PermanentError, Retry

# Stubs that a program has generated for itself, as `threadmill.v1`, stay importable.
__path__ = pkgutil.extend_path(__path__, __name__)

__all__ = [
    "App", "AsyncHandle", "Call", "ChildFailed", "Children", "Client", "DeadlineExceeded",
    "Disconnected", "Error", "Event", "Fork", "Handle", "InvalidInput", "Log", "Options", "Output",
    "OutputRestarted", "PermanentError", "Pool", "Progress", "Refused", "Retry", "Task",
    "TaskFailed", "Then", "Tls", "aio", "call", "current_batch", "current_task", "fork", "testing",
]
