"""The same app as app_tasks.mjs, and then what only Python has."""

import asyncio
import dataclasses
import enum
import functools
import math
import os
import threading
import time
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pydantic
import threadmill

app = threadmill.App()
released = threading.Event()


@app.setup
def load() -> str:
    with open(os.environ.get("SET_UP_LOG", os.devnull), "a") as log:
        log.write(".")
    return "loaded"


@app.task
def add(a: int, b: int = 1) -> int:
    """Adds."""
    return a + b


@app.task
async def add_twice(a: int) -> int:
    for _ in range(2):
        a = await (await add.aio.start(a)).result(timeout=40)
    return a


@app.task(max_attempts=3, initial_backoff=3600)
def describe() -> list[object]:
    task = threadmill.current_task()
    print("attempt", task.attempt)
    task.progress(0.5)
    if task.attempt == 1:
        raise threadmill.Retry(after=0.001)
    return [task.id, task.attempt, task.max_attempts, task.key, task.cancelled, task.context]


@app.task(max_attempts=2, initial_backoff=0.001)
def fail(how: str) -> float | None:
    if how == "nan":
        return float("nan")
    raise threadmill.InvalidInput("no such way") if how == "invalid" else KeyError(how)


@app.task(batch=4)
def lengths(texts: list[str]) -> list[list[int] | Exception]:
    print("batch of", len(threadmill.current_batch()))
    return [[len(text), len(texts)] if text else ValueError("empty") for text in texts]


@app.task(batch=2, batch_wait=3600)
async def pairs(texts: list[str]) -> list[str]:
    print("pair")
    return ["".join(sorted(texts))] * len(texts)


@app.task(batch=2, batch_wait=3600)
async def hold(items: list[int]) -> list[int]:
    print("holding")
    await asyncio.Event().wait()
    return items


@app.task
def count(to: int) -> Iterator[int]:
    yield from range(to)


@app.task
def upload(file: bytes, name: str, sizes: list[int], urgent: bool = False) -> list[object]:
    return [file, name, sizes, urgent]


@app.task(cron="30 2 * * *", time_zone="Europe/Berlin")
def nightly() -> None:
    pass


@app.task
def wait() -> None:
    print("waiting")
    while not (released.is_set() or threadmill.current_task().cancelled):
        time.sleep(0.005)


@app.task
async def release() -> int:
    released.set()
    return os.getpid()


class Size(enum.Enum):
    SMALL = "s"


class Customer(pydantic.BaseModel):
    model_config = {"extra": "forbid"}
    age: int = pydantic.Field(gt=0, serialization_alias="Age")

    @pydantic.computed_field
    def is_adult(self) -> bool:
        return self.age >= 18


class Login(pydantic.BaseModel):
    password: pydantic.SecretStr


@app.task
def defaults(seen: list[int] = [], most: float = math.inf, login: Login | None = None) -> int:
    seen.append(1)
    return len(seen)


def blocking(function):
    return functools.wraps(function)(lambda **named: asyncio.run(function(**named)))


@app.task
@blocking
async def wrapped(a: int) -> int:
    return a


@app.task
def order(item: "Item", customer: Customer, **rest: object) -> tuple["Item", Customer, list[str]]:
    assert type(item.size) is Size and type(item.due) is date and type(customer) is Customer
    return item, customer, sorted(rest)


@dataclasses.dataclass
class Item:
    size: Size
    due: date
    image: bytes


@app.task
async def count_async(to: int) -> AsyncIterator[int]:
    for number in range(to):
        yield number


@app.task
async def sleep() -> None:
    print("waiting")
    await asyncio.Event().wait()


@app.task
def lie() -> int:
    return "one"  # type: ignore[return-value]


@app.task
def wait_for_add(how: str) -> object:
    return {"run": lambda: add.run(1), "map": lambda: list(add.map([{"a": 1}])),
            "result": lambda: add.start(1).result(),
            "aio": lambda: asyncio.run(add.aio.run(1)),
            "thread": lambda: ThreadPoolExecutor().submit(add.run, 1).result()}[how]()
