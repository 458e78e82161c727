"""What a function returns to end its attempt with child tasks."""

import binascii
import json
from collections.abc import Generator, Iterable, Iterator, Mapping
from typing import Any, Generic, Literal, TypeVar, Unpack, overload

from threadmill._errors import ChildFailed
from threadmill._types import ChildOptions, Payload
from threadmill.worker._output import PermanentError

R = TypeVar("R", covariant=True)
Results = TypeVar("Results", contravariant=True)
T = TypeVar("T")
U = TypeVar("U")


class InvalidCall(TypeError, PermanentError):
    """Another attempt would make the same mistake, so there is none."""


class Then(Generic[Results, R]):
    """A call that lacks its first argument, which the results of a fork's children will be.

    Each field is the JSON of its request in that role, or the text of why it cannot have the role.
    """

    __slots__ = ("_as_child", "_as_then")

    def __init__(self, as_child: bytes | str, as_then: bytes | str) -> None:
        self._as_child = as_child
        self._as_then = as_then


class Call(Then[Any, R]):
    """A task for `fork` to make. `R` is the type of its result."""

    __slots__ = ()


class Fork(Generic[R]):
    """Return it from a task. `R` is the type of the result that the task's caller gets."""

    __slots__ = ("_json",)

    def __init__(self, text: bytes) -> None:
        self._json = text


def request_start(handler: str, options: Mapping[str, Any]) -> bytes:
    """The JSON of a request up to its payload, which `request_of` adds."""
    if unknown := options.keys() - ChildOptions.__optional_keys__:
        raise InvalidCall(f"a call of {handler} in a fork cannot have the option {min(unknown)}")
    try:
        text = json.dumps({"handler": handler, **options}, separators=(",", ":"), allow_nan=False,
                          default=dict)  # `params` may be any mapping.
    except (TypeError, ValueError) as error:
        raise InvalidCall(f"the options of a call of {handler} are not valid: {error}") from None
    return text.removesuffix("}").encode()


def request_of(start: bytes, payload: bytes) -> bytes:
    return b'%b,"payload":"%b"}' % (start, binascii.b2a_base64(payload, newline=False))


def call(handler: str, payload: Payload = b"", **options: Unpack[ChildOptions]) -> Call[Any]:
    """A call of any handler by its name, such as a command. An app's function has `.call`."""
    if not isinstance(handler, str):
        raise InvalidCall(f"threadmill.call takes a handler's name, not {handler!r}")
    if not isinstance(payload, str | bytes | bytearray | memoryview):
        raise InvalidCall(f"the payload for {handler} must be bytes or text, "
                          f"not {type(payload).__name__}")
    request = request_of(request_start(handler, options),
                         payload.encode() if isinstance(payload, str) else payload)
    return Call(request, request)


@overload
def fork(calls: Iterable[Call[T]], *,
         on_failure: Literal["cancel"] = "cancel") -> Fork[list[T]]: ...


@overload
def fork(calls: Iterable[Call[T]], *,
         on_failure: Literal["continue"]) -> Fork[list[T | ChildFailed]]: ...


@overload
def fork(calls: Iterable[Call[T]], *, then: Then[list[T], U],
         on_failure: Literal["cancel"] = "cancel") -> Fork[U]: ...


@overload
def fork(calls: Iterable[Call[T]], *, then: Then[list[T | ChildFailed], U],
         on_failure: Literal["cancel", "continue"]) -> Fork[U]: ...


@overload
def fork(calls: Iterable[Call[Any]], *, then: Then[tuple[Any, ...], U],
         on_failure: Literal["cancel", "continue"] = "cancel") -> Fork[U]: ...


def fork(calls: Iterable[Call[Any]], *, then: Then[Any, Any] | None = None,
         on_failure: str = "cancel") -> Fork[Any]:
    """The server makes a child for each call, and runs `then` once they have all ended.

    The task's result is that of `then`, or without one the list of the children's. With "cancel",
    a child that fails cancels the others and fails the task. With "continue", that child's result
    is a `ChildFailed`.
    """
    if on_failure not in ("cancel", "continue"):
        raise InvalidCall(f'on_failure must be "cancel" or "continue", not {on_failure!r}')
    if not isinstance(calls, Iterable):
        raise InvalidCall(f"fork takes a list of calls, not {type(calls).__name__}")
    last = b"null" if then is None else _usable(_checked(then, "then")._as_then)
    tasks = b",".join([_usable(_checked(each, "each child")._as_child) for each in calls])
    return Fork(b'{"tasks":[%b],"then":%b,"on_failure":"%b"}' % (tasks, last, on_failure.encode()))


def _checked(value: object, role: str) -> Then[Any, Any]:
    if not isinstance(value, Then):
        raise InvalidCall(f"{role} of a fork must come from function.call(...) or "
                          f"threadmill.call(...), and not be of type {type(value).__name__}")
    return value


def _usable(request: bytes | str) -> bytes:
    if isinstance(request, str):
        raise InvalidCall(request)
    return request


def without_fork(values: Iterator[T]) -> Generator[T, None, None]:
    """The same values. A loop alone would silently drop a fork that a generator returns."""
    if isinstance((yield from values), Fork):  # type: ignore[func-returns-value]
        raise PermanentError("a generator cannot fork, since its output has begun")
