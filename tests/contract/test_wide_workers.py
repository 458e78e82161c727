"""Workers that hold several tasks: batches and concurrency."""

import pytest
from harness import eventually, refused, state
from programs import children, count, failure, only, output, worker

SIZE = b"reply = answer(b'%d' % len(batch))"
KEEP = b"reply = None"
ANSWER_ALL = b"[say(each, output='') for each in held]; held.clear()"
WITH_CANCELS = "reply['cancel'] = True"
DEATHS = "threadmill_worker_deaths_total"


def together(server, *payloads):
    """Tasks that are all queued before any starts."""
    server.update(paused=True)
    tasks = [server.submit(payload=payload, wait=False) for payload in payloads]
    server.update(paused=False)
    return tasks


def results(server, *payloads):
    return [server.result(task) for task in together(server, *payloads)]


def hold(server, count):
    script = b"open(request['id'], 'w'); " + KEEP
    tasks = [server.submit(payload=script, wait=False) for _ in range(count)]
    eventually(lambda: all((server.folder / task.id).exists() for task in tasks))
    eventually(lambda: server.stats().running_task_count >= count)
    return tasks


def full_batches(size, **keys):
    return worker(batch={"size": size, "wait": "1h"}, **keys)


@pytest.mark.remote_too
def test_a_batch_takes_what_is_queued_and_a_lone_task_does_not_wait(serve):
    server = serve(only(worker(batch={"size": 4, "wait": "0s"})))
    assert output(server.submit(payload=SIZE)) == b"1"
    assert [output(task) for task in results(server, *[SIZE] * 10)] == [b"4"] * 8 + [b"2"] * 2
    stats = server.stats()
    assert (stats.batch_count, stats.batched_task_count, stats.completed_task_count) == (4, 11, 11)
    assert (stats.running_task_count, stats.active_count) == (0, 0)
    eventually(lambda: server.stats().task_count == 11)  # A durable queue's depth lags.
    assert count(server, "threadmill_worker_batch_size_sum") == 11


@pytest.mark.remote_too
def test_tasks_stay_queued_until_the_worker_has_room(serve):
    server = serve(only(worker(WITH_CANCELS, concurrency=50), queue_capacity=60))
    tasks = hold(server, 50)
    stats = server.stats()
    assert (stats.pool_size, stats.active_count, len(children(server.supervisor))) == (1, 1, 1)
    assert count(server, "threadmill_pool_running_tasks") == 50
    late = server.submit(queue_timeout={"nanos": 100_000_000})
    assert (state(late), late.attempt_count) == ("EXPIRED", 0)
    last = server.submit(payload=ANSWER_ALL.replace(b"in held", b"in held[1:]"), wait=False)
    cancelled = server.cancel(tasks[0])
    assert (state(cancelled), cancelled.log) == ("CANCELLED", b"cancelled\n")
    assert {state(server.result(task)) for task in [*tasks[1:], last]} == {"SUCCEEDED"}
    assert count(server, DEATHS) == 0 and not server.supervisor.logged("a worker died")


@pytest.mark.remote_too
@pytest.mark.local_only
def test_a_pool_without_a_queue_takes_as_many_as_its_worker(serve):
    server = serve(only(worker(concurrency=3), queue_capacity=0))
    server.submit()
    server.submit(payload=b"print('up'); reply = None", wait=False)
    eventually(lambda: server.call("ListTasks").tasks[-1].log)
    hold(server, 2)
    with refused("RESOURCE_EXHAUSTED", "POOL_FULL"):
        server.submit()


@pytest.mark.local_workers
def test_another_handlers_task_keeps_its_place_in_the_queue(serve):
    config = only(worker(concurrency=10))
    config["handlers"]["echo"] = {"builtin": "echo"}
    server = serve(config)
    server.submit()
    server.update(paused=True)
    tasks = [server.submit(name, wait=False) for name in ("default", "echo", "default")]
    server.update(paused=False)
    starts = [server.result(task).start_time.ToNanoseconds() for task in tasks]
    assert starts == sorted(starts)


@pytest.mark.remote_too
@pytest.mark.parametrize("script, reason", [
    (b"reply = {'error': 'bad item'}", "WORKER_ERROR"),
    (b"os._exit(3)", "WORKER_DIED"),
    (b"send('half a li\\n')", "WORKER_PROTOCOL"),
    (b"reply['id'] = 'unknown'", "WORKER_PROTOCOL"),
    (b"reply['id'] = None", "WORKER_PROTOCOL"),
    (b"reply = {'output': '*'}", "WORKER_PROTOCOL"),
    (b"say(request['id'], progress=1.5)", "WORKER_PROTOCOL"),
    (b"while True: say(request['id'], chunk=chunk(b'x' * 99), log='x' * 99)", "OUTPUT_TOO_LARGE")])
