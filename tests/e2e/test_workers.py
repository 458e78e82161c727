"""Warm workers: their protocol, their faults, and how they follow the pool's threads."""

import json
import os
import random
import signal
import sys

import pytest
from harness import eventually, state
from programs import await_line, children, count, exists, failure, only, output, worker

STARTS = "threadmill_worker_starts_total"
DEATHS = "threadmill_worker_deaths_total"
HOLD = b"print(os.getpid()); await_file('go')"


def test_one_process_serves_task_after_task(serve):
    server = serve(arguments=["--core-size", "1", "--worker", "--", *worker()["worker"]])
    assert {int(output(server.submit())) for _ in range(20)} == children(server)
    assert (count(server, STARTS), count(server, DEATHS)) == (1, 0)


def test_a_request_has_the_id_the_params_and_a_payload_of_any_size(serve):
    server = serve(only(worker(params={"text": None, "n": {"default": 1}})))
    text = 'a "b" \\ \n\0\u2028\U0001f600'
    script = b"reply = answer(json.dumps(request).encode()) #" + b"x" * (4 << 20)
    task = server.submit(payload=script, params={"text": text})
    request = json.loads(output(task))
    assert (request["id"], request["params"]) == (task.id, {"text": text, "n": "1"})
    script = b"import random; reply = answer(random.Random(4).randbytes(1 << 20))"
    task = server.submit(payload=script, params={"text": ""})
    assert output(task) == random.Random(4).randbytes(1 << 20)


def test_what_a_worker_prints_is_the_log_of_the_task_it_holds(serve):
    server = serve(only(worker("print('loading' * 100_000)")))
    task = server.submit(payload=b"print('{\"output\": \"\"}'); os.write(2, b'\\xff')")
    assert output(task).isdigit() and task.log == b'{"output": ""}\n\xff'
    assert len(server.submit(payload=b"print('x' * 1_000_000)").log) == 65536
    assert server.submit().log == b""


def test_replies_may_be_written_as_other_languages_write_them(serve):
    server = serve(only(worker()))
    for line in ['{"output": "aGk="}\r\n', '\n\n{"output":"aGk"}\n\n', '\ufeff{"output":"aGk="}\n',
                 '{"took": {"output": 1}, "output": "aGk=", "error": null}\n',
                 '{"output": "aGk=", "error": "", "retryable": false}\n']:
        assert output(server.submit(payload=f"reply = send({line!a})".encode())) == b"hi", line
    assert count(server, STARTS) == 1


def test_an_error_keeps_the_worker_and_is_retried_unless_it_says_not(serve):
    server = serve(only(worker(retry={"max_attempts": 2, "initial_backoff": "1ms"})))
    task = server.submit(payload=b"reply = {'error': 'why', 'retryable': False}")
    assert failure(task) == ("WORKER_ERROR", 0)
    assert (task.failure.message, task.attempt_count) == ("why", 1)
    assert server.submit(payload=b"reply = {'error': 'why' * 100_000}").attempt_count == 2
    assert count(server, STARTS) == 1


def test_a_dead_or_garbled_worker_fails_only_the_task_it_held(serve):
    server = serve(only(worker(), limits={"output_size": 1000}))
    faults = [(b"print('last words'); os._exit(3)", "WORKER_DIED", "exited with code 3"),
              (b"send('{\"out'); os.kill(os.getpid(), 9)", "WORKER_DIED", "signal 9"),
              (b"os.system('sleep 600 &'); os._exit(0)", "WORKER_DIED", "exited with code 0"),
              (b"reply = None; os.write(replies.fileno(), b'\\xff\\n')", "WORKER_PROTOCOL", "JSON"),
              (b"reply = {'result': 1}", "WORKER_PROTOCOL", "neither"),
              (b"reply = {'output': '!'}", "WORKER_PROTOCOL", "base64"),
              (b"send('{\"output\": \"\"}\\n' * 2)", "WORKER_PROTOCOL", "more than one line"),
              (b"while True: send('x' * 65536)", "OUTPUT_TOO_LARGE", "output_size")]
    for script, reason, words in faults:
        pid = output(server.submit())
        task = server.submit(payload=script)
        assert failure(task)[0] == reason and words in task.failure.message, script
        assert task.log == (b"last words\n" if b"print" in script else b"")
        assert not exists(pid)
    assert {int(output(server.submit()))} == children(server)
    assert count(server, DEATHS) == len(faults)


