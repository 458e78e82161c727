"""A function's type hints, as conversions to and from JSON, and as JSON Schemas."""

import collections.abc
import copy
import functools
import inspect
import json
import math
import re
import sys
import typing
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from threadmill._forms import Part
from threadmill.worker._output import InvalidInput, PermanentError, is_numpy, plain_of

_STREAMS = {collections.abc.Iterator, collections.abc.Generator, collections.abc.Iterable,
            collections.abc.AsyncIterator, collections.abc.AsyncGenerator,
            collections.abc.AsyncIterable}


def _is_model(kind: object) -> bool:
    """If the app has not imported pydantic, nothing is one of its models."""
    base = getattr(sys.modules.get("pydantic"), "BaseModel", ())
    return isinstance(kind, type) and issubclass(kind, base)


def _encode_other(value: Any) -> object:
    if _is_model(type(value)):
        return msgspec.Raw(value.model_dump_json(round_trip=True))
    return plain_of(value)


def _decode_other(kind: Any, value: object) -> object:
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
    return msgspec.json.Decoder(hint, dec_hook=_decode_other).decode


def _schema_of(hint: object) -> dict[str, Any]:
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


def _explain(error: Exception, whole: str) -> str:
    """Puts first the place that msgspec's message ends with."""
    if not isinstance(error, msgspec.ValidationError):
        return f"the payload is not valid JSON: {error}"
    fault, _, place = str(error).partition(" - at `$")
    if not place and whole == "the payload":
        fault = re.sub("^Object missing required field", "missing argument", fault)
        fault = re.sub("^Object contains unknown field", "unknown argument", fault)
    if fault[1:2].islower():
        fault = fault[0].lower() + fault[1:]
    if whole == "the payload" and place.startswith("."):
        return f"argument `{place[1:]}: {fault}"
    return fault if "argument `" in fault else f"{whole}{place.removesuffix('`')}: {fault}"


def _item_of(hint: object) -> object:
    return next(iter(typing.get_args(hint)), Any)


class Signature:
    """It reads the hints when it is made, so every name in them must be defined by then."""

    def __init__(self, function: Callable[..., Any], *, is_batch: bool) -> None:
        hints = typing.get_type_hints(function, include_extras=True)
        self._signature = inspect.signature(function)
        self._is_batch = is_batch
        parameters = list(self._signature.parameters.values())
        named = [each for each in parameters if each.kind != each.VAR_KEYWORD]
        self._names = [each.name for each in named if each.kind == each.POSITIONAL_OR_KEYWORD]
        self._takes_any_name = len(named) < len(parameters)
        self.hints = {each.name: hints.get(each.name, Any) for each in named}

        output = hints.get("return", Any)
        self._output: object = output
        if is_batch:
            self._input = _item_of(self.hints[named[0].name])
            self._output = _without_exceptions(_item_of(output))
        else:
            self._input = msgspec.defstruct(
                "_Arguments", [_field_of(each, self.hints[each.name]) for each in named],
                kw_only=True, forbid_unknown_fields=not self._takes_any_name)
            if (typing.get_origin(output) or output) in _STREAMS:
                self._output = list[_item_of(output)]  # type: ignore[misc]
        self._decode_input = decoder_of(self._input)
        self.decode_output = decoder_of(self._output)

    def schemas(self) -> dict[str, Any]:
        return {"input_schema": _schema_of(self._input), "output_schema": _schema_of(self._output)}

    def payload_of(self, positional: tuple[Any, ...], named: Mapping[str, Any]) -> bytes:
        """For a caller. A wrong call is a TypeError, as it would be for the function itself."""
        if self._is_batch:
            if len(positional) != 1 or named:
                raise TypeError("a task of a function with batch takes one item")
            return self.payload_of_item(positional[0])
        arguments = dict(zip(self._names, positional, strict=False), **named)
        if len(arguments) != len(positional) + len(named):
            self._signature.bind(*positional, **named)  # It raises the usual error.
        return self.payload_of_item(arguments)

    def payload_of_item(self, item: object) -> bytes:
        """`item` is the named arguments, or for a function with `batch` one item."""
        payload = encode(item if self._is_batch or type(item) is dict else _as_dict(item))
        try:
            self._decode_input(payload)
        except msgspec.ValidationError as error:
            raise TypeError(self._explain_input(error)) from None
        return payload

    def decode_input(self, payload: bytes) -> Any:
        """Gives the named arguments, or for a function with `batch` one item."""
        payload = payload.removeprefix(b"\xef\xbb\xbf")
        try:
            if self._is_batch:
                return self._decode_input(payload)
            arguments = msgspec.structs.asdict(self._decode_input(payload.strip() or b"{}"))
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InvalidInput(self._explain_input(error)) from None
        if self._takes_any_name:
            return msgspec.json.decode(payload.strip() or b"{}") | arguments
        return arguments

    def decode_form(self, parts: Mapping[str, list[Part]]) -> Any:
        """The same, for the parts of a form. A batch's item is the form's only part."""
        if self._is_batch and len(parts) == 1:
            [only] = parts.values()
            return self.decode_input(encode(_value_of(only, self._input)))
        return self.decode_input(encode({
            name: _value_of(same, self.hints.get(name, Any)) for name, same in parts.items()}))

    def encode_output(self, value: object) -> bytes:
        return _checked(value, self.decode_output)

    def encode_yielded(self, value: object) -> bytes:
        return _checked(value, self._decode_yielded)

    @functools.cached_property
    def _decode_yielded(self) -> Callable[[bytes], Any]:
        return decoder_of(_item_of(self._output))

    def _explain_input(self, error: Exception) -> str:
        return _explain(error, "the item" if self._is_batch else "the payload")


