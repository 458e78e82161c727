"""Programs that use the installed Python client. test_clients.py starts their servers."""

import asyncio
import concurrent.futures
import contextlib
import io
import itertools
import os
import pickle
import sys
import time

import threadmill

ADDRESSES = os.environ["ADDRESSES"].split(",")
client = threadmill.Client(ADDRESSES)


def raises(kind, reason, call):
    try:
        call()
    except kind as error:
        assert pickle.loads(pickle.dumps(error)).reason == reason, error
        return error
    raise AssertionError(f"no {reason}")


def await_running(count):
    while client.stats()["default"].running_task_count != count:
        time.sleep(0.01)


def tasks():
    assert client.run("echo", "h\u00e9") == "h\u00e9".encode() and client.run("echo") == b""
    failed = raises(
        threadmill.TaskFailed, "EXIT_CODE", lambda: client.run("sh", "echo no >&2; exit 3")
    )
    assert (failed.task.code, failed.task.log, failed.task.state) == (3, b"no\n", "failed")
    raises(
        threadmill.TaskFailed, "TIMEOUT", lambda: client.run("sh", "exec sleep 99", timeout=0.05)
    )
    raises(threadmill.Refused, "UNKNOWN_HANDLER", lambda: client.run("nope"))
    raises(
        threadmill.Refused,
        "INVALID_REQUEST",
        lambda: list(client.map("echo", "a", params={"a": ""})),
    )
    raises(threadmill.TaskFailed, "EXIT_CODE", lambda: list(client.map("sh", ["true", "false"])))
    futures = [client.submit("echo", str(i)) for i in range(50)]
    assert {int(each.result()) for each in concurrent.futures.as_completed(futures)} == set(
        range(50)
    )
    task = client.start("sh", "echo log >&2; echo out", key="k", request_id="mine")
    events = list(client.watch(task.id))
    assert threadmill.Output(0, b"out\n") in events and events[-1].state == "succeeded"
    assert client.result(task.id) == b"out\n" and client.get(task.id).request_id == "mine"
    assert client.cancel(client.start("echo", delay=3600).id).state == "cancelled"
    big = os.urandom(5 << 20)
    for _ in range(20):
        raises(threadmill.Refused, "UNKNOWN_HANDLER", lambda: client.run("nope", big))
    assert list(client.map("echo", [b"a", big, b"c"])) == [b"a", big, b"c"]
    assert b"".join(client.stream("cat", iter([big, b"!"]))) == big + b"!"
    assert b"".join(client.stream("cat", io.BytesIO(big))) == big
    assert client.shutdown(wait=45)["default"].run_state == "terminated"
    raises(
        threadmill.Refused,
        "POOL_SHUT_DOWN",
        lambda: threadmill.Client(ADDRESSES, patience=0).run("echo"),
    )


def large_output():
    assert len(client.run("sh", "head -c 9000000 /dev/zero")) == 9_000_000
    twice = "test -e ran && echo second || { touch ran; echo first; sleep 0.5; false; }"
    raises(
        threadmill.OutputRestarted, "OUTPUT_RESTARTED", lambda: list(client.stream("retry", twice))
    )
    assert client.run("retry", twice.replace("ran", "again")) == b"second\n"


def giving_up():
    future = client.submit("sh", "exec sleep 600")
    await_running(1)
    assert future.cancel() and concurrent.futures.wait([future]).done
    await_running(0)
    outputs = client.map(
        "sh", itertools.chain(["true"], itertools.repeat("exec sleep 600")), window=9
    )
    next(outputs)
    outputs.close()
    client.close()


def leaving_at_exit():
    client.submit("sh", "exec sleep 600")
    await_running(1)


def interrupted():
    """With no `close`, so that the cancels are under way as the program exits."""
    def payloads():
        yield from ["exec sleep 600"] * 8
        await_running(4)
        raise KeyboardInterrupt
    with contextlib.suppress(KeyboardInterrupt):
        list(client.map("sh", payloads()))


def endless():
    taken = itertools.count()
    for given, output in enumerate(itertools.islice(client.map("echo", map(str, taken)), 3000)):
        assert output == b"%d" % given
    assert next(taken) <= 3000 + 4 + 8
    client.close()


def with_asyncio():
    async def numbers():
        for i in range(100):
            yield str(i)

    async def main():
        async with threadmill.aio.Client(ADDRESSES) as other:
            assert await asyncio.gather(other.run("echo", "a"), other.run("echo", "b")) == [
                b"a",
                b"b",
            ]
            assert [int(each) async for each in other.map("echo", numbers())] == list(range(100))
            assert [each async for each in other.stream("echo", "x")] == [b"x"]
            task = await other.start("echo", "y")
            assert [each async for each in other.watch(task.id)][-1].state == "succeeded"
            slow = asyncio.create_task(other.run("sh", "exec sleep 600"))
            await asyncio.to_thread(await_running, 1)
            slow.cancel()
    asyncio.run(main())


def secure():
    tls = threadmill.Tls(os.environ["CA"], os.environ["CERT"], os.environ["KEY"], "mill.test")
    assert threadmill.Client(ADDRESSES, token=os.environ["TOKEN"], tls=tls).run("echo", "a") == b"a"
    raises(
        threadmill.Refused, "BAD_TOKEN", lambda: threadmill.Client(ADDRESSES, tls=tls).run("echo")
    )
    raises(
        threadmill.Disconnected,
        "UNREACHABLE",
        lambda: threadmill.Client(ADDRESSES, patience=0).run("echo"),
    )


def lost():
    assert raises(threadmill.Disconnected, "CONNECTION_LOST", lambda: client.run("", "x"))


def restarted():
    assert client.run("", "x", request_id="once") == b"x"
    assert client.start("echo", "y").request_id


def restarted_elsewhere():
    impatient = threadmill.Client(ADDRESSES, patience=10)
    raises(threadmill.Disconnected, "CONNECTION_LOST", lambda: list(impatient.map("", ["x"])))


def ten_thousand():
    futures = [client.submit("", str(i)) for i in range(9900, 10_000)]
    outputs = [
        *client.map("", map(str, range(9900)), window=300),
        *(each.result() for each in futures),
    ]
    assert outputs == [b"%d" % i for i in range(10_000)]


def run_case(cases):
    cases[sys.argv[1]]()
    print("passed")


if __name__ == "__main__":
    run_case(globals())