def test_output_past_the_limit_fails_the_task_and_keeps_the_worker(serve):
    server = serve(only(worker(), limits={"output_size": 1000}))
    assert failure(server.submit(payload=b"reply = answer(bytes(1001))"))[0] == "OUTPUT_TOO_LARGE"
    assert output(server.submit(payload=b"reply = answer(bytes(1000))")) == bytes(1000)
    assert count(server, STARTS) == 1


def test_a_worker_that_dies_while_idle_is_replaced_and_fails_nothing(serve):
    server = serve(only(worker()))
    pid = output(server.submit())
    os.kill(int(pid), signal.SIGKILL)
    assert "signal 9" in server.await_log("a worker died")["error"]
    assert output(server.submit()) != pid


def test_a_line_sent_out_of_turn_is_not_the_next_tasks_reply(serve):
    server = serve(only(worker()))
    script = b"send(json.dumps(reply) + '\\n'); await_file('go'); " \
             b"reply = send('{\"output\": \"\"}\\n'); os.mkdir('sent')"
    pid = output(server.submit(payload=script))
    (server.folder / "go").touch()
    eventually((server.folder / "sent").exists)
    assert output(server.submit()) not in (b"", pid)


@pytest.mark.parametrize("on_load, keys, words, log", [
    ("import no_such_model", {}, "exited with code 1 before it was ready", "no_such_model"),
    ("reply = {'ready': 'yes'}; print('hello')", {}, 'instead of {"ready": true}', "hello"),
    ("time.sleep(600)", {"start_timeout": "50ms"}, "within start_timeout, 50ms", "")])
def test_a_worker_that_cannot_start_is_reported_with_its_output(serve, on_load, keys, words, log):
    server = serve(only(worker(on_load, **keys)))
    entry = server.await_log("a worker cannot start")
    assert words in entry["error"] and log in entry["output"]
    task = server.submit()
    assert failure(task)[0] == "START_FAILED" and words in task.failure.message
    assert log.encode() in task.log


def test_a_worker_that_exits_as_soon_as_it_is_ready_cannot_start(serve):
    server = serve(only({"worker": ["sh", "-c", """echo '{"ready":true}' >$THREADMILL_REPLIES"""]}))
    assert "exited with code 0" in server.await_log("a worker cannot start")["error"]
    assert failure(server.submit())[0] in ("START_FAILED", "WORKER_DIED")


def test_starts_are_tried_ever_more_slowly_until_one_succeeds(serve):
    server = serve(only(worker("print(time.monotonic()); open('model')")))
    server.await_log("a worker cannot start", 3)
    (server.folder / "model").touch()
    first, second, third = (float(entry["output"].split()[0])
                            for entry in server.logged("a worker cannot start")[:3])
    assert second - first >= 0.08 and third - second >= 0.16
    eventually(lambda: state(server.submit()) == "SUCCEEDED")


def test_tasks_wait_out_one_failed_start_of_a_worker_that_has_been_ready(serve):
    second_start_fails = "open('starts', 'a').write('.'); assert open('starts').read() != '..'"
    server = serve(only(worker(second_start_fails, max_tasks=2, surge=0)))
    tasks = [server.submit(wait=False) for _ in range(6)]
    assert len({output(server.result(task)) for task in tasks}) == 3
    assert count(server, DEATHS) == 1


def test_a_broken_worker_is_not_forgotten_when_its_thread_times_out(serve):
    server = serve(only({"worker": ["false"]}, keep_alive="300ms"))
    server.await_log("a worker cannot start")
    server.update(allow_core_timeout=True)
    eventually(lambda: server.stats().pool_size == 0)
    starts = count(server, STARTS)
    assert server.cli("health").stdout == b"NOT_SERVING\n"
    eventually(lambda: count(server, STARTS) > starts)


