"""What a local pool's tasks keep through a restart."""

import contextlib
import concurrent.futures
import json
import sqlite3
import time

import pytest
from harness import PATIENCE, eventually, pb, refused, state

HOUR = {"seconds": 3600}
MiB = 1 << 20
CAT = {"command": ["cat"]}
ECHO = {"builtin": "echo"}


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def start(serve, folder):
    return lambda config=None, **options: serve(config, ["--data-dir", folder], **options)


def upload(server, handler, payload, **fields):
    """Returns the task once it is stored, and leaves it running by its request id."""
    pieces = [payload[at:at + MiB] for at in range(0, len(payload), MiB)]
    call = server.run(*pieces, handler=handler, **fields)
    task = next(call).event.task
    call.cancel()
    return task


def output_of(server, task):
    return b"".join(response.event.output.data for response in server.watch(task))


def files(folder):
    return sorted(path.suffix for path in (folder / "files").iterdir())


def test_results_are_the_same_after_a_crash(start):
    fail = {"command": ["sh", "-c", "echo why >&2; exit 3"], "params": {"p": {}},
            "retry": {"max_attempts": 2, "initial_backoff": "1ms"}}
    config = {"handlers": {"echo": ECHO, "fail": fail}}
    server = start(config)
    tasks = [server.submit("echo", b"\0\xff", wait=False, key="k", request_id="r"),
             server.submit("fail", b"again", wait=False, params={"p": "v"}, priority=2),
             server.cancel(server.submit("echo", wait=False, delay=HOUR))]
    before = [server.result(task) for task in tasks]
    assert [state(task) for task in before] == ["SUCCEEDED", "FAILED", "CANCELLED"]
    assert len(before[1].attempts) == 2 and before[1].log.count(b"why") == 2
    unstored = server.submit("echo")
    server.crash()

    server = start(config)
    assert [server.get(task) for task in tasks] == before
    assert [task.id for task in server.call("ListTasks").tasks] == [task.id for task in tasks]
    assert server.call("GetTask", id=tasks[1].id, with_request=True).task.request == \
        pb.SubmitRequest(handler="fail", payload=b"again", params={"p": "v"}, priority=2)
    assert server.submit("echo", b"\0\xff", key="k", request_id="r") == before[0]
    with refused("ALREADY_EXISTS", "REQUEST_ID_REUSED", tasks[0].id):
        server.submit("echo", b"other", key="k", request_id="r")
    assert server.submit("echo", wait=False).id != unstored.id
    with refused("NOT_FOUND", "UNKNOWN_TASK"):
        server.get(unstored)


def test_a_plain_waiting_call_never_touches_the_disk(start):
    server = start()
    for _ in range(20):
        server.submit(payload=b"x")
    assert server.metrics()["threadmill_journal_commits_total"] == 0


def test_a_durable_pool_stores_a_waiting_call_and_names_its_task_at_once(start, gate):
    config = gate.config(durable=True)
    server = start(config)
    # As a stream, since Python shows a unary call's headers only at its end.
    call = server.channel.unary_stream("/threadmill.v1.ExecutorService/Submit")(
        pb.SubmitRequest(payload=b"kept", wait=True).SerializeToString(), timeout=PATIENCE)
    task = pb.Task(id=dict(call.initial_metadata())["threadmill-task-id"])
    gate.await_arrivals(1)
    server.crash()
    gate.release()
    assert start(config).result(task).output == b"kept"


@pytest.mark.parametrize("order, expected", [
    ("fifo", b"bcda"), ("lifo", b"adcb"), ("priority", b"cbda")])
def test_the_queue_keeps_its_order(start, tmp_path, order, expected):
    config = {"pools": {"default": {"core_size": 1, "queue_order": order}},
              "handlers": {"default": {"command": ["tee", "-a", str(tmp_path / "order")]}}}
    server = start(config)
    server.update(paused=True)
    tasks = [server.submit(payload=b"a", wait=False, delay=HOUR)]
    tasks += [server.submit(payload=name, wait=False, priority=int(name == b"c"))
              for name in (b"b", b"c", b"d")]
    server.call("WakeTasks", filter={"ids": [tasks[0].id]})
    server.crash()
    server = start(config)
    assert {state(server.result(task)) for task in tasks} == {"SUCCEEDED"}
    assert (tmp_path / "order").read_bytes() == expected


