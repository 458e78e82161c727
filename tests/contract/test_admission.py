"""How a pool grows, queues and refuses, seen over gRPC."""

import gzip
import random

import grpc
import pytest
from harness import BINARY, ROOT, eventually, refused, state


def offer(server, count, **fields):
    return [server.submit(wait=False, **fields) for _ in range(count)]


def sizes(server):
    stats = server.stats()
    return stats.pool_size, stats.active_count, stats.queue_depth


def fill(serve, gate, **pool):
    """A pool of one thread and one queue slot, with a task in each."""
    server = serve(gate.config(core_size=1, queue_capacity=1, **pool))
    running = server.submit(wait=False)
    gate.await_arrivals(1)
    return server, running, server.submit(wait=False)


@pytest.mark.local_only
def test_grows_past_core_only_once_the_queue_is_full_and_shrinks_back(serve, gate):
    server = serve(gate.config(core_size=5, max_size=10, keep_alive="300ms", queue_capacity=5))
    tasks = offer(server, 10)
    gate.await_arrivals(5)
    assert sizes(server) == (5, 5, 5)
    tasks += offer(server, 5)
    gate.await_arrivals(10)
    assert sizes(server) == (10, 10, 5)
    with refused("RESOURCE_EXHAUSTED", "POOL_FULL", '"default" is full'):
        server.submit()

    gate.release()
    results = [server.result(task) for task in tasks]
    assert {state(task) for task in results} == {"SUCCEEDED"}
    assert {task.thread_name for task in results} == {f"default-thread-{n}" for n in range(1, 11)}
    eventually(lambda: sizes(server) == (5, 0, 0))
    stats = server.stats()
    assert (stats.largest_pool_size, stats.completed_task_count) == (10, 15)
    assert (stats.task_count, stats.rejected_task_count, stats.refused_task_count) == (15, 1, 1)


@pytest.mark.local_only
def test_threads_first_grows_before_it_queues(serve, gate):
    server = serve(gate.config(core_size=1, max_size=3, growth="threads_first"))
    offer(server, 4)
    assert sizes(server) == (3, 3, 1)


@pytest.mark.local_only
def test_a_hand_off_pool_never_refuses_a_sequential_caller(serve):
    server = serve({"pools": {"default": {"core_size": 1, "queue_capacity": 0}}})
    for count in range(1, 301):
        assert server.submit("echo", b"%d" % count).output == b"%d" % count
        assert server.stats().completed_task_count == count


def test_abort_refuses_with_pushback_and_trailers_only(serve, gate):
    server, _, _ = fill(serve, gate)
    with refused("RESOURCE_EXHAUSTED", "POOL_FULL") as caught:
        server.submit()
    assert 200 <= int(dict(caught.value.trailing_metadata())["grpc-retry-pushback-ms"]) <= 250
    assert not caught.value.initial_metadata()
    assert len(server.call("ListTasks").tasks) == 2


@pytest.mark.local_only
def test_discard_ends_the_newcomer(serve, gate):
    server, _, queued = fill(serve, gate, rejection="discard")
    assert state(server.submit(wait=False)) == "DISCARDED"
    assert state(server.get(queued)) == "QUEUED"
    assert server.stats().rejected_task_count == 1


@pytest.mark.local_only
def test_discard_oldest_ends_the_longest_queued(serve, gate):
    server, _, queued = fill(serve, gate, rejection="discard_oldest")
    newcomer = server.submit(wait=False)
    assert state(server.result(queued)) == "DISCARDED"
    gate.release()
    assert state(server.result(newcomer)) == "SUCCEEDED"


@pytest.mark.local_only
def test_caller_runs_answers_only_at_the_end_and_outside_the_counts(serve, gate):
    server, _, _ = fill(serve, gate, rejection="caller_runs")
    task = server.submit("echo", b"now", wait=False)
    assert (state(task), task.output, task.thread_name) == ("SUCCEEDED", b"now", "caller")
    stats = server.stats()
    assert (stats.largest_pool_size, stats.completed_task_count) == (1, 0)
    assert (stats.rejected_task_count, stats.refused_task_count) == (1, 0)


@pytest.mark.local_only
def test_caller_runs_aborts_past_its_limit_and_obeys_cancel(serve, gate):
    server, _, _ = fill(serve, gate, rejection="caller_runs", caller_runs_limit=1)
    call = server.start("Submit")
    gate.await_arrivals(2)
    with refused("RESOURCE_EXHAUSTED", "POOL_FULL", "caller_runs_limit"):
        server.submit()
    server.cancel(server.call("ListTasks").tasks[2])
    assert state(call.result().task) == "CANCELLED"