@pytest.mark.parametrize("the_rest", ["time.sleep(600)", "os._exit(1)"])
def test_one_ready_worker_serves_every_thread(serve, the_rest):
    server = serve(only(worker(f"try: os.mkdir('first')\nexcept OSError: {the_rest}"), core_size=3))
    tasks = [server.submit(wait=False) for _ in range(12)]
    assert len({output(server.result(task)) for task in tasks}) == 1


def test_loading_does_not_count_against_the_timeout(serve):
    server = serve(only(worker("time.sleep(3.2)", timeout="3s")))
    assert output(server.submit()).isdigit()


def test_a_task_can_be_cancelled_while_its_worker_loads(serve):
    server = serve(only(worker("time.sleep(600)")))
    task = server.submit(wait=False)
    eventually(lambda: server.stats().active_count == 1)
    assert state(server.cancel(task)) == "CANCELLED"


def test_max_tasks_replaces_a_worker_and_is_no_death(serve):
    server = serve(only(worker(max_tasks=3, surge=0)))
    pids = [output(server.submit()) for _ in range(7)]
    assert [pids.count(pid) for pid in dict.fromkeys(pids)] == [3, 3, 1]
    assert (children(server), count(server, DEATHS)) == ({int(pids[-1])}, 0)


def test_a_cancel_costs_no_reload_if_the_worker_answers_in_time(serve):
    server = serve(only(worker(kill_grace="1h")))
    task = server.submit(payload=HOLD + b"; reply = answer(b'late')", wait=False)
    pid = await_line(server, task).strip()
    cancelling = server.start("CancelTask", id=task.id)
    following = server.submit(wait=False)  # On the same connection, so after the cancel.
    assert state(server.get(following)) == "QUEUED"
    (server.folder / "go").touch()
    cancelled = cancelling.result().task
    assert (state(cancelled), cancelled.output) == ("CANCELLED", b"")
    assert output(server.result(following)) == pid


def test_a_worker_that_outlasts_kill_grace_is_killed_and_replaced(serve):
    server = serve(only(worker(kill_grace="20ms")))
    pid = output(server.submit())
    assert state(server.submit(payload=HOLD, timeout={"nanos": 20_000_000})) == "TIMED_OUT"
    assert not exists(pid)
    assert output(server.submit()) != pid


def test_workers_come_and_go_with_the_threads(serve):
    server = serve(only(worker(), max_size=3, queue_capacity=0, keep_alive="50ms"))
    output(server.submit())
    tasks = [server.submit(payload=HOLD, wait=False) for _ in range(3)]
    pids = {int(await_line(server, task)) for task in tasks}
    assert len(pids) == 3 and children(server) == pids
    (server.folder / "go").touch()
    assert {state(server.result(task)) for task in tasks} == {"SUCCEEDED"}
    eventually(lambda: len(children(server)) == 1)
    assert int(output(server.submit())) in pids  # Whichever threads retired.
    assert count(server, DEATHS) == 0


def test_shutdown_sends_end_of_file_and_then_kills(serve, tmp_path):
    on_load = "import atexit; atexit.register(lambda: (os.mkdir('saved'), time.sleep(600)))"
    server = serve(only(worker(on_load, kill_grace="3s")),
                   env={**os.environ, "TMPDIR": str(tmp_path)})
    pid = output(server.submit())
    server.process.terminate()
    assert server.process.wait() == 0
    assert (server.folder / "saved").exists() and not exists(pid) and os.listdir(tmp_path) == []


def behind(launcher, **keys):
    return {"worker": ["sh", "-c", launcher, "sh", *worker()["worker"]], **keys}


@pytest.mark.parametrize("launcher, code", [('"$@"; sleep 600', 0), ('"$@"; exit $?', 7)])
def test_a_worker_that_dies_behind_its_launcher_fails_its_task(serve, launcher, code):
    server = serve(only(behind(launcher)))
    assert failure(server.submit(payload=b"os._exit(7)")) == ("WORKER_DIED", code)
    assert state(server.submit()) == "SUCCEEDED"