def test_delays_back_offs_and_queue_timeouts_go_on_from_where_they_were(start):
    config = {"handlers": {"echo": ECHO, "fail": {
        "command": ["false"], "retry": {"max_attempts": 2, "initial_backoff": "1h"}}}}
    server = start(config)
    retried = server.submit("fail", wait=False)
    eventually(lambda: state(server.get(retried)) == "SCHEDULED")
    server.update(paused=True)
    delayed = server.submit("echo", wait=False, delay=HOUR)
    expiring = server.submit("echo", wait=False, queue_timeout={"nanos": 300_000_000})
    before = [server.get(task) for task in (retried, delayed)]
    server.crash()
    eventually(lambda: time.time() > expiring.create_time.ToNanoseconds() / 1e9 + 0.4)

    server = start(config)
    assert state(server.result(expiring)) == "EXPIRED"
    assert server.stats().scheduled_task_count == 2
    for task in before:
        after = server.get(task)
        assert abs(after.due_time.ToSeconds() - task.due_time.ToSeconds()) < 30
        after.due_time.CopyFrom(task.due_time)
        assert after == task
    server.call("WakeTasks", filter={"pool": "default"})
    assert server.result(retried).attempt_count == 2


def test_the_log_of_a_running_attempt_survives(start, folder, gate):
    script = f"echo begun >&2; head -c1 {gate.fifo}"
    config = {"handlers": {"default": {"command": ["sh", "-c", script]}}}
    server = start(config)
    task = server.submit(wait=False)
    database = sqlite3.connect(f"file:{folder}/journal.db?mode=ro", uri=True)
    eventually(lambda: database.execute("SELECT log_end FROM tasks").fetchall() == [(6,)])
    database.close()
    server.crash()
    gate.release()
    assert start(config).result(task).log == b"begun\n"


def test_large_payloads_and_outputs_are_files_for_as_long_as_they_are_needed(start, folder):
    config = {"handlers": {"default": CAT}}
    payloads = [bytes([n]) * 3 * MiB + b"end" for n in range(2)]
    server = start(config)
    server.update(paused=True)
    tasks = [upload(server, "default", payloads[0], request_id="up"),
             server.submit(payload=payloads[1], wait=False)]
    assert files(folder) == [".payload"] * 2
    server.crash()
    (folder / "files/99.output").write_bytes(b"no row names this")

    server = start(config)
    assert not (folder / "files/99.output").exists()
    assert upload(server, "default", payloads[0], request_id="up").id == tasks[0].id
    assert [server.result(task).output for task in tasks] == payloads
    eventually(lambda: files(folder) == [".output"] * 2)
    server.crash()

    server = start(config)
    assert [output_of(server, task) for task in tasks] == payloads
    assert server.get(tasks[1]).output == payloads[1]
    server.reload({**config, "retention": {"disk_size": "4MiB"}})
    eventually(lambda: files(folder) == [".output"])
    assert 3 * MiB < server.metrics()["threadmill_journal_result_bytes"] <= 4 * MiB


def test_more_than_256_large_results_are_kept_and_none_by_memory(start):
    server = start({"handlers": {"default": {"command": ["head", "-c", "1100000", "/dev/zero"]}},
                    "retention": {"size": "1KiB"}})
    tasks = [upload(server, "default", b"", request_id=str(n)) for n in range(260)]
    eventually(lambda: server.metrics()["threadmill_journal_result_bytes"] > 260 * 1100000)
    assert len(output_of(server, tasks[0])) == 1100000
    assert server.metrics()["threadmill_evictions_total"] == 0
    server.reload({"retention": {"count": 0}})


def test_a_failed_upload_is_rerun_once_even_across_restarts(start, tmp_path):
    mended = tmp_path / "mended"
    config = {"handlers": {"default": {"command": ["sh", "-c", f"test -e {mended} && cat"]}}}
    payload = b"p" * 100_000
    server = start(config)
    failed = server.result(upload(server, "default", payload, request_id="r"))
    server.crash()
    mended.touch()

    server = start(config)
    [id] = server.call("RerunTasks", filter={"pool": "default"}).ids
    rerun = server.result(pb.Task(id=id))
    assert (rerun.output, rerun.rerun_of) == (payload, failed.id)
    server.crash()
    assert start(config).call("RerunTasks", filter={"pool": "default"}).task_count == 0


def test_the_failed_upload_of_a_plain_call_can_be_rerun_too(start, tmp_path):
    mended = tmp_path / "mended"
    server = start({"handlers": {"default": {"command": ["sh", "-c", f"test -e {mended} && cat"]}}})
    assert state(list(server.run(b"p" * 100_000))[-1].event.task) == "FAILED"
    mended.touch()
    [id] = server.call("RerunTasks", filter={"pool": "default"}).ids
    assert server.result(pb.Task(id=id)).output == b"p" * 100_000


