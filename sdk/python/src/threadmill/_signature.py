"""A function's type hints, as conversions to and from JSON, and as JSON Schemas."""

import collections.abc
import copy
import functools
import inspect
import math
import typing
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from threadmill._forms import Part
from threadmill._hints import (
    item_of,
    kind_of,
    without_exceptions,
    without_failed_items,
    without_forks,
)
from threadmill._json import decode_other, decoder_of, encode, explain, schema_of
from threadmill._results import ResultsParameter, outcomes_decoder_of, outcomes_schema_of
from threadmill.worker._fork import Fork
from threadmill.worker._output import InvalidInput, PermanentError

_STREAMS = {collections.abc.Iterator, collections.abc.Generator, collections.abc.Iterable,
            collections.abc.AsyncIterator, collections.abc.AsyncGenerator,
            collections.abc.AsyncIterable}


class Signature:
    """It reads the hints when it is made, so every name in them must be defined by then.

    With `is_then` it leaves out the first parameter, which takes the results of a fork.
    """

    def __init__(self, function: Callable[..., Any], *, is_batch: bool,
                 is_then: bool = False) -> None:
        hints = typing.get_type_hints(function, include_extras=True)
        parameters = list(inspect.signature(function).parameters.values())[is_then:]
        self._signature = inspect.Signature(parameters)
        self._is_batch = is_batch
        named = [each for each in parameters if each.kind != each.VAR_KEYWORD]
        self._names = [each.name for each in named if each.kind == each.POSITIONAL_OR_KEYWORD]
        self._takes_any_name = len(named) < len(parameters)
        self.hints = {each.name: hints.get(each.name, Any) for each in named}

        output = hints.get("return", Any)
        self.results: ResultsParameter | None = None  # Set if the first parameter can take them.
        if is_batch:
            self._input = item_of(self.hints[named[0].name])
            output = without_exceptions(item_of(output))
        else:
            if named and not is_then:
                first = named[0].name
                self.results = ResultsParameter.of(first, self.hints[first])
                self.hints[first] = without_failed_items(self.hints[first])
            self._input = msgspec.defstruct(
                "_Arguments", [_field_of(each, self.hints[each.name]) for each in named],
                kw_only=True, forbid_unknown_fields=not self._takes_any_name)
            if kind_of(output) in _STREAMS:
                output = list[item_of(output)]  # type: ignore[misc]
        self._decode_input = decoder_of(self._input)
        output = without_forks(output)
        self._output = without_failed_items(output) if kind_of(output) is list else output
        self._lists_failures = self._output != output
        self._decode_output = (outcomes_decoder_of(item_of(self._output)) if self._lists_failures
                               else decoder_of(output))

    def schemas(self) -> dict[str, Any]:
        output = (outcomes_schema_of(item_of(self._output)) if self._lists_failures
                  else schema_of(self._output))
        return {"input_schema": schema_of(self._input), "output_schema": output}

    def has_room_for(self, positional: tuple[Any, ...], named: Mapping[str, Any]) -> bool:
        """A quick test, which arguments must pass to fit."""
        return self._takes_any_name or len(positional) + len(named) <= len(self.hints)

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

    def result_of(self, output: bytes, name: str) -> Any:
        try:
            return self._decode_output(output)
        except (msgspec.DecodeError, ValueError) as error:
            raise TypeError(f"the task succeeded, but its output does not fit the return type that "
                            f"{name} has in this process: {error}") from None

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

    def encode_output(self, value: object) -> bytes | Fork[Any]:
        return value if isinstance(value, Fork) else _checked(value, self._decode_output)

    def encode_yielded(self, value: object) -> bytes:
        return _checked(value, self._decode_yielded)

    @functools.cached_property
    def _decode_yielded(self) -> Callable[[bytes], Any]:
        return decoder_of(item_of(self._output))

    def _explain_input(self, error: Exception) -> str:
        return explain(error, "the item" if self._is_batch else "the payload")


def _value_of(parts: list[Part], hint: object) -> object:
    """The first reading of the parts with one name that fits the hint, or else the last."""
    readings = [part.readings() for part in parts]
    lists = [list(each) for each in zip(*readings, strict=False)]
    candidates = [*readings[0], *lists] if len(parts) == 1 else lists
    for candidate in candidates:
        try:
            # With `builtin_types`, text does not pass for bytes in base64.
            msgspec.convert(candidate, hint, dec_hook=decode_other, builtin_types=[bytes])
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


def _checked(value: object, decode: Callable[[bytes], Any]) -> bytes:
    """The JSON of an output, if a caller could read it as the hint says."""
    try:
        output = encode(value)
        decode(output)
    except msgspec.ValidationError as error:
        raise PermanentError(explain(error, "the return value")) from None
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise PermanentError(f"the return value is not fit for JSON: {error}") from None
    return output