def test_a_worker_may_open_its_fifos_anew_for_each_line(serve):
    script = """/bin/echo '{"ready": true}' >"$THREADMILL_REPLIES"
                while read -r line <"$THREADMILL_REQUESTS"; do
                  /bin/echo '{"output": "b2s="}' >"$THREADMILL_REPLIES"
                done"""
    server = serve(only({"worker": ["sh", "-c", script]}))
    assert [output(server.submit()) for _ in range(50)] == [b"ok"] * 50
    assert count(server, STARTS) == 1


def test_a_request_that_no_worker_read_is_no_attempt(serve):
    server = serve(only(worker()))
    once = b"send(json.dumps(reply) + '\\n'); time.sleep(0.05); os._exit(0)"
    tasks = [server.submit(payload=once) for _ in range(10)]
    assert {(state(task), task.attempt_count) for task in tasks} == {("SUCCEEDED", 1)}
    assert count(server, DEATHS) == 0


@pytest.mark.parametrize("line", [
    rb"""json.dumps({'error': 'no caf\udce9 \U0001f600 \\udc00', 'retryable': False}).encode()""",
    rb"""b'{"error": "no caf\xe9 \xf0\x9f\x98\x80 \\\\udc00", "retryable": false}'"""])
def test_an_error_may_hold_a_name_that_is_not_utf8(serve, line):
    server = serve(only(worker(retry={"max_attempts": 2})))
    task = server.submit(payload=b"reply = None; os.write(replies.fileno(), %s + b'\\n')" % line)
    assert (failure(task), task.attempt_count) == (("WORKER_ERROR", 0), 1)
    assert task.failure.message == "no caf\ufffd \U0001f600 \\udc00"


def test_old_and_new_workers_together_stay_within_max_size_and_surge(serve, tmp_path):
    # A worker that finds no lock free, as it would find no GPU, cannot start.
    take_lock = f"""
import fcntl
for name in "abc":
    lock = os.open({str(tmp_path)!r} + "/" + name, os.O_CREAT)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        break
    except OSError:
        assert name != "c"
"""

    def version(name):
        return only(worker(take_lock, env={"VERSION": name}), core_size=2)
    show = b"reply = answer(os.environ['VERSION'].encode())"
    server = serve(version("old"))
    held = server.submit(payload=HOLD, wait=False)
    await_line(server, held)
    delayed = server.submit(payload=show, wait=False, delay={"seconds": 1})
    server.reload(version("new"))
    assert output(server.submit(payload=show)) == b"new"
    assert output(server.result(delayed)) == b"old"
    assert output(server.submit(payload=show)) == b"new"
    (server.folder / "go").touch()
    assert state(server.result(held)) == "SUCCEEDED" and count(server, DEATHS) == 0


PLAIN_WORKER = """
import json, os
replies = open(os.environ['THREADMILL_REPLIES'], 'w')
print('{"ready": true}', file=replies, flush=True)
for line in open(os.environ['THREADMILL_REQUESTS'], encoding='utf-8'):
    [whole] = line.splitlines()
    print(json.loads(whole)['params']['text'], end='')
    print('{"output": ""}', file=replies, flush=True)
"""


def plain_worker():
    return only({"worker": [sys.executable, "-Xutf8", "-c", PLAIN_WORKER], "params": {"text": {}}})


def test_what_a_python_worker_prints_without_flushing_stays_with_its_task(serve):
    server = serve(plain_worker())
    texts = ["a line\n", "half a line", "x" * 20_000]
    assert [server.submit(params={"text": text}).log.decode() for text in texts] == texts


def test_a_request_is_one_line_for_any_line_reader(serve):
    text = "a\u2028b\u2029c\x85d\x1ce\vf\fg\rh"
    task = serve(plain_worker()).submit(params={"text": text})
    assert (state(task), task.log.decode()) == ("SUCCEEDED", text)
