"""Run and WatchTask."""

import queue
import random

import pytest
from backend import Backend
from events import Watcher
from harness import PATIENCE, eventually, pb, refused, state
from programs import count, only, sh, worker

MIB = 1 << 20
CAT = {"command": ["cat"]}


def data(size):
    return random.Random(size).randbytes(size)


def pieces(payload, size=300_000):
    return [payload[start:start + size] for start in range(0, len(payload), size)]


def upload(server, **fields):
    """An open Run, and a queue for the rest of its messages."""
    messages = queue.SimpleQueue()
    messages.put(pb.RunRequest(request=fields))
    return server.stub.Run(iter(messages.get, None), timeout=PATIENCE), messages


@pytest.mark.remote_too
def test_output_log_and_progress_reach_watchers_that_join_before_during_and_after(serve):
    server = serve(only(worker()))
    server.update(paused=True)
    task = server.submit(wait=False, payload=b"""
say(None, chunk=chunk(b"one "), log="page 1", progress=0.5, message="half")
await_file("go")
say(None, chunk=chunk(b"two "))
reply = answer(b"three")""")
    before = Watcher(server.watch(task)).until(lambda seen: seen.tasks)
    server.update(paused=False)

    def is_half_way(seen):
        return (seen.output, seen.log, seen.progress[-1:]) == (
            b"one ", b"page 1\n", [(0.5, "half")])
    before.until(is_half_way)
    during = Watcher(server.watch(task)).until(is_half_way)
    assert server.get(task).progress.message == "half"
    server.watch(task).cancel()
    (server.folder / "go").touch()
    server.result(task)
    for seen in (before, during, Watcher(server.watch(task))):
        assert (seen.to_end().output, seen.log) == (b"one two three", b"page 1\n")
    assert (before.states, during.states) == (
        ["QUEUED", "RUNNING", "SUCCEEDED"], ["RUNNING", "SUCCEEDED"])
    assert server.get(task).output_size == 13


def test_a_watcher_resumes_where_it_was_unless_the_attempt_is_another(serve):
    server = serve()
    task = server.submit(payload=b"0123456789")
    resumed = Watcher(server.watch(task, attempt=1, output_offset=4), 1, b"0123").to_end()
    stale = Watcher(server.watch(task, attempt=7, output_offset=4), 7, b"stal").to_end()
    assert [(seen.output, seen.restarts) for seen in (resumed, stale)] == [
        (b"0123456789", 0), (b"0123456789", 1)]
    with refused("NOT_FOUND", "UNKNOWN_TASK"):
        next(server.watch(pb.Task(id=task.id + "0")))


@pytest.mark.remote_too
def test_a_retry_starts_the_output_again_and_says_so(serve, gate):
    script = (f"if mkdir tried 2>&-; then echo wrong; head -c1 {gate.fifo} >/dev/null; exit 1; fi; "
              "echo right")
    server = serve(only(sh(script, retry={"max_attempts": 2, "initial_backoff": "1ms"})))
    seen = Watcher(server.run()).until(lambda seen: seen.output)
    gate.release()
    assert (seen.to_end().output, seen.restarts) == (b"right\n", 1)


@pytest.mark.remote_too
@pytest.mark.parametrize("pattern, script", [
    ("([0-9.]+)%", r"printf '1%%\r12.5%%\rother\n' >&2"),
    (r"(\d+) of (\d+)", r"printf '1 o' >&2; printf 'f 8\n1 of 0\n' >&2")])
def test_a_commands_progress_is_read_from_its_log(serve, pattern, script):
    assert serve(only(sh(script, progress_pattern=pattern))).submit().progress.fraction == 0.125


@pytest.mark.remote_too
@pytest.mark.parametrize("size", [0, 5, 70_000, 5 * MIB])
def test_run_takes_a_payload_in_pieces_for_every_kind_of_handler(serve, size):
    payload = data(size)
    with Backend() as backend:
        handlers = {"pipe": CAT, "http": {"http": backend.url}, "echo": {"builtin": "echo"},
                    "files": {"command": ["cp", "a", "b"], "input_file": "a", "output_file": "b"}}
        server = serve({"handlers": handlers})
        for name in handlers:
            call = server.run(*pieces(payload[3:]), handler=name, payload=payload[:3])
            is_whole = Watcher(call).to_end().output == payload
            assert is_whole, name
        server.close()


