"""What is particular to Python's runner. Each payload is an expression for python_functions.py."""

import json

import pytest
from harness import eventually, state
from programs import await_line, count, failure, only, output


@pytest.fixture
def start(serve, python):
    def start(function="evaluates", *flags, **keys):
        return serve(only(python.using("python_functions").worker(function, *flags, **keys)))
    return start


def test_numpy_values_are_sent_as_json_and_as_progress(start):
    server = start()
    task = server.submit(payload=b"""{"score": numpy.float32(0.75), "ok": numpy.bool_(True),
                                      "rows": numpy.eye(2, dtype="int8")}""")
    assert json.loads(output(task)) == {"score": 0.75, "ok": True, "rows": [[1, 0], [0, 1]]}
    task = server.submit(payload=b"task.progress(numpy.float32(0.5), 7) or until_cancelled(task)",
                         wait=False)
    eventually(lambda: server.get(task).HasField("progress") or server.get(task).failure.reason)
    assert (server.get(task).progress.fraction, server.get(task).progress.message) == (0.5, "7")


def test_a_batch_may_return_an_array(start):
    server = start("evaluates_batch", batch={"size": 2, "wait": "1m"})
    tasks = [server.submit(payload=b"numpy.eye(2, dtype=int)", wait=False) for _ in range(2)]
    assert [output(server.result(task)) for task in tasks] == [b"[1, 0]", b"[0, 1]"]


@pytest.mark.parametrize("function", ["evaluates", "yields"])
def test_what_json_cannot_hold_fails_with_no_retry(start, function):
    server = start(function, retry={"max_attempts": 2, "initial_backoff": "1ms"})
    for value in [b"float('nan')", b"{'a': [float('inf')]}", b"numpy.float32('nan')", b"{1, 2}",
                  b"numpy.array([0], 'datetime64[ns]')", b"[b'bytes']", b"1j",
                  b"[nested := [], [nested := [nested] for _ in range(100_000)]]"]:
        task = server.submit(payload=value)
        assert (failure(task)[0], task.attempt_count) == ("WORKER_ERROR", 1), value
        assert "fit for JSON" in task.failure.message


@pytest.mark.parametrize("function", ["evaluates", "evaluates_async"])
def test_any_exception_fails_its_task_and_frees_its_place(start, function):
    server = start(function, "--threads", "2", concurrency=2)
    for error in [b"asyncio.CancelledError()", b"KeyboardInterrupt()", b"GeneratorExit()",
                  b"type('Unprintable', (Exception,), {'__str__': None})()"]:
        assert failure(server.submit(payload=b"throw(%b)" % error))[0] == "WORKER_ERROR"
    assert count(server, "threadmill_worker_starts_total") == 1


def test_long_prints_of_forked_children_arrive_whole(start):
    task = start().submit(payload=b"in_children(print_long_lines, 4)")
    assert output(task) == b"[0, 0, 0, 0]"
    assert len(set(task.log.splitlines()[-1])) == 1 and len(task.log) > 60_000


def test_a_forked_childs_prints_and_progress_stay_with_its_task(start):
    server = start("evaluates", "--threads", "2", concurrency=2)
    other = server.submit(payload=b"print('other') or until_cancelled(task)", wait=False)
    await_line(server, other)
    task = server.submit(wait=False, payload=b"""[
        print('parent', end=''), in_children(lambda _: (print('child'), task.progress(0.5))),
        print(), until_cancelled(task)]""")
    eventually(lambda: server.get(task).progress.fraction == 0.5
               and server.get(task).log.count(b"\n") >= 2)
    assert sorted(server.get(task).log.splitlines()) == [b"child", b"parent"]
    assert server.get(other).log == b"other\n"


def test_a_forked_child_that_leaves_the_function_does_not_answer(start):
    server = start()
    assert output(server.submit(payload=b"exit_code_of_a_fork(lambda: sys.exit(7))")) == b"7"
    assert output(server.submit(payload=b"exit_code_of_a_fork(lambda: 'child')")) == b"0"


def test_a_batchs_prints_are_shown_while_it_runs(start):
    server = start("evaluates_batch", batch={"size": 2, "wait": "1m"})
    tasks = [server.submit(payload=b"print('seen') or until_cancelled(tasks[0])", wait=False)
             for _ in range(2)]
    assert [await_line(server, task) for task in tasks] == [b"seen\n"] * 2


def test_a_flushed_line_with_no_newline_is_shown_while_the_task_runs(start):
    server = start()
    task = server.submit(payload=b"print('step', end='', flush=True) or until_cancelled(task)",
                         wait=False)
    assert await_line(server, task) == b"step\n" and state(server.cancel(task)) == "CANCELLED"
    task = server.submit(payload=b"[print('a', end='', flush=True), print(), print('b\\n')]")
    assert task.log == b"a\nb\n\n"


def test_a_task_that_has_ended_cannot_report_for_the_next(start):
    server = start()
    server.submit(payload=b"earlier_tasks.append(task)")
    task = server.submit(payload=b"[earlier_tasks[0].progress(0.5), print('after'), "
                                 b"until_cancelled(task)]", wait=False)
    await_line(server, task)
    assert not server.get(task).HasField("progress")


def test_unicode_line_separators_stay_text(start):
    text = "a\u2028b\u2029c\x85d"
    server = start(params={"p": {"pattern": "(?s).*"}})
    task = server.submit(payload=b"print(task.params['p']) or task.params['p']", params={"p": text})
    assert (output(task).decode(), task.log.decode()) == (text, text + "\n")


def test_a_worker_that_cannot_go_on_exits_despite_other_threads(start):
    task = start("exits_from_a_callback").submit()
    assert failure(task) == ("WORKER_DIED", 3)


def test_a_worker_that_cannot_load_exits_despite_other_threads(start):
    task = start("evaluates", "--setup", "python_functions:fails_to_load").submit()
    assert failure(task)[0] == "START_FAILED" and b"no weights" in task.log
