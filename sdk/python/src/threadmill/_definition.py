"""One function of an app, as its worker calls it."""

import asyncio
import functools
import inspect
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from threadmill._forms import is_form, parts_of
from threadmill.worker._current import Work, current_work, tasks_of
from threadmill.worker._fork import Call, InvalidCall, Then, request_of, without_fork
from threadmill.worker._output import InvalidInput, PermanentError, batch_error, is_numpy
from threadmill.worker._task import Task

if TYPE_CHECKING:
    from threadmill._signature import Signature


async def _call_wrapper(wrapper: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A plain wrapper of an `async` function may return its coroutine, or block and run it."""
    result = await asyncio.to_thread(wrapper, *args, **kwargs)
    return await result if inspect.isawaitable(result) else result


class Definition:
    """`settings` has the keys of a handler, and `schedule` those of a schedule."""

    def __init__(self, name: str, function: Callable[..., Any], settings: dict[str, Any],
                 schedule: dict[str, Any]) -> None:
        self.name = name
        self.function = function
        self.settings = settings
        self.schedule = schedule
        self.is_batch = "batch" in settings
        inner = inspect.unwrap(function)
        self.is_async = any(inspect.iscoroutinefunction(each) or inspect.isasyncgenfunction(each)
                            for each in (function, inner))
        is_wrapper = (inspect.iscoroutinefunction(inner)
                      and not inspect.iscoroutinefunction(function))
        self._call: Callable[..., Any] = (functools.partial(_call_wrapper, function) if is_wrapper
                                          else function)
        self._check_parameters()

    @functools.cached_property
    def signature(self) -> "Signature":
        """It is made at first use, when the module has defined every name in the hints."""
        from threadmill._signature import Signature  # So that only apps need msgspec.

        try:
            return Signature(self.function, is_batch=self.is_batch)
        except (TypeError, NameError) as error:
            raise TypeError(f"the type hints of {self.name} cannot be used: {error}") from None

    @functools.cached_property
    def _then_signature(self) -> "Signature":
        return type(self.signature)(self.function, is_batch=False, is_then=True)

    @property
    def _is_meant_for_then(self) -> bool:
        return self.signature.results is not None and self.signature.results.name == "results"

    def call_of(self, start: bytes, positional: tuple[Any, ...],
                named: Mapping[str, Any]) -> Then[Any, Any]:
        """Only `fork` knows whether the call is a child or `then`, so it is read both ways."""
        def request_by(signature: "Signature") -> bytes | str:
            try:
                return request_of(start, signature.payload_of(positional, named))
            except (TypeError, ValueError, OverflowError) as error:
                return f"{self.name}.call: {error}"
        as_child = as_then = request_by(self.signature)
        if results := self.signature.results:
            if results.name in named or not self._then_signature.has_room_for(positional, named):
                as_then = (f"{self.name}.call: as `then` it gets the children's results as "
                           f"`{results.name}`, so it has too many arguments")
            else:
                as_then = request_by(self._then_signature)
        if isinstance(as_child, bytes):
            return Call(as_child, as_then)
        if isinstance(as_then, bytes):
            return Then(as_child, as_then)
        raise InvalidCall(as_then if self._is_meant_for_then else as_child)

    def declaration(self) -> dict[str, Any]:
        try:
            signature = self._then_signature if self._is_meant_for_then else self.signature
            schemas = signature.schemas()
        except TypeError as error:
            raise TypeError(f"{self.name} cannot be a task: {error}") from None
        description = inspect.getdoc(self.function) or ""
        return {"name": self.name, "description": description, **self.settings, **schemas}

    def result_of(self, output: bytes) -> Any:
        """For a caller."""
        return self.signature.result_of(output, self.name)

    def serve(self, work: Work) -> Any:
        """Gives what the function of a plain worker would: outputs, or their iterator or coroutine.

        During a rollout, a task may come alone to a function with `batch`.
        """
        if self.is_batch:
            return self._serve_batch(work)
        assert isinstance(work, Task)
        result = self._call(**self._read(work))
        if not self.is_async:
            return self._encode(result)
        return self._stream_async(result) if hasattr(result, "__anext__") else self._await(result)

    def _read(self, task: Task) -> Any:
        if is_form(task.content_type):
            return self.signature.decode_form(parts_of(task.payload, task.content_type))
        if task._results is not None and (results := self.signature.results):
            arguments = self._then_signature.decode_input(task.payload)
            return arguments | {results.name: results.read(task._results)}
        return self.signature.decode_input(task.payload)

    def _encode(self, result: Any) -> Any:
        if hasattr(result, "__next__"):
            return self._stream(result)
        return self.signature.encode_output(result)

    async def _await(self, coroutine: Any) -> Any:
        return self.signature.encode_output(await coroutine)

    # What a generator yields reaches watchers at once, and makes up one JSON list.
    def _stream(self, values: Iterator[Any]) -> Iterator[bytes]:
        before = b"["
        for value in without_fork(values):
            yield before + self.signature.encode_yielded(value) + b"\n"
            before = b","
        yield b"]" if before == b"," else b"[]"

    async def _stream_async(self, values: AsyncIterator[Any]) -> AsyncIterator[bytes]:
        before = b"["
        async for value in values:
            yield before + self.signature.encode_yielded(value) + b"\n"
            before = b","
        yield b"]" if before == b"," else b"[]"

    def _serve_batch(self, work: Work) -> Any:
        """A task with an invalid item fails alone, and the function never sees it."""
        tasks = tasks_of(work)
        outcomes: dict[Task, object] = {}
        items = {}
        for task in tasks:
            try:
                items[task] = self._read(task)
            except InvalidInput as error:
                outcomes[task] = error

        def conclude(results: Any) -> Any:
            outcomes.update(zip(items, self._encode_each(results, len(items)), strict=True))
            return outcomes[work] if isinstance(work, Task) else [outcomes[task] for task in tasks]

        async def call_async() -> Any:
            try:
                return conclude(await self._call(list(items.values())))
            except Exception as error:
                return conclude([error] * len(items))
        if not items:
            return conclude([])
        current_work.set(list(items))
        if self.is_async:
            return call_async()
        try:
            return conclude(self._call(list(items.values())))
        except Exception as error:
            return conclude([error] * len(items))

    def _encode_each(self, results: Any, count: int) -> list[object]:
        if is_numpy(results, "ndarray"):
            results = results.tolist()
        if mismatch := batch_error(results, count):
            raise mismatch
        outcomes: list[object] = []
        for result in results:
            try:
                is_error = isinstance(result, BaseException)
                outcomes.append(result if is_error else self.signature.encode_output(result))
            except PermanentError as error:
                outcomes.append(error)
        return outcomes

    def _check_parameters(self) -> None:
        parameters = list(inspect.signature(self.function).parameters.values())
        required = [each.name for each in parameters
                    if each.default is each.empty and each.kind != each.VAR_KEYWORD]
        if required[:1] in (["self"], ["cls"]):
            raise TypeError(f"{self.name} is a method, and a task must be a function")
        if self.is_batch:
            if not parameters or required not in ([], [parameters[0].name]):
                raise TypeError(f"{self.name} has batch, so it must take one list of items")
        elif any(each.kind in (each.POSITIONAL_ONLY, each.VAR_POSITIONAL) for each in parameters):
            raise TypeError(f"a task's arguments go by name, so {self.name} cannot have *args or /")
        if self.schedule and required:
            raise TypeError(f"{self.name} has a schedule, so {required[0]} needs a default")
