"""Reads a multipart/form-data payload."""

import contextlib
import email.parser
import email.policy
import json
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
            found.append(json.loads(text, parse_constant=str))
        return found


def is_form(content_type: str) -> bool:
    return content_type.lower().startswith("multipart/form-data")


def parts_of(payload: bytes, content_type: str) -> dict[str, list[Part]]:
    """By name. Several parts may have one name."""
    head = f"Content-Type: {content_type}\r\n\r\n".encode()
    form = email.parser.BytesParser(policy=email.policy.HTTP).parsebytes(head + payload)
    if form.defects or not form.is_multipart():
        raise InvalidInput("the payload is not a whole multipart form with that boundary")
    parts: dict[str, list[Part]] = {}
    for part in form.iter_parts():
        name = part.get_param("name", header="content-disposition")
        content = part.get_payload(decode=True)
        if not isinstance(name, str) or not isinstance(content, bytes):
            raise InvalidInput("each part of the form needs a name, and content of its own")
        file_name = part.get_filename()
        if file_name != "" or content:  # A browser sends such a part if no file was chosen.
            parts.setdefault(name, []).append(Part(content, file_name is not None))
    return parts