def test_one_bad_task_in_a_batch_fails_alone(serve, script, reason):
    server = serve(only(full_batches(4, kill_grace="100ms"), limits={"output_size": 10_000}))
    tasks = results(server, b"", script, b"", b"")
    assert [(task.failure.reason, task.attempt_count) for task in tasks] == [
        ("", 1), (reason, 1), ("", 1), ("", 1)]


@pytest.mark.remote_too
@pytest.mark.parametrize("extra, deaths", [("output=''", 1), ("chunk=''", 1), ("log='late'", 0)])
def test_a_line_after_the_final_one_fails_no_task(serve, extra, deaths):
    server = serve(only(full_batches(2)))
    twice = f"say(request['id'], output=''); say(request['id'], {extra}); reply = None".encode()
    assert [state(task) for task in results(server, twice, b"")] == ["SUCCEEDED"] * 2
    message = "a worker died" if deaths else "ignoring a worker's late lines"
    assert "a task that it does not hold" in server.supervisor.await_log(message)["error"]


@pytest.mark.remote_too
def test_a_concurrent_workers_tasks_run_again_by_default_only_in_a_durable_pool(serve, pool_kind):
    server = serve(only(worker(concurrency=2)))
    effect = b"open('effects', 'a').write('.')\nif os.path.getsize('effects') == 1: reply = None"
    neighbour = server.submit(payload=effect, wait=False)
    eventually((server.folder / "effects").exists)
    assert failure(server.submit(payload=b"os._exit(3)")) == ("WORKER_DIED", 3)
    done = server.result(neighbour)
    assert (done.failure.reason, (server.folder / "effects").read_text()) == {
        "local": ("WORKER_DIED", "."), "durable": ("", "..")}[pool_kind]


@pytest.mark.remote_too
def test_the_neighbours_of_a_task_that_outlasts_kill_grace_run_again(serve):
    server = serve(only(worker(concurrency=2, kill_grace="1ms", retry_neighbours=True)))
    once = b"if not os.path.exists('seen'): open('seen', 'w'); print('first'); reply = None"
    stuck, neighbour = hold(server, 1)[0], server.submit(payload=once, wait=False)
    eventually(lambda: server.get(stuck).log == b"first\n")  # Each gets what the worker prints.
    assert state(server.cancel(stuck)) == "CANCELLED"
    done = server.result(neighbour)
    assert (state(done), done.attempt_count) == ("SUCCEEDED", 1)


@pytest.mark.remote_too
def test_each_task_has_its_own_time_out_log_and_chunks(serve):
    server = serve(only(worker(WITH_CANCELS, concurrency=2)))
    script = b"say(request['id'], chunk=chunk(b'a'), log='mine'); reply = None"
    task = server.submit(payload=script, wait=False)
    assert state(server.submit(payload=KEEP, timeout={"nanos": 1_000_000})) == "TIMED_OUT"
    server.submit(payload=b"say(held[0], output=chunk(b'b'))")
    done = server.result(task)
    assert (output(done), done.log) == (b"ab", b"mine\n")


@pytest.mark.local_workers
def test_a_max_tasks_of_one_and_the_worker_index_hold_however_slow_workers_are_to_load(serve):
    server = serve(only(worker("time.sleep(0.15)", concurrency=10, max_tasks=1), core_size=2))
    show = b"reply = answer(b'%d %s' % (os.getpid(), os.environb[b'THREADMILL_WORKER_INDEX']))"
    seen = [output(task).split() for task in results(server, *[show] * 6)]
    assert len({pid for pid, _ in seen}) == 6
    assert {index for _, index in seen} <= {b"0", b"1"}


@pytest.mark.remote_too
def test_now_stops_all_that_a_worker_holds(serve, pool_kind):
    server = serve(only(worker(WITH_CANCELS, concurrency=5)))
    tasks = hold(server, 5)
    server.call("Shutdown", mode="SHUTDOWN_MODE_NOW", wait_timeout={"seconds": 40})
    assert {state(server.get(task)) for task in tasks} == {
        {"local": "CANCELLED", "durable": "QUEUED"}[pool_kind]}
