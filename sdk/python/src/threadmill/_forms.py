"""Reads a multipart/form-data payload."""

import contextlib
import email.parser
import email.policy
import json
import math
from dataclasses import dataclass

from threadmill.worker._output import InvalidInput


@dataclass(frozen=True)
class Part:
    content: bytes
    is_file: bool

    def readings(self) -> list[object]:
        """What it may mean: bytes, text, or the JSON in that text. The likeliest comes first."""
        found: list[object] = [self.content]
        with contextlib.suppress(ValueError, RecursionError):
            found.insert(1 if self.is_file else 0, text := self.content.decode("utf-8-sig"))
            found.append(json.loads(text, parse_constant=str, parse_float=_finite))
        return found


def _finite(text: str) -> float:
    if math.isinf(number := float(text)):
        raise ValueError(f"{text} is too large")
    return number


def is_form(content_type: str) -> bool:
    return content_type.lower().startswith("multipart/form-data")


def parts_of(payload: bytes, content_type: str) -> dict[str, list[Part]]:
    """By name. Several parts may have one name.

    `email` parses only the headers, since it would also take apart a file that is a message.
    """
    parse = email.parser.BytesHeaderParser(policy=email.policy.HTTP).parsebytes
    boundary = parse(f"Content-Type: {content_type}".encode()).get_boundary("")
    _, *pieces = (b"\r\n" + payload).split(b"\r\n--" + boundary.encode())
    if not boundary or not pieces or not pieces.pop().startswith(b"--"):
        raise InvalidInput("the payload is not a whole multipart form with that boundary")
    parts: dict[str, list[Part]] = {}
    for piece in pieces:
        head, _, content = piece.partition(b"\r\n\r\n")
        headers = parse(head.lstrip())
        name = headers.get_param("name", header="content-disposition")
        if not isinstance(name, str):
            raise InvalidInput("each part of the form needs a name")
        file_name = headers.get_filename()
        if file_name != "" or content:  # A browser sends such a part if no file was chosen.
            parts.setdefault(name, []).append(Part(content, file_name is not None))
    return parts
