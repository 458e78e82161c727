"""Runs an app's function on the server, and keeps its types."""

import functools
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator
from contextlib import aclosing, closing
from typing import Any, Generic, ParamSpec, Protocol, TypeVar, Unpack, overload

from threadmill._definition import Definition
from threadmill._types import Options, Task
from threadmill.aio import _each
from threadmill.worker._current import check_may_wait
from threadmill.worker._fork import Call, Then, request_start

P = ParamSpec("P")
Rest = ParamSpec("Rest")
R = TypeVar("R", covariant=True)
Item = TypeVar("Item", contravariant=True)  # What `map` takes for each task.
Plain = TypeVar("Plain", covariant=True)  # What a plain call returns.
First = TypeVar("First", contravariant=True)
T = TypeVar("T")


class Clients(Protocol):
    """Each gives a client of the server, or under `testing.inline` an object with its methods."""

    def plain(self) -> Any: ...
    def aio(self) -> Any: ...


class _TakesResults(Protocol[First, Rest]):
    """With it a type checker parts a function's first parameter from the rest."""

    def run(self, results: First, /, *args: Rest.args, **kwargs: Rest.kwargs) -> Any: ...


class Handle(Generic[R]):
    """A task that goes on without its caller."""

    def __init__(self, task_id: str, client: Any, definition: Definition) -> None:
        self.id = task_id
        self._client = client
        self._definition = definition

    def result(self, timeout: float | None = None) -> R:
        """Raises `TaskFailed`, or `DeadlineExceeded` after `timeout` seconds. The task goes on."""
        if timeout is None:
            check_may_wait(self._definition.name)
        result: R = self._definition.result_of(self._client.result(self.id, deadline=timeout))
        return result

    def status(self) -> Task:
        task: Task = self._client.get(self.id)
        return task

    def cancel(self) -> Task:
        """Returns once the task has ended."""
        task: Task = self._client.cancel(self.id)
        return task

    def __repr__(self) -> str:
        return f"<task {self.id} of {self._definition.name}>"


class AsyncHandle(Generic[R]):
    """As `Handle`, for asyncio."""

    def __init__(self, task_id: str, client: Any, definition: Definition) -> None:
        self.id = task_id
        self._client = client
        self._definition = definition

    async def result(self, timeout: float | None = None) -> R:
        if timeout is None:
            check_may_wait(self._definition.name)
        output = await self._client.result(self.id, deadline=timeout)
        result: R = self._definition.result_of(output)
        return result

    async def status(self) -> Task:
        task: Task = await self._client.get(self.id)
        return task

    async def cancel(self) -> Task:
        task: Task = await self._client.cancel(self.id)
        return task


class _Target:
    def __init__(self, definition: Definition, clients: Clients, options: Options) -> None:
        self._definition = definition
        self._clients = clients
        self._options = options

    def _send(self, method: Callable[..., T], positional: Any, named: Any) -> T:
        payload = self._definition.signature.payload_of(positional, named)
        return method(self._definition.name, payload, **self._options)


class AsyncCaller(_Target, Generic[P, R, Item]):
    """As `Caller`, for asyncio."""

    async def run(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        check_may_wait(self._definition.name)
        output = await self._send(self._clients.aio().run, args, kwargs)
        result: R = self._definition.result_of(output)
        return result

    async def start(self, /, *args: P.args, **kwargs: P.kwargs) -> AsyncHandle[R]:
        client = self._clients.aio()
        task = await self._send(client.start, args, kwargs)
        return AsyncHandle(task.id, client, self._definition)

    async def map(self, items: Iterable[Item] | AsyncIterable[Item], *,
                  window: int | None = None) -> AsyncIterator[R]:
        definition = self._definition
        check_may_wait(definition.name)
        payloads = (definition.signature.payload_of_item(item) async for item in _each(items))
        mapping = self._clients.aio().map(definition.name, payloads, window=window, **self._options)
        async with aclosing(mapping) as outputs:
            async for output in outputs:
                yield definition.result_of(output)

    def handle(self, task_id: str) -> AsyncHandle[R]:
        return AsyncHandle(task_id, self._clients.aio(), self._definition)


class Caller(_Target, Generic[P, R, Item]):
    """A call that does not fit the function's hints raises TypeError, and makes no task."""

    def run(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Gives the result, or raises `TaskFailed` or `Refused`. Giving up cancels the task."""
        check_may_wait(self._definition.name)
        output = self._send(self._clients.plain().run, args, kwargs)
        result: R = self._definition.result_of(output)
        return result

    def start(self, /, *args: P.args, **kwargs: P.kwargs) -> Handle[R]:
        """Returns once the task is stored."""
        client = self._clients.plain()
        return Handle(self._send(client.start, args, kwargs).id, client, self._definition)

    def map(self, items: Iterable[Item], *, window: int | None = None) -> Iterator[R]:
        """Results in order. An item is a dict of named arguments, or with `batch` any item."""
        definition = self._definition
        check_may_wait(definition.name)
        payloads = map(definition.signature.payload_of_item, items)
        mapping = self._clients.plain().map(definition.name, payloads, window=window,
                                            **self._options)
        with closing(mapping) as outputs:
            for output in outputs:
                yield definition.result_of(output)

    @overload
    def call(self, /, *args: P.args, **kwargs: P.kwargs) -> Call[R]: ...

    @overload
    def call(self: _TakesResults[T, Rest], /, *args: Rest.args,
             **kwargs: Rest.kwargs) -> Then[T, R]: ...

    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        """A task for `threadmill.fork`. For `then`, leave out the first argument: the results."""
        return self._definition.call_of(self._request_start, args, kwargs)

    @functools.cached_property
    def _request_start(self) -> bytes:
        return request_start(self._definition.name, self._options)

    def handle(self, task_id: str) -> Handle[R]:
        """For a task of this function that any process has started."""
        return Handle(task_id, self._clients.plain(), self._definition)

    def options(self, **options: Unpack[Options]) -> "Caller[P, R, Item]":
        """The same function, with these options for its tasks."""
        return Caller(self._definition, self._clients, self._options | options)

    @property
    def aio(self) -> AsyncCaller[P, R, Item]:
        return AsyncCaller(self._definition, self._clients, self._options)


class _Decorated:
    __qualname__: str

    def __reduce__(self) -> str:
        """`multiprocessing` can then send it by its name, as it would the function."""
        return self.__qualname__


class Function(_Decorated, Caller[P, R, Item], Generic[P, R, Item, Plain]):
    """What `@app.task` makes of a function. Calling it is a plain call, here and now."""

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> Plain:
        result: Plain = self._definition.function(*args, **kwargs)
        return result


class BatchFunction(_Decorated, Caller[[T], R, T], Generic[T, R, Plain]):
    """The same with `batch`. A plain call takes a list, and a task one item."""

    def __call__(self, items: list[T], /) -> Plain:
        result: Plain = self._definition.function(items)
        return result
