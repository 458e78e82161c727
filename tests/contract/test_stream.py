"""SubmitStream."""

import itertools
import queue

import grpc
import pytest
from harness import PATIENCE, eventually, pb, refused, state

UNBOUNDED = {"pools": {"default": {"queue_capacity": "unbounded"}}}


def batch(*items):
    return pb.SubmitStreamRequest(items=items)


def item(payload=b"", wait=True, **fields):
    return pb.SubmitRequest(payload=payload, wait=wait, **fields)


def stream(server, batches):
    return server.stub.SubmitStream(iter(batches), timeout=PATIENCE)


def results(call):
    return itertools.chain.from_iterable(response.results for response in call)


def test_each_item_gets_one_result_and_replies_come_in_batches(serve):
    payloads = [b"%d" % n for n in range(20_000)]
    batches = [batch(*map(item, payloads[n:n + 5000])) for n in range(0, len(payloads), 5000)]
    server = serve({"pools": {"default": {"core_size": 64, "queue_capacity": "unbounded"}}})
    responses = list(stream(server, [batch(), *batches]))
    answers = sorted((result.index, result.task.output) for result in results(responses))
    assert answers == list(enumerate(payloads))
    assert len(responses) < len(payloads)


def test_a_refused_item_does_not_end_the_stream(serve, gate):
    server = serve(gate.config(core_size=1, queue_capacity=1))
    server.submit(wait=False)
    gate.await_arrivals(1)
    call = results(stream(server, [
        batch(item(b"slow"), item(handler="nobody"), item(delay={"seconds": -1}), item())]))
    refusals = [(result.index, result.refusal.code, result.refusal.reason)
                for result in itertools.islice(call, 3)]
    assert refusals == [(1, 5, "UNKNOWN_HANDLER"), (2, 3, "INVALID_REQUEST"), (3, 8, "POOL_FULL")]
    gate.release()  # The stream was half-closed long ago, and still owes this.
    assert [(result.index, result.task.output) for result in call] == [(0, b"slow")]


def test_an_item_that_does_not_wait_is_answered_on_admission(serve):
    server = serve()
    server.update(paused=True)
    (result,) = results(stream(server, [batch(item(wait=False))]))
    assert state(result.task) == "QUEUED"


@pytest.mark.local_only
def test_a_blocking_pool_takes_every_item_in_order(serve):
    server = serve({"pools": {"default": {"core_size": 1, "queue_capacity": 2,
                                          "rejection": "block"}}})
    answers = list(results(stream(server, [batch(*[item()] * 500)])))
    assert [(result.index, state(result.task)) for result in answers] == [
        (index, "SUCCEEDED") for index in range(500)]


def test_a_stock_client_can_read_every_batch(serve):
    server = serve(UNBOUNDED)
    payload = b"x" * 900_000
    responses = list(stream(server, [batch(*[item(payload)] * 30)]))
    assert [result.task.output for result in results(responses)] == [payload] * 30
    assert max(response.ByteSize() for response in responses) < 4 << 20


@pytest.mark.local_only
def test_cancelling_the_stream_cancels_the_tasks_that_it_waits_for(serve):
    server = serve()
    server.update(paused=True)
    call = stream(server, [batch(item(), item(request_id="r"), item(wait=False), item())])
    eventually(lambda: server.stats().queue_depth == 4)
    call.cancel()
    eventually(lambda: server.stats().queue_depth == 2)
    eventually(lambda: [state(task) for task in server.call("ListTasks").tasks] == [
        "CANCELLED", "QUEUED", "QUEUED", "CANCELLED"])


def test_a_stream_has_a_bounded_number_of_items_open(serve):
    server = serve(UNBOUNDED)
    server.update(paused=True)
    call = stream(server, [batch(*[item()] * 5000)])
    eventually(lambda: server.stats().queue_depth >= 4096)
    assert [server.stats().queue_depth for _ in range(20)] == [4096] * 20
    server.update(paused=False)
    assert len(list(results(call))) == 5000


def test_a_client_that_never_reads_is_held_back_and_loses_nothing(serve):
    server = serve({**UNBOUNDED, "retention": {"count": 0}, "limits": {"pending_size": "64MiB"},
                    "handlers": {"default": {"command": ["head", "-c", "2M", "/dev/zero"]},
                                 "echo": {"builtin": "echo"}}})
    with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0),
                                                ("grpc.http2.bdp_probe", 0)]) as channel:
        call = type(server.stub)(channel).SubmitStream(iter([batch(*[item()] * 100)]),
                                                       timeout=PATIENCE)
        eventually(lambda: server.metrics()["threadmill_pending_bytes"] >= 30 << 20)
        # A result that nobody waits for is evicted meanwhile.
        other = server.submit("echo", b"others are served")
        eventually(lambda: other.id not in [task.id for task in server.call("ListTasks").tasks])
        assert server.metrics()["threadmill_pending_bytes"] <= 72 << 20
        assert [len(result.task.output) for result in results(call)] == [2 << 20] * 100


@pytest.mark.local_only
def test_the_tasks_of_a_stream_that_is_held_back_can_be_cancelled_and_drained(serve):
    server = serve({**UNBOUNDED, "limits": {"pending_size": "8MiB"},
                    "handlers": {"default": {"command": ["head", "-c", "2M", "/dev/zero"]}}})
    with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0),
                                                ("grpc.http2.bdp_probe", 0)]) as channel:
        call = type(server.stub)(channel).SubmitStream(iter([batch(*[item()] * 30)]),
                                                       timeout=PATIENCE)
        eventually(lambda: (stats := server.stats()).completed_task_count and not stats.active_count
                   and server.metrics()["threadmill_pending_bytes"] > 4 << 20)
        assert state(server.cancel(server.call("ListTasks").tasks[-1])) == "CANCELLED"
        server.call("Shutdown")
        assert sorted(state(result.task) for result in results(call)) == [
            "CANCELLED"] + ["SUCCEEDED"] * 29


def test_a_garbled_batch_ends_the_stream_after_earlier_items_are_answered(serve):
    method = serve().channel.stream_stream("/threadmill.v1.ExecutorService/SubmitStream", None,
                                           pb.SubmitStreamResponse.FromString)
    call = results(method(iter([batch(item(b"a")).SerializeToString(), b"\xff\xff"])))
    assert next(call).task.output == b"a"
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "SubmitStreamRequest"):
        next(call)


def test_an_open_stream_gets_its_results_before_the_server_exits(serve, gate):
    server = serve(gate.config())
    batches = queue.SimpleQueue()
    call = results(stream(server, iter(batches.get, None)))
    batches.put(batch(item(b"a")))
    gate.await_arrivals(1)
    server.process.terminate()
    server.await_log("draining")
    gate.release()
    assert next(call).task.output == b"a"
    with refused("UNAVAILABLE", "POOL_SHUT_DOWN"):
        next(call)
    batches.put(None)
    assert server.process.wait(PATIENCE) == 0


def test_a_garbled_item_is_refused_alone_and_unknown_fields_are_skipped(serve):
    method = serve().channel.stream_stream("/threadmill.v1.ExecutorService/SubmitStream", None,
                                           pb.SubmitStreamResponse.FromString)
    not_utf8, unknown_field = b"\x0a\x03\x0a\x01\xff", b"\x10\x07"
    message = not_utf8 + unknown_field + batch(item(b"a")).SerializeToString()
    assert [(result.index, result.refusal.reason, result.task.output)
            for result in results(method(iter([message])))] == [
        (0, "INVALID_REQUEST", b""), (1, "", b"a")]
