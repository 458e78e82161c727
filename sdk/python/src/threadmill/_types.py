"""What the clients take and give."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import IO, TypedDict

Payload = bytes | str
Source = Payload | IO[bytes] | Iterable[bytes]


class ChildOptions(TypedDict, total=False):
    """The options that a task of a fork can have, with durations in seconds."""

    params: Mapping[str, str]
    content_type: str
    key: str
    priority: int
    timeout: float
    queue_timeout: float
    delay: float


class Options(ChildOptions, total=False):
    """The fields of `SubmitRequest`, and the caller's trace."""

    request_id: str
    traceparent: str


class TaskFilter(TypedDict, total=False):
    """A task matches if it meets every field. `states` are in lower case, as in `Task`."""

    pool: str
    handler: str
    states: Sequence[str]
    key: str
    request_id: str
    failure_reason: str
    parent_id: str
    client: str


@dataclass(frozen=True)
class Tls:
    """Paths of PEM files. With no `ca_file`, the usual public authorities are trusted."""

    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    server_name: str | None = None


@dataclass(frozen=True)
class Progress:
    fraction: float
    message: str


@dataclass(frozen=True)
class Children:
    """The children of a fork, without its `then`. `failed` counts all that ended otherwise."""

    total: int
    succeeded: int
    failed: int


@dataclass(frozen=True)
class Task:
    """`state` is in lower case, as in "timed_out". `reason` and `message` say why it failed.

    `progress` is what the latest attempt last reported, if anything. `parent_id` names the task
    whose fork made this one, and `children` is set once this one has forked.
    """

    id: str
    handler: str
    pool: str
    state: str
    reason: str
    message: str
    code: int
    attempt_count: int
    request_id: str
    key: str
    create_time: datetime
    end_time: datetime | None
    log: bytes = field(repr=False)
    progress: Progress | None = None
    parent_id: str = ""
    children: Children | None = None
    client: str = ""  # The named client whose task it is.


@dataclass(frozen=True)
class Output:
    """A piece of output. At offset 0 it starts again, as after a retry."""

    offset: int
    data: bytes


@dataclass(frozen=True)
class Log:
    data: bytes


Event = Task | Output | Log | Progress


@dataclass(frozen=True)
class Pool:
    """`run_state` is in lower case, as in "running". A `queue_capacity` of -1 is unbounded."""

    name: str
    run_state: str
    handlers: tuple[str, ...]
    pool_size: int
    largest_pool_size: int
    active_count: int
    running_task_count: int
    queue_depth: int
    scheduled_task_count: int
    completed_task_count: int
    rejected_task_count: int
    core_size: int
    max_size: int
    queue_capacity: int
    growth: str
    paused: bool
    durable: bool
    journal_id: str = ""  # Of a local pool whose server has a data_dir.
