"""Clients of a Threadmill server. `threadmill.worker` is the other side."""

import pkgutil

from threadmill import aio
from threadmill._client import Client
from threadmill._errors import (
    DeadlineExceeded,
    Disconnected,
    Error,
    OutputRestarted,
    Refused,
    TaskFailed,
)
from threadmill._types import Event, Log, Options, Output, Pool, Progress, Task, Tls

# Stubs that a program has generated for itself, as `threadmill.v1`, stay importable.
__path__ = pkgutil.extend_path(__path__, __name__)

__all__ = [
    "Client", "DeadlineExceeded", "Disconnected", "Error", "Event", "Log", "Options", "Output",
    "OutputRestarted", "Pool", "Progress", "Refused", "Task", "TaskFailed", "Tls", "aio",
]
