"""Calls of app_tasks.py. `served` and `inline` make the same calls, with and without a server."""

import asyncio
import pickle
from datetime import date

import threadmill
from app_tasks import (Customer, Item, Login, Size, add, add_twice, app, count, count_async,
                       defaults, describe, fail, lengths, lie, order, upload, wait, wait_for_add,
                       wrapped)


def raised(kind, call):
    try:
        call()
    except kind as error:
        return error
    raise AssertionError(f"it raised no {kind.__name__}")


def check_wait_is_refused(how):
    assert "threadmill.fork" in str(raised(threadmill.TaskFailed, lambda: wait_for_add.run(how)))


def calls():
    assert (add(1, 2), add.run(1, 2), add.run(a=1), add_twice.run(1)) == (3, 3, 2, 3)
    assert list(add.map({"a": a, "b": a} for a in range(300))) == list(range(0, 600, 2))
    assert (lengths.run("abc"), lengths(["ab"])) == ([3, 1], [[2, 1]])
    assert count.run(3) == count_async.run(3) == [0, 1, 2] and count.run(0) == []
    assert upload.run(b"\xff", "n", [1])[0] == "/w=="
    item = Item(Size.SMALL, date(2030, 1, 2), b"\0\xff")
    assert order.run(item, Customer(age=3), note=1) == (item, Customer(age=3), ["note"])
    assert [defaults.run() for _ in range(3)] == [1] * 3 and wrapped.run(4) == 4
    assert pickle.loads(pickle.dumps(add)) is add

    handle = describe.options(key="acme", request_id="once").start()
    assert handle.result(timeout=40) == [handle.id, 2, 3, "acme", False, "loaded"]
    assert describe.options(key="acme").options(request_id="once").start().id == handle.id
    status = describe.handle(handle.id).status()
    assert "does not fit the return type" in str(raised(TypeError, add.handle(handle.id).result))
    assert (status.state, status.progress.fraction) == ("succeeded", 0.5)
    assert b"asked for another attempt" in status.log

    error = raised(threadmill.TaskFailed, lambda: fail.run("lost"))
    assert (error.type_name, error.task.message) == ("KeyError", "KeyError: 'lost'")
    assert error.task.attempt_count == 2 and 'app_tasks.py", line' in error.__notes__[0]
    error = raised(threadmill.TaskFailed, lambda: fail.run("invalid"))
    assert (error.reason, error.type_name, error.task.attempt_count) == ("INVALID_INPUT", "", 1)
    assert "the return value: expected `int`, got `str`" in str(raised(threadmill.Error, lie.run))
    for call, message in [(lambda: add.start("1"), "argument `a`: expected `int`, got `str`"),
                          (lambda: add.run(), "missing argument `a`"),
                          (lambda: add.run(1, a=2), "multiple values for argument 'a'"),
                          (lambda: add.run(1, 2, 3), "too many positional arguments"),
                          (lambda: list(add.map([1])), "a dict of named arguments"),
                          (lambda: defaults.run(login=Login(password="x")), "as asterisks"),
                          (lambda: lengths.run(["a"]), "the item: expected `str`")]:
        assert message in str(raised(TypeError, call))

    for how in ("run", "map", "result", "aio"):
        check_wait_is_refused(how)

    async def with_asyncio():
        assert (await add.aio.run(1), await add_twice.aio.run(1)) == (2, 3)
        started = await add.options(key="k").aio.start(2, 3)
        assert (await started.result(), (await started.status()).key) == (5, "k")
        assert [each async for each in add.aio.map({"a": a} for a in range(3))] == [1, 2, 3]
    asyncio.run(with_asyncio())


def served():
    calls()
    check_wait_is_refused("thread")
    handle = wait.start()
    raised(TimeoutError, lambda: handle.result(timeout=0.01))
    assert handle.cancel().state == "cancelled"


def inline():
    with threadmill.testing.inline() as tasks:
        calls()
    assert [task.handler for task in tasks.tasks[:5]] == ["add"] * 4 + ["add_twice"]


def wrong_definitions():
    def takes(function, **settings):
        return str(raised((TypeError, ValueError), lambda: app.task(**settings)(function)))
    assert "both named add" in takes(lambda: None, name="add")
    assert "not a handler's name" in takes(lambda: None)
    assert "has no setting retries" in takes(lambda: None, name="x", retries=1)
    assert "seconds or a timedelta" in takes(lambda: None, name="x", timeout="5s")
    assert "is a method" in takes(lambda self: None, name="x")
    assert "cannot have *args" in takes(lambda *all: None, name="x")
    assert "so to needs a default" in takes(lambda to: None, name="x", every=60)
    assert "one list of items" in takes(lambda a, b: None, name="x", batch=2)

    @app.task
    def opaque(lock: asyncio.Lock) -> None: ...
    assert "opaque cannot be a task: JSON cannot hold a value of type Lock" in str(
        raised(TypeError, app._declaration))


if __name__ == "__main__":
    import contextlib
    import io
    import sys
    with contextlib.redirect_stdout(io.StringIO()):  # What tasks print in this process.
        globals()[sys.argv[1]]()
    print("passed")
