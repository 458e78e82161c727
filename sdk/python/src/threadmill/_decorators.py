"""For type checkers: what `@app.task` makes of each kind of function."""

from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping, Sequence
from typing import Any, ParamSpec, Protocol, TypeVar, overload

from threadmill._callers import BatchFunction, Function
from threadmill.worker._fork import Fork

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")
Pattern = TypeVar("Pattern", covariant=True)
Whole = TypeVar("Whole", covariant=True)

Arguments = Mapping[str, Any]
Awaited = Coroutine[Any, Any, R]


class Returning(Protocol[P, Pattern, Whole]):
    """A function whose return type is matched twice: against a pattern, and as a whole."""

    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Pattern: ...

    @overload
    def __call__(self, *args: P.args,  # type: ignore[overload-cannot-match]
                 **kwargs: P.kwargs) -> Whole: ...


class Decorator(Protocol):
    @overload
    def __call__(self, function: Callable[P, Awaited[Fork[R]]], /
                 ) -> Function[P, R, Arguments, Awaited[Fork[R]]]: ...

    @overload
    def __call__(self,  # type: ignore[overload-overlap]
                 function: Returning[P, Awaited[R | Fork[R]], T], /
                 ) -> Function[P, R, Arguments, T]: ...

    @overload
    def __call__(self, function: Callable[P, Iterator[R]], /
                 ) -> Function[P, list[R], Arguments, Iterator[R]]: ...

    @overload
    def __call__(self, function: Callable[P, AsyncIterator[R]], /
                 ) -> Function[P, list[R], Arguments, AsyncIterator[R]]: ...

    @overload
    def __call__(self, function: Callable[P, Fork[R]], /
                 ) -> Function[P, R, Arguments, Fork[R]]: ...

    @overload
    def __call__(self, function: Returning[P, R | Fork[R], T], /
                 ) -> Function[P, R, Arguments, T]: ...


class BatchDecorator(Protocol):
    @overload
    def __call__(self, function: Callable[[list[T]], Awaited[Sequence[Fork[R] | Exception]]], /
                 ) -> BatchFunction[T, R, Awaited[list[Fork[R]]]]: ...

    @overload
    def __call__(self, function: Callable[[list[T]], Awaited[Sequence[R | Fork[R] | Exception]]], /
                 ) -> BatchFunction[T, R, Awaited[list[R]]]: ...

    @overload
    def __call__(self, function: Callable[[list[T]], Sequence[Fork[R] | Exception]], /
                 ) -> BatchFunction[T, R, list[Fork[R]]]: ...

    @overload
    def __call__(self, function: Callable[[list[T]], Sequence[R | Fork[R] | Exception]], /
                 ) -> BatchFunction[T, R, list[R]]: ...