def test_a_task_that_is_in_every_crash_fails_in_the_end(start):
    config = {"handlers": {"default": {"builtin": "sleep", "redeliver": True}}}
    server = start(config)
    task = server.submit(payload=b"1h", wait=False)
    for _ in range(11):
        # That is counted after the start is on record.
        eventually(lambda: any(count for series, count in server.metrics().items()
                               if series.startswith("threadmill_task_queue_seconds_count")))
        server.crash()
        server = start(config)
    task = server.result(task)
    assert (task.failure.reason, len(task.attempts)) == ("INTERRUPTED", 11)


def test_successes_do_not_push_out_failures_and_request_ids_outlast_results(start):
    config = {"handlers": {"echo": ECHO, "fail": {"command": ["false"]}},
              "retention": {"disk_size": "100KB"}}
    server = start(config)
    failed = server.submit("fail", request_id="f")
    tasks = [server.submit("echo", b"x" * 10_000, request_id=str(n)) for n in range(30)]
    for _ in range(2):
        assert server.get(failed) == failed and server.get(tasks[-1]) == tasks[-1]
        with refused("NOT_FOUND", "UNKNOWN_TASK"):
            server.get(tasks[0])
        repeat = server.submit("echo", b"x" * 10_000, request_id="0")
        assert (repeat.id, repeat.evicted) == (tasks[0].id, True)
        server.crash()
        server = start(config)


def test_the_file_shrinks_after_a_burst(start, folder):
    server = start({})
    for _ in range(200):
        server.submit(payload=b"x" * 200_000, wait=False, delay=HOUR)
    assert server.metrics()["threadmill_journal_bytes"] > 40_000_000
    assert (folder / "journal.db-wal").stat().st_size <= 16 * MiB
    server.reload({"retention": {"count": 0}})
    server.call("CancelTasks", filter={"pool": "default"})
    eventually(lambda: server.metrics()["threadmill_journal_bytes"] < 8 * MiB)


@pytest.mark.parametrize("stop", ["crash", "terminate"])
def test_a_follow_up_that_is_owed_is_made_once(start, stop):
    config = {"pools": {"hooks": {}}, "drain_timeout": "1ms", "handlers": {
        "job": {**ECHO, "on_end": {"handler": "hook"}}, "hook": {**ECHO, "pool": "hooks"}}}
    server = start(config)
    task = server.submit("job", payload=b"done", wait=False, delay=HOUR)
    getattr(server, stop)()
    # Its handler is gone as it is restored, and comes back.
    server = start({})
    server.reload(config)
    server.update("hooks", paused=True)
    server.call("WakeTasks", filter={"ids": [task.id]})
    assert state(server.result(task)) == "SUCCEEDED"
    getattr(server, stop)()
    for _ in range(2):
        server = start(config)
        [hook] = eventually(lambda: server.call("ListTasks", pool="hooks").tasks)
        assert json.loads(server.result(hook).output)["id"] == task.id
        server.crash()


def test_the_latest_tick_that_was_missed_while_down_is_made_up_for(start, folder):
    config = {"schedules": {"yearly": {"cron": "0 0 1 1 *", "handler": "echo"}}}
    server = start(config)
    eventually(lambda: server.metrics()["threadmill_journal_commits_total"] > 0)
    assert server.terminate() == 0
    database = sqlite3.connect(folder / "journal.db")
    with database:
        database.execute("UPDATE schedules SET last_tick = last_tick - 800 * 86400 * 1000000000")
    database.close()

    server = start(config)
    assert server.await_log("ticks missed")["count"] in (1, 2)
    [task] = server.call("ListTasks").tasks
    server.crash()
    server = start(config)
    eventually(lambda: server.call("ListSchedules").schedules[0].last_task_id == task.id)
    assert len(server.call("ListTasks").tasks) == 1


def test_a_schedules_last_run_by_hand_outlasts_the_server(start, folder):
    config = {"schedules": {"rare": {"cron": "0 0 29 2 *", "handler": "echo"}}}
    server = start(config)
    task = server.call("RunSchedule", name="rare").task
    with contextlib.closing(sqlite3.connect(folder / "journal.db")) as database:
        eventually(lambda: list(database.execute("SELECT 1 FROM schedules WHERE last_run_time")))
    server.crash()
    server = start(config)
    eventually(lambda: server.call("ListSchedules").schedules[0].last_task_id == task.id)