@pytest.mark.remote_too
def test_run_goes_past_the_sizes_of_submit_only_in_a_local_pool(serve, pool_kind):
    server = serve({"limits": {"payload_size": MIB, "output_size": 2 * MIB, "stream_size": 4 * MIB},
                    "handlers": {"default": CAT, "twice": sh("cat; head -c 2M /dev/zero"),
                                 "w": worker()}})
    payload = data(3 * MIB)
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "payload_size"):
        next(server.run(*pieces(payload), handler="w" if pool_kind == "local" else "default"))
    if pool_kind == "durable":
        return
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "stream_size"):
        next(server.run(*pieces(payload * 2)))
    task = Watcher(server.run(*pieces(payload))).to_end().tasks[-1]
    assert (server.get(task).output, server.get(task).output_size) == (b"", len(payload))
    is_whole = Watcher(server.watch(task)).to_end().output == payload
    assert is_whole
    chunks = b"for _ in range(3): say(None, chunk=chunk(bytes(1 << 20)))\nreply = answer(b'')"
    assert len(Watcher(server.run(handler="w", payload=chunks)).to_end().output) == 3 * MIB
    failure = Watcher(server.run(*pieces(payload), handler="twice")).to_end().tasks[-1].failure
    assert failure.reason == "OUTPUT_TOO_LARGE" and "stream_size" in failure.message


def test_run_refuses_what_it_can_before_the_rest_is_sent(pool_kind, serve):
    server = serve(only(CAT, queue_capacity=1))

    def expect(code, reason, **fields):
        call, messages = upload(server, **fields)
        with refused(code, reason):
            next(call)
        messages.put(None)
    expect("NOT_FOUND", "UNKNOWN_HANDLER", handler="nobody")
    expect("INVALID_ARGUMENT", "INVALID_REQUEST", params={"a": "b"})
    server.update(paused=True)
    server.submit(wait=False)
    if pool_kind == "local":
        expect("RESOURCE_EXHAUSTED", "POOL_FULL")
    with refused("RESOURCE_EXHAUSTED", "POOL_FULL"):
        next(server.run())
    server.call("Shutdown")
    expect("UNAVAILABLE", "POOL_SHUT_DOWN")


def test_an_upload_that_stops_half_way_holds_no_thread_and_leaves_nothing(serve):
    server = serve(only(CAT))
    for attempt in range(20):
        call, messages = upload(server, request_id=str(attempt))
        messages.put(pb.RunRequest(payload=bytes(MIB)))
        eventually(lambda: server.call("Stats").spool_used_size == MIB)
        assert server.stats().active_count == 0
        call.cancel()
        messages.put(None)
        eventually(lambda: count(server, "threadmill_spool_bytes") == 0)
    assert not server.call("ListTasks").tasks


def test_run_repeats_by_request_id_and_is_cancelled_when_its_caller_leaves(serve, gate):
    server = serve({"handlers": {"default": gate.handler(), "cat": CAT}})
    payload = data(3 * MIB)
    task = server.submit("cat", payload, request_id="r")
    repeat = Watcher(server.run(*pieces(payload), handler="cat", request_id="r")).to_end()
    assert repeat.tasks[-1].id == task.id
    with refused("ALREADY_EXISTS", "REQUEST_ID_REUSED"):
        next(server.run(*pieces(payload + b"!"), handler="cat", request_id="r"))
    left = Watcher(server.run(cancel_on_leave=True)).until(lambda seen: seen.tasks)
    left.call.cancel()
    assert state(server.result(left.tasks[0])) == "CANCELLED"


@pytest.mark.local_only
@pytest.mark.parametrize("limit, launcher, cause, refusal", [
    ("7MiB", [], "spool_size", ("INVALID_ARGUMENT", "INVALID_REQUEST")),
    ("1GiB", ["prlimit", f"--fsize={7 * MIB}"], "spool_dir",
     ("RESOURCE_EXHAUSTED", "PENDING_LIMIT"))])
def test_a_full_spool_or_disk_fails_only_what_does_not_fit(serve, limit, launcher, cause, refusal):
    server = serve({"limits": {"spool_size": limit},
                    "handlers": {"default": CAT, "much": sh("head -c 8M /dev/zero")}},
                   launcher=launcher)
    with refused(*refusal, cause):
        next(server.run(*pieces(bytes(8 * MIB))))
    failure = Watcher(server.run(handler="much")).to_end().tasks[-1].failure
    assert failure.reason == "OUTPUT_TOO_LARGE" and cause in failure.message
    for _ in range(5):  # The earlier ones' outputs are in no later one's way.
        eventually(lambda: count(server, "threadmill_pending_tasks") == 0)
        assert len(Watcher(server.run(*pieces(bytes(3 * MIB)))).to_end().output) == 3 * MIB
