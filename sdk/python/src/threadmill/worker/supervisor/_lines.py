"""The local worker protocol, from the server's side. A bad line raises ValueError or TypeError."""

import json
import re
from binascii import b2a_base64
from dataclasses import dataclass
from typing import Any

from threadmill._wire import MESSAGES, duration
from threadmill.worker.supervisor._attempt import Attempt, error_of, shortened
from threadmill.worker.supervisor._settings import MOST_SLOTS, Settings

_LONGEST_PROGRESS_MESSAGE = 256
_LONGEST_RETRY_AFTER = 366 * 86400

_to_json = json.JSONEncoder().encode
_from_json = json.JSONDecoder().decode
_match_usual_reply = re.compile(rb'{"id":"([\w-]+)","output":"([\w+/=]*)"}').fullmatch
_match_fork_start = re.compile(rb'{"id":"([\w-]+)","fork":(?={)').match


@dataclass(frozen=True)
class Code:
    """What a Hello says of the code that a child has loaded."""

    version: str
    declaration: str


def request_line(group: list[Attempt]) -> bytes:
    """It takes the requests out of the attempts."""
    first = group[0]
    line = (b'{"batch":[%b]}\n' % b",".join([each.request for each in group]) if first.batch
            else first.request + b"\n")
    for attempt in group:
        attempt.request = b""
    return line


def prepare_request(attempt: Attempt) -> None:
    """Turns the whole payload into `request`. Doing so ahead shortens the child's wait for it."""
    # Encoding the whole request as a dict would take several times as long.
    assignment = attempt.assignment
    payload = b"".join(attempt.payload)
    attempt.payload.clear()
    params = assignment.params
    fields = (f'"id":{_to_json(attempt.task_id)},"handler":{_to_json(assignment.handler)},'
              f'"attempt":{assignment.attempt},"max_attempts":{assignment.max_attempts},'
              f'"params":{_to_json(dict(params)) if params else "{}"}')
    for name in "key", "content_type", "traceparent", "client":
        if text := getattr(assignment, name):
            fields += f',"{name}":{_to_json(text)}'
    start = fields.encode()
    if size := assignment.results_size:
        start, payload = b'%b,"results":%b' % (start, payload[:size]), payload[size:]
    attempt.request = b'{%b,"payload":"%b"}' % (start, b2a_base64(payload, newline=False))


def cancel_line(attempt: Attempt) -> bytes:
    return _to_json({"cancel": attempt.task_id}).encode() + b"\n"


def parse(line: bytes) -> dict[str, Any]:
    """A fork stays JSON text, which only the server reads. The SDK's runner writes it last."""
    if usual := _match_usual_reply(line):
        return {"id": usual[1].decode(), "output": usual[2]}
    if fork := _match_fork_start(line):
        return {"id": fork[1].decode(), "fork": line[fork.end():-1]}
    fields = _from_json(line.decode(errors="replace"))
    if not isinstance(fields, dict):
        raise ValueError("it is not a JSON object")
    return fields


def read_first(fields: dict[str, Any], settings: Settings) -> tuple[Code, int]:
    """Gives the child's code, and its number of slots."""
    if fields.get("ready") is not True:
        raise ValueError('its first line is not {"ready": true}')
    if settings.handler and "handlers" in fields:
        raise ValueError("an app names its own handlers, so leave out --handler")
    if settings.handler:
        fields["handlers"] = [{"name": settings.handler,
                               "content_type": "application/octet-stream"}]
    elif "handlers" not in fields:
        raise ValueError("a plain function needs --handler NAME")
    slots = settings.concurrency or fields.get("concurrency", 1)
    if not isinstance(slots, int) or not 1 <= slots <= MOST_SLOTS:
        raise ValueError(f"the app's concurrency is {slots!r}; it must be from 1 to {MOST_SLOTS}")
    declaration = {key: fields[key] for key in ("handlers", "schedules") if key in fields}
    text = json.dumps(declaration, ensure_ascii=False, separators=(",", ":"))
    return Code(str(fields.get("version", "")), text), slots


def error_in(fields: dict[str, Any]) -> Any:
    is_invalid = fields.get("invalid") is True
    error = error_of("INVALID_INPUT" if is_invalid else "WORKER_ERROR", str(fields["error"]),
                     permanent=is_invalid or fields.get("retryable") is False)
    if (seconds := fields.get("retry_after")) is not None:
        error.MergeFrom(MESSAGES["AttemptError"](
            retry_after=duration(min(max(seconds, 1e-6), _LONGEST_RETRY_AFTER))))
    return error


def progress_in(fields: dict[str, Any]) -> Any:
    if not 0 <= fields["progress"] <= 1:
        raise ValueError("its progress is not from 0 to 1")
    return MESSAGES["Progress"](
        fraction=fields["progress"],
        message=shortened(str(fields.get("message") or ""), _LONGEST_PROGRESS_MESSAGE))


def log_in(fields: dict[str, Any]) -> bytes:
    return str(fields["log"]).removesuffix("\n").encode(errors="replace") + b"\n"
