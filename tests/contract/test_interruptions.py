"""Stored tasks whose server stops: `redeliver`, INTERRUPTED, and enqueueing during a drain."""

import pytest
from harness import PATIENCE, refused, state

pytestmark = pytest.mark.stored_only
STOPS = ["crash", "terminate"]


@pytest.fixture
def start(serve, pool_kind, tmp_path):
    """Starts servers that have one store."""
    store = {"postgres": {"lease": "1s"}} if pool_kind == "durable" else {"data_dir": str(tmp_path)}
    return lambda config: serve({"drain_timeout": "1ms", **store, **config})


def interrupt(start, gate, stop, **handler):
    """Returns the result of a task whose server stopped during its first attempt."""
    config = {"handlers": {"default": gate.handler(kill_grace="1ms", **handler)}}
    server = start(config)
    task = server.submit(payload=b"kept", wait=False)
    gate.await_arrivals(1)
    getattr(server, stop)()
    (gate.arrivals / task.id).unlink()
    gate.release()
    return start(config).result(task)


@pytest.mark.parametrize("stop", STOPS)
def test_a_redelivered_attempt_does_not_count(start, gate, stop):
    task = interrupt(start, gate, stop, redeliver=True)
    assert (task.output, task.attempt_count, len(task.attempts)) == (b"kept", 1, 2)


@pytest.mark.parametrize("stop", STOPS)
def test_otherwise_it_fails_as_interrupted_and_does_not_run_again(start, gate, stop):
    task = interrupt(start, gate, stop, redeliver=False)
    assert (state(task), task.failure.reason, task.attempt_count) == ("FAILED", "INTERRUPTED", 1)
    assert not gate.arrived()


@pytest.mark.parametrize("stop", STOPS)
def test_retry_decides_what_follows_an_interrupted_attempt(start, gate, stop):
    task = interrupt(start, gate, stop, redeliver=False,
                     retry={"max_attempts": 2, "initial_backoff": "1ms"})
    assert (task.output, task.attempt_count) == (b"kept", 2)
    assert [attempt.failure.reason for attempt in task.attempts] == ["INTERRUPTED", ""]


def test_a_task_that_had_not_begun_is_not_interrupted(start, gate):
    script = f'test "$(cat)" = quick || {{ touch {gate.arrivals}/x; head -c1 {gate.fifo}; }}'
    config = {"pools": {"default": {"core_size": 1, "max_size": 1}},
              "handlers": {"default": {"command": ["sh", "-c", script], "redeliver": False}}}
    server = start(config)
    server.update(paused=True)
    tasks = [server.submit(payload=b"slow" if n == 40 else b"quick", wait=False) for n in range(60)]
    server.update(paused=False)
    gate.await_arrivals(1)
    server.crash()
    gate.release()
    server = start(config)
    failed = [n for n, task in enumerate(tasks) if state(server.result(task)) != "SUCCEEDED"]
    # The results of the tasks just before it may not have been committed.
    assert failed and failed[-1] == 40


def test_only_a_durable_pool_redelivers_by_default(start, gate, pool_kind):
    task = interrupt(start, gate, "terminate")
    assert state(task) == {"local": "FAILED", "durable": "SUCCEEDED"}[pool_kind]


def test_a_running_task_can_enqueue_its_successor_during_the_drain(start, gate):
    config = {**gate.config(durable=True), "drain_timeout": "1h"}
    server = start(config)
    running = server.submit(wait=False)
    gate.await_arrivals(1)
    server.process.terminate()
    server.await_log("draining")
    successor = server.submit("echo", b"next", wait=False)
    with refused("UNAVAILABLE", "POOL_SHUT_DOWN"):
        server.submit("echo")
    gate.release()
    assert server.process.wait(PATIENCE) == 0

    server = start(config)
    assert server.result(successor).output == b"next"
    assert (state(server.get(running)), len(server.get(running).attempts)) == ("SUCCEEDED", 0)
