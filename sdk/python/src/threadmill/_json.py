"""Converts values to and from JSON by a type hint, and describes a hint as a JSON Schema."""

import json
import re
import sys
from collections.abc import Callable
from typing import Any

import msgspec

from threadmill._errors import ChildFailed
from threadmill.worker._output import is_numpy, plain_of


def _is_model(kind: object) -> bool:
    """If the app has not imported pydantic, nothing is one of its models."""
    base = getattr(sys.modules.get("pydantic"), "BaseModel", ())
    return isinstance(kind, type) and issubclass(kind, base)


def _encode_other(value: Any) -> object:
    if _is_model(type(value)):
        return msgspec.Raw(value.model_dump_json(round_trip=True))
    return value.to_json() if isinstance(value, ChildFailed) else plain_of(value)


def decode_other(kind: Any, value: object) -> object:
    if kind is object:
        return value
    if not _is_model(kind):
        raise NotImplementedError
    try:
        return kind.model_validate_json(msgspec.json.encode(value), by_alias=True, by_name=True)
    except sys.modules["pydantic"].ValidationError as error:
        faults = (": ".join(filter(None, [".".join(map(str, each["loc"])), each["msg"]]))
                  for each in error.errors())
        raise ValueError("; ".join(faults)) from None


_encode = msgspec.json.Encoder(enc_hook=_encode_other).encode


def _check_other(value: Any) -> object:
    if hasattr(value, "get_secret_value"):
        raise TypeError(f"pydantic would send a {type(value).__name__} as asterisks; use str")
    if _is_model(type(value)):
        return value.model_dump()
    return plain_of(value) if is_numpy(value, "generic") or is_numpy(value, "ndarray") else None


def encode(value: object) -> bytes:
    """It refuses NaN and infinity, which would become null, and pydantic's secrets."""
    text = _encode(value)
    if value is not None and (b"null" in text or b'"**********"' in text):
        plain = msgspec.to_builtins(value, enc_hook=_check_other, str_keys=True)
        json.dumps(plain, allow_nan=False)
    return text


def decoder_of(hint: object) -> Callable[[bytes], Any]:
    return msgspec.json.Decoder(hint, dec_hook=decode_other).decode


def schema_of(hint: object) -> dict[str, Any]:
    definitions: dict[str, Any] = {}

    def describe_other(kind: Any) -> dict[str, Any]:
        if kind is object:
            return {"title": "any"}  # msgspec takes an empty schema for none.
        if not _is_model(kind):
            raise TypeError(f"JSON cannot hold a value of type {kind.__name__}")
        model: dict[str, Any] = kind.model_json_schema(
            by_alias=kind.model_config.get("serialize_by_alias", False))
        definitions.update(model.pop("$defs", {}))
        return model
    (root,), own = msgspec.json.schema_components([hint], schema_hook=describe_other)
    if root.get("$ref") == "#/$defs/_Arguments":
        root = own.pop("_Arguments")
        del root["title"]
    return root | ({"$defs": definitions | own} if definitions or own else {})


def explain(error: Exception, whole: str) -> str:
    """Puts first the place that msgspec's message ends with."""
    if not isinstance(error, msgspec.ValidationError):
        return f"{whole} is not valid JSON: {error}"
    fault, _, place = str(error).partition(" - at `$")
    if not place and whole == "the payload":
        fault = re.sub("^Object missing required field", "missing argument", fault)
        fault = re.sub("^Object contains unknown field", "unknown argument", fault)
    if fault[1:2].islower():
        fault = fault[0].lower() + fault[1:]
    if whole == "the payload" and place.startswith("."):
        return f"argument `{place[1:]}: {fault}"
    return fault if "argument `" in fault else f"{whole}{place.removesuffix('`')}: {fault}"
