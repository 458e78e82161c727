"""For type checkers. A line that ends in `# wrong` must be an error, and no other may."""

from typing import assert_type

import app_forks as forks
import threadmill
from app_tasks import add, add_twice, count, count_async, lengths, pairs
from threadmill import ChildFailed, Fork, fork

assert_type(add(1), int)
assert_type(add.run(1, b=2), int)
assert_type(add.options(delay=1).start(1).result(), int)
assert_type(add.start(1), threadmill.Handle[int])
assert_type(next(add.map([{"a": 1}])), int)
assert_type(add_twice.run(1), int)
assert_type(next(count(1)), int)
assert_type(count.run(1), list[int])
assert_type(count_async.run(1), list[int])
assert_type(lengths.run("a"), list[int])
assert_type(next(pairs.map(["a"])), str)
add.run("1")  # wrong
add.run()  # wrong
add.start(1, c=2)  # wrong
add.options(dely=1)  # wrong
add.options(key="a").run("1")  # wrong
add.run(1).upper()  # wrong
add.map([1])  # wrong
lengths.run(["a"])  # wrong
pairs.map([1])  # wrong

assert_type(forks.squares([1]), Fork[list[int]])
assert_type(forks.squares.run([1]), list[int])
assert_type(forks.sum_of_squares.start([1]).result(), int)
assert_type(forks.leaves(1), int | Fork[int])
assert_type(forks.leaves.run(1), int)
assert_type(forks.split.run(1), int)
calls = [add.call(1), add.options(key="a").call(a=2), forks.leaves.call(1)]
assert_type(fork(calls), Fork[list[int]])
assert_type(fork(calls, on_failure="continue"), Fork[list[int | ChildFailed]])
assert_type(fork(calls, then=forks.total.options(delay=1).call(plus=1)), Fork[int])
assert_type(fork(calls, then=forks.describe.call(), on_failure="continue"), Fork[list[object]])
assert_type(fork([threadmill.call("upper")], then=forks.join.call("|")), Fork[str])
add.call("1")  # wrong
forks.total.call(plus="1")  # wrong
fork([forks.total.call()])  # wrong
fork([add(1)])  # wrong
fork(calls, then=forks.join.call("|"))  # wrong
fork(calls, then=forks.total.call(), on_failure="continue")  # wrong


async def with_asyncio() -> None:
    assert_type(await add_twice(1), int)
    assert_type(await add.aio.run(1), int)
    assert_type(await (await add.aio.start(1)).result(), int)
    assert_type([each async for each in add.aio.map([{"a": 1}])], list[int])
    await add.aio.run("1")  # wrong
    await add.aio.start(b=1)  # wrong
