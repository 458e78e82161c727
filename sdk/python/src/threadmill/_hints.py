"""Takes type hints apart."""

import functools
import operator
import types
import typing
from typing import Any

from threadmill.worker._fork import Fork


def kind_of(hint: object) -> Any:
    """`list` for `list[int]`, and `int` for `int`."""
    return typing.get_origin(hint) or hint


def item_of(hint: object) -> object:
    return next(iter(typing.get_args(hint)), Any)


def members_of(hint: object) -> tuple[object, ...]:
    """The members of a union, or else the hint alone."""
    return typing.get_args(hint) if kind_of(hint) in (typing.Union, types.UnionType) else (hint,)


def bare_members_of(hint: object) -> list[object]:
    """The same, looking through `Annotated` and the aliases of `type` statements."""
    if kind_of(hint) is typing.Annotated:
        return bare_members_of(item_of(hint))
    if type(hint).__name__ == "TypeAliasType":
        return bare_members_of(typing.cast(Any, hint).__value__)
    members = members_of(hint)
    return [hint] if len(members) == 1 else [bare for m in members for bare in bare_members_of(m)]


def without_exceptions(hint: object) -> object:
    """An exception in a batch's list or in a fork's results stands for a task that has no value."""
    kept = [each for each in members_of(hint)
            if not (isinstance(each, type) and issubclass(each, BaseException))]
    return functools.reduce(operator.or_, kept or [hint])


def without_failed_items(hint: object) -> object:
    """`list[int]` for `list[int | ChildFailed]`."""
    items = typing.get_args(hint)
    kept = tuple(map(without_exceptions, items))
    return hint if kept == items else kind_of(hint)[kept]


def without_forks(hint: object) -> object:
    """`str` for `Fork[str]` and for `str | Fork[str]`, since that is what a caller gets."""
    members = members_of(hint)
    if Fork not in map(kind_of, members):
        return hint
    return functools.reduce(operator.or_, [item_of(each) if kind_of(each) is Fork else each
                                           for each in members])
