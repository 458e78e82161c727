"""Converts the results of a fork's children, by a type hint."""

import binascii
import typing
from collections.abc import Callable, Collection, Iterable, MutableSequence, Sequence
from typing import Any

import msgspec

from threadmill._errors import ChildFailed
from threadmill._hints import bare_members_of, item_of, kind_of, without_exceptions
from threadmill._json import decoder_of, explain, schema_of
from threadmill.worker._output import InvalidInput

_CONTAINERS = (tuple, set, frozenset)
_LISTS = (list, Sequence, MutableSequence, Collection, Iterable, object, Any)


class _Item:
    """Converts one child's result."""

    def __init__(self, hint: object) -> None:
        hint = without_exceptions(hint)
        self._from_json = self._from_raw = decoder_of(hint)
        members = bare_members_of(hint)
        if any(each in members for each in (bytes, Any, object)):
            self._from_raw = bytes
        elif str in members:
            self._from_raw = bytes.decode

    def read(self, result: dict[str, Any]) -> object:
        if "error" in result:
            return ChildFailed.from_json(result)
        convert = self._from_raw if result.get("raw") else self._from_json
        try:
            return convert(binascii.a2b_base64(result["output"]))
        except UnicodeDecodeError:
            raise InvalidInput(f"the result of child {result['id']} is not UTF-8") from None
        except (msgspec.DecodeError, RecursionError) as error:
            raise InvalidInput(explain(error, f"the result of child {result['id']}")) from None


class ResultsParameter:
    """The first parameter of a function that runs as a fork's `then`."""

    def __init__(self, name: str, hint: object) -> None:
        self.name = name
        self._container: Any = kind_of(hint) if kind_of(hint) in _CONTAINERS else list
        items = typing.get_args(hint)
        self._has_fixed_length = self._container is tuple and bool(items) and ... not in items
        self._items = [_Item(each) for each in (items if self._has_fixed_length
                                                else [item_of(hint)])]

    @staticmethod
    def of(name: str, hint: object) -> "ResultsParameter | None":
        """None if a parameter with that hint cannot hold a list."""
        for member in bare_members_of(hint):
            if kind_of(member) in (*_LISTS, *_CONTAINERS):
                return ResultsParameter(name, member)
        return None

    def read(self, results: list[dict[str, Any]]) -> object:
        """`results` is as in the request line."""
        if not self._has_fixed_length:
            return self._container(map(self._items[0].read, results))
        if len(results) != len(self._items):
            raise InvalidInput(f"argument `{self.name}` takes {len(self._items)} results, "
                               f"and the fork had {len(results)} children")
        return tuple(map(_Item.read, self._items, results))


class _Failure(msgspec.Struct, forbid_unknown_fields=True):
    id: str
    error: str
    reason: str
    state: str


def outcomes_decoder_of(item: object) -> Callable[[bytes], list[object]]:
    """For the output of a fork with no `then`, in which an error object may stand for an item."""
    split, decode_item, decode_failure = map(decoder_of, (list[msgspec.Raw], item, _Failure))

    def decode_one(text: bytes) -> object:
        try:
            return ChildFailed.from_json(msgspec.structs.asdict(decode_failure(text)))
        except msgspec.ValidationError:
            return decode_item(text)
    return lambda output: list(map(decode_one, split(output)))


def outcomes_schema_of(item: object) -> dict[str, Any]:
    schema = schema_of(list[item])  # type: ignore[valid-type]
    failure = schema_of(_Failure)["$defs"]["_Failure"] | {"title": "ChildFailed"}
    return schema | {"items": {"anyOf": [schema.get("items", {}), failure]}}