@pytest.mark.local_only
def test_with_nothing_to_run_or_drop_a_paused_pool_turns_the_newcomer_away(serve):
    server = serve({"pools": {"default": {"queue_capacity": 0, "rejection": "caller_runs"}}})
    server.update(paused=True)
    with refused("RESOURCE_EXHAUSTED", "POOL_FULL"):
        server.submit()
    server.update(rejection="REJECTION_POLICY_DISCARD_OLDEST")
    assert state(server.submit()) == "DISCARDED"


def block(server, count):
    """Calls that are blocked, in this order."""
    calls = []
    for number in range(1, count + 1):
        calls.append(server.start("Submit", handler="echo", payload=b"%d" % number))
        eventually(lambda: server.stats().rejected_task_count == number)
    return calls


@pytest.mark.local_only
def test_block_holds_calls_and_admits_them_in_order(serve, gate):
    server, _, _ = fill(serve, gate, rejection="block")
    calls = block(server, 3)
    assert not any(call.done() for call in calls)
    assert len(server.call("ListTasks").tasks) == 2
    gate.release()
    starts = [server.result(call.result().task).start_time.ToNanoseconds() for call in calls]
    assert starts == sorted(starts)


@pytest.mark.local_only
def test_a_blocked_call_that_gives_up_leaves_no_task(serve, gate):
    server, _, queued = fill(serve, gate, rejection="block")
    block(server, 1)[0].cancel()
    eventually(lambda: server.metrics()["threadmill_pending_tasks"] == 2)
    gate.release()
    server.result(queued)
    assert len(server.call("ListTasks").tasks) == server.stats().task_count == 2


@pytest.mark.local_only
def test_shutdown_refuses_blocked_calls(serve, gate):
    server, _, _ = fill(serve, gate, rejection="block")
    [call] = block(server, 1)
    server.call("Shutdown")
    with refused("UNAVAILABLE", "POOL_SHUT_DOWN"):
        call.result()


def test_stats_count_a_result_by_the_time_it_is_seen(serve):
    server = serve()
    for count in range(1, 101):
        server.submit()
        assert server.stats().completed_task_count == count


def test_a_full_pool_leaves_the_others_alone(serve, gate):
    server = serve({"pools": {"slow": {"core_size": 1, "queue_capacity": 1}},
                    "handlers": {"slow": gate.handler(pool="slow"), "echo": {"builtin": "echo"}}})
    assert server.submit("slow", wait=False).pool == "slow"
    gate.await_arrivals(1)
    server.submit("slow", wait=False)
    with refused("RESOURCE_EXHAUSTED", "POOL_FULL", '"slow"'):
        server.submit("slow")
    assert server.submit("echo", b"hi").output == b"hi"
    pools = server.call("Stats").pools
    assert [(pool.name, list(pool.handlers)) for pool in pools] == [
        ("default", ["echo"]), ("slow", ["slow"])]


def test_real_files_round_trip_through_gzip(serve):
    server = serve({"handlers": {"gzip": {"command": ["gzip", "-1"]},
                                 "gunzip": {"command": ["gzip", "-d"]}}})
    with open(BINARY, "rb") as program:
        binary = program.read(8 << 20)
    for original in (b"", (ROOT / "CMakeLists.txt").read_bytes(), binary,
                     random.Random(1).randbytes(24 << 20)):
        packed = server.submit("gzip", original).output
        assert gzip.decompress(packed) == original
        assert server.submit("gunzip", packed).output == original


def test_waiting_calls_hold_no_threads(serve):
    server = serve({"pools": {"default": {"core_size": 1, "queue_capacity": "unbounded"}}})
    server.update(paused=True)
    calls = [server.start("Submit", wait=True) for _ in range(1000)]
    eventually(lambda: server.stats().queue_depth == 1000)
    with open(f"/proc/{server.process.pid}/status") as status:
        assert int(dict(line.split(":", 1) for line in status)["Threads"]) < 100
    server.update(paused=False)
    assert {call.code() for call in calls} == {grpc.StatusCode.OK}


@pytest.mark.local_only
def test_blocked_calls_that_give_up_at_once_leave_no_task(serve):
    server = serve({"pools": {"default": {"queue_capacity": 0, "rejection": "block"}}})
    server.update(paused=True)
    for _ in range(20):
        for call in [server.start("Submit") for _ in range(50)]:
            call.cancel()
    server.stats()
    eventually(lambda: server.metrics()["threadmill_pending_tasks"] == 0)