def _value_of(parts: list[Part], hint: object) -> object:
    """The first reading of the parts with one name that fits the hint, or else the last."""
    readings = [part.readings() for part in parts]
    lists = [list(each) for each in zip(*readings, strict=False)]
    candidates = [*readings[0], *lists] if len(parts) == 1 else lists
    for candidate in candidates:
        try:
            # With `builtin_types`, text does not pass for bytes in base64.
            msgspec.convert(candidate, hint, dec_hook=_decode_other, builtin_types=[bytes])
        except msgspec.ValidationError:
            continue
        return candidate
    return readings[0][-1] if len(parts) == 1 else lists[-1]


def _as_dict(arguments: object) -> dict[str, Any]:
    if not isinstance(arguments, Mapping):
        raise TypeError(f"map takes a dict of named arguments for each task, not {arguments!r}")
    return dict(arguments)


def _field_of(parameter: inspect.Parameter, hint: object) -> Any:
    default = parameter.default
    if default is parameter.empty:
        return parameter.name, hint
    is_finite = isinstance(default, float) and math.isfinite(default)
    if is_finite or isinstance(default, str | int | None):  # The schema shows these.
        return parameter.name, hint, default
    if not isinstance(default, collections.abc.Hashable):  # One task must not change another's.
        return parameter.name, hint, msgspec.field(default_factory=lambda: copy.deepcopy(default))
    return parameter.name, hint, msgspec.field(default_factory=lambda: default)


def _without_exceptions(hint: object) -> object:
    """A batch's list may hold exceptions, which fail their tasks and are never an output."""
    if typing.get_origin(hint) not in (typing.Union, type(int | str)):
        return hint
    kept = [each for each in typing.get_args(hint)
            if not (isinstance(each, type) and issubclass(each, BaseException))]
    return functools.reduce(lambda one, other: one | other, kept)


def _checked(value: object, decode: Callable[[bytes], Any]) -> bytes:
    """The JSON of an output, if a caller could read it as the hint says."""
    try:
        output = encode(value)
        decode(output)
    except msgspec.ValidationError as error:
        raise PermanentError(_explain(error, "the return value")) from None
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise PermanentError(f"the return value is not fit for JSON: {error}") from None
    return output
