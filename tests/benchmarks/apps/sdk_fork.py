"""An app that forks into additions or into tasks of the builtin `echo`, and joins them."""

import threadmill

app = threadmill.App()

PAYLOAD = b"x" * 64


@app.task
def add(a: int, b: int) -> int:
    return a + b


@app.task
def count_sums(results: list[int]) -> int:
    """How many are right."""
    return sum(result == a + 1 for a, result in enumerate(results))


@app.task
def count_echoes(results: list[bytes]) -> int:
    return results.count(PAYLOAD)


@app.task
def fork_add(count: int) -> threadmill.Fork[int]:
    return threadmill.fork((add.call(a, 1) for a in range(count)), then=count_sums.call())


@app.task
def fork_echo(count: int) -> threadmill.Fork[int]:
    return threadmill.fork([threadmill.call("echo", PAYLOAD)] * count, then=count_echoes.call())
