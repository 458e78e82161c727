"""Functions that fork: the same as app_forks.mjs. `upper` is a command."""

import dataclasses
from collections.abc import Generator
from datetime import date

import threadmill
from threadmill import ChildFailed, Fork, fork

app = threadmill.App()


@app.task
def square(n: int) -> int:
    if n < 0:
        raise threadmill.InvalidInput("negative")
    return n * n


@app.task
def total(results: list[int], plus: int = 0) -> int:
    return sum(results) + plus


@app.task
def squares(numbers: list[int]) -> Fork[list[int]]:
    return fork(square.call(n) for n in numbers)


@app.task
async def sum_of_squares(numbers: list[int]) -> Fork[int]:
    return fork([square.call(n) for n in numbers], then=total.call(plus=1000))


@app.task
def leaves(depth: int, width: int = 2) -> int | Fork[int]:
    if depth == 0:
        return 1
    return fork([leaves.call(depth - 1, width)] * width, then=total.call())


@app.task
def again(counts: list[int], left: int) -> int | Fork[int]:
    """A `then` that forks."""
    count = sum(counts) + 1
    return fork([total.call([count])], then=again.call(left - 1)) if left else count


@app.task
def repeat(times: int) -> Fork[int]:
    return fork([], then=again.call(times))


@app.task(batch=4)
def split(numbers: list[int]) -> list[int | Fork[int]]:
    return [fork([square.call(n)], then=total.call()) if n % 2 else n for n in numbers]


@app.task
def split_all(count: int) -> Fork[list[int]]:
    return fork(map(split.call, range(count)))


@app.task
def describe(results: list[int | ChildFailed]) -> list[object]:
    return [[each.state, each.reason] if isinstance(each, ChildFailed) else each
            for each in results]


@app.task
def described(numbers: list[int]) -> Fork[list[object]]:
    return fork(map(square.call, numbers), then=describe.call(), on_failure="continue")


@app.task
def outcomes(numbers: list[int]) -> Fork[list[int | ChildFailed]]:
    return fork(map(square.call, numbers), on_failure="continue")


@app.task
def key() -> str:
    return threadmill.current_task().key


@app.task
def keys() -> Fork[list[str]]:
    return fork([key.call(), key.options(key="other", timeout=600, delay=0.001).call()])


@app.task
def client() -> str:
    return threadmill.current_task().client


@app.task
def join(results: list[str], separator: str) -> str:
    return separator.join(results)


@app.task
def shout(texts: list[str], copies: int = 1) -> Fork[str]:
    return fork((threadmill.call("upper", text * copies) for text in texts), then=join.call("|"))


@app.task(max_attempts=2)
def wrong(how: str) -> Fork[object]:
    good = square.call(1)
    if how == "argument":
        return fork([good, square.call("2")])  # type: ignore[call-overload]
    if how == "then":
        return fork([good], then=total.call(plus="1"))  # type: ignore[call-overload]
    if how == "option":
        return fork([square.options(request_id="a").call(1)])
    if how == "plain":
        return fork([square(1)])  # type: ignore[list-item]
    if how == "results":
        return fork([good], then=join.call("|"))  # type: ignore[arg-type]
    if how == "many":
        return fork([good] * 100_001)
    return fork([good, threadmill.call("missing")])


@app.task
def stream() -> Generator[int, None, Fork[list[int]]]:
    yield 1
    return fork([square.call(1)])


@app.task
def stuck() -> Fork[list[int]]:
    return fork([square.call(1), square.options(delay=3600).call(2)])


# Only Python converts by hints.
@dataclasses.dataclass
class Page:
    day: date
    image: bytes


@app.task
def page() -> Page:
    return Page(date(2030, 1, 2), b"\xff")


@app.task
def pair(both: tuple[Page | ChildFailed, bytes]) -> str:
    return repr(both)


@app.task
def mixed() -> Fork[str]:
    return fork([page.call(), threadmill.call("upper", b"\xffa")], then=pair.call())
