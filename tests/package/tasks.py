"""An app that tells which Python its workers have. As a program, it calls that app."""

import os
import sys

import threadmill

app = threadmill.App()


@app.task
def square(number: int) -> int:
    return number * number


@app.task
def total(results: list[int]) -> int:
    return sum(results)


@app.task
def sum_of_squares(count: int) -> threadmill.Fork[int]:
    return threadmill.fork([square.call(number) for number in range(count)], then=total.call())


@app.task
def environment() -> str:
    return sys.prefix


@app.task
def sees_processes() -> bool:
    try:
        return bool(os.listdir("/proc"))
    except PermissionError:
        return False


if __name__ == "__main__":
    assert sum_of_squares.run(4) == 14
    assert environment.run() == sys.prefix
    assert threadmill.__file__.startswith(sys.prefix)
    assert sees_processes.run() == (sys.argv[1] == "open")