def test_a_task_whose_handler_is_gone_waits_and_can_be_cancelled(start):
    config = {"pools": {"old": {}}, "handlers": {"rare": {**ECHO, "pool": "old"}}}
    server = start(config)
    server.update("old", paused=True)
    kept, dropped = (server.submit("rare", b"r", wait=False) for _ in range(2))
    server.crash()

    server = start({})
    assert server.await_log("stored tasks have no handler")["count"] == 2
    assert [state(task) for task in server.call("ListTasks", pool="old").tasks] == ["QUEUED"] * 2
    assert state(server.cancel(dropped)) == "CANCELLED"
    assert server.metrics()["threadmill_journal_orphaned_tasks"] == 1
    server.reload({"handlers": {"rare": ECHO}})
    assert (server.result(kept).output, server.get(kept).pool) == (b"r", "default")
    assert state(server.get(dropped)) == "CANCELLED"


def test_sigterm_does_not_wait_for_what_cannot_start_in_time(start):
    config = {"drain_timeout": "30m", "pools": {"slow": {"rate": "1/h"}},
              "handlers": {"echo": ECHO, "slow": {**ECHO, "pool": "slow"}}}
    server = start(config)
    server.result(server.submit("slow", wait=False))
    held = server.submit("slow", wait=False)
    waiter = server.start("Submit", handler="echo", wait=True, request_id="r", delay=HOUR)
    eventually(lambda: server.stats().scheduled_task_count == 1)
    soon = server.submit("echo", wait=False, delay={"nanos": 100_000_000})
    assert server.terminate() == 0
    assert server.await_log("exiting")["tasks_left_stored"] == 2
    with refused("UNAVAILABLE", "POOL_SHUT_DOWN", "stays stored") as caught:
        waiter.result()
    left = pb.Task(id=dict(caught.value.trailing_metadata())["threadmill-task-id"])

    server = start(config)
    assert [state(task) for task in (server.get(soon), server.get(left), server.result(held))] == [
        "SUCCEEDED", "SCHEDULED", "SUCCEEDED"]


def test_the_shutdown_method_still_returns_tasks_and_they_do_not_run_later(start):
    server = start()
    server.update(paused=True)
    task = server.submit(payload=b"back", wait=False)
    [returned] = server.call("Shutdown", mode="SHUTDOWN_MODE_NOW").returned_tasks
    with refused("UNAVAILABLE", "POOL_SHUT_DOWN"):
        server.submit(wait=False)
    server.crash()
    assert start().get(task) == returned


def test_a_server_that_cannot_listen_leaves_its_tasks_alone(start, serve):
    server = start()
    server.update(paused=True)
    task = server.submit(wait=False)
    server.crash()
    with pytest.raises(AssertionError, match="listen"):
        start(listen=serve().address)
    done = start().result(task)
    assert (state(done), len(done.attempts)) == ("SUCCEEDED", 0)


@pytest.mark.parametrize("stop", ["crash", "terminate"])
@pytest.mark.parametrize("command", [
    ["submit", "plain", "--request-id", "r"], ["submit", "plain", "--request-id", "r", "--stream"],
    ["submit", "durable"], ["task", "watch"], ["task", "get", "--wait", "1m", "--output"]])
def test_the_command_line_rides_out_a_restart(start, gate, tmp_path, command, stop):
    config = {"drain_timeout": "1ms", "pools": {"kept": {"durable": True}}, "handlers": {
        "plain": gate.handler(redeliver=True), "durable": gate.handler(pool="kept")}}
    address = f"unix:{tmp_path}/socket"
    server = start(config, listen=address)
    if command[0] == "task":
        command = [*command, server.submit("plain", b"hello", wait=False).id]
    with concurrent.futures.ThreadPoolExecutor() as threads:
        done = threads.submit(server.cli, *command, input=b"hello")
        gate.await_arrivals(1)
        # The command has asked what the server stores, and the loop has sent what it had for it.
        eventually(lambda: command[1] == "durable" or any(
            count > 0 for series, count in server.metrics().items()
            if series.startswith("grpc_server_handled_total") and '"Stats"' in series))
        server.stats()
        getattr(server, stop)()
        start(config, listen=address)
        gate.release()
        result = done.result(PATIENCE)
    assert (result.returncode, result.stdout) == (0, b"hello"), result.stderr
    assert len(gate.arrived()) == 1
