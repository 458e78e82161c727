"""The contract's messages. They are made from a descriptor, so any protobuf release will do."""

import dataclasses
from datetime import UTC
from importlib import resources
from typing import Any

from google.protobuf import descriptor_pb2, message_factory

from threadmill._types import Children, Options, Pool, Progress, Task, TaskFilter

_FILES = descriptor_pb2.FileDescriptorSet.FromString(
    resources.files("threadmill").joinpath("executor.binpb").read_bytes())
MESSAGES = {name.removeprefix("threadmill.v1."): made
            for name, made in message_factory.GetMessages(list(_FILES.file)).items()}


def duration(seconds: float) -> dict[str, int]:
    whole, nanos = divmod(round(seconds * 1e9), 10**9)
    return {"seconds": whole, "nanos": nanos}


def request_of(handler: str, options: Options) -> Any:
    fields: dict[str, Any] = {name: value for name, value in options.items()
                              if name != "traceparent"}
    for name in fields.keys() & {"timeout", "queue_timeout", "delay"}:
        fields[name] = duration(fields[name])
    return MESSAGES["SubmitRequest"](handler=handler, **fields)


def filter_of(fields: TaskFilter) -> Any:
    if isinstance(states := fields.get("states", ()), str):
        raise TypeError(f"states must be a list, as in [{states!r}]")
    names = ["TASK_STATE_" + each.upper() for each in states]
    return MESSAGES["TaskFilter"](**{**fields, "states": names})


def _word(message: Any, name: str, prefix: str) -> str:
    value = message.DESCRIPTOR.fields_by_name[name].enum_type.values_by_number.get(
        getattr(message, name))
    return str(value.name).removeprefix(prefix).lower() if value else "unknown"


def task_of(message: Any, log: bytes = b"") -> Task:
    failure = message.failure
    has_ended = message.HasField("end_time")
    progress = Progress(message.progress.fraction, message.progress.message)
    counts = message.children
    children = Children(counts.total, counts.succeeded, counts.failed)
    return Task(message.id, message.handler, message.pool, _word(message, "state", "TASK_STATE_"),
                failure.reason, failure.message, failure.code, message.attempt_count,
                message.request_id, message.key, message.create_time.ToDatetime(UTC),
                message.end_time.ToDatetime(UTC) if has_ended else None, message.log or log,
                progress if message.HasField("progress") else None, message.parent_id,
                children if message.HasField("children") else None, message.client)


def pool_of(message: Any) -> Pool:
    values = {each.name: getattr(message if hasattr(message, each.name) else message.settings,
                                 each.name) for each in dataclasses.fields(Pool)}
    return Pool(**values | {"run_state": _word(message, "run_state", "RUN_STATE_"),
                            "growth": _word(message.settings, "growth", "GROWTH_"),
                            "handlers": tuple(message.handlers)})
