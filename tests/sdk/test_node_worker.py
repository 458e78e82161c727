"""What is particular to the Node runner and the Node example. Each payload is a function."""

import base64
import signal

import pytest
from harness import PATIENCE, ROOT, eventually, state
from node_programs import installed, runner, started
from programs import count, failure, only, output

EXAMPLE = ROOT / "examples/workers/node/worker.js"
FOR_EVER = "new Promise((end) => task.signal.addEventListener('abort', () => end()))"


@pytest.fixture
def command(node):
    return lambda name="evaluate": runner(node, f"{installed(node, 'node_functions.mjs')}:{name}")


@pytest.fixture
def evaluator(serve, command):
    return lambda name="evaluate", **keys: serve(only({"worker": command(name), **keys}))


def submit(server, function, **fields):
    return server.submit(payload=function.encode(), **fields)


def request(id, payload, **params):
    return {"id": id, "payload": base64.b64encode(payload.encode()).decode(), "params": params}


def test_an_uncaught_exception_ends_the_worker_and_fails_its_task(evaluator):
    task = submit(evaluator(), """() => new Promise(() => setTimeout(() => {
        process.stdout.write("last words"); throw new Error("from a timer"); }, 50))""")
    assert failure(task) == ("WORKER_DIED", 1)
    assert b"last words" in task.log and b"Error: from a timer" in task.log


def test_an_uncaught_exception_ends_the_example(tmp_path):
    (tmp_path / "fault.cjs").write_text("process.on('SIGUSR2', () => { throw new Error(); });")
    with started(["node", "--require", tmp_path / "fault.cjs", EXAMPLE]) as worker:
        assert worker.receive() == {"ready": True}
        worker.send(request("1", "a"))
        worker.receive()
        worker.process.send_signal(signal.SIGUSR2)
        assert worker.process.wait(PATIENCE) == 1


def test_only_a_line_feed_ends_a_request(command):
    text = "a\u2028b\u2029c\x85" + "\u20ac" * 100_000
    for program, payload, expected in [(command(), "(task) => task.params.text", text),
                                       (["node", EXAMPLE], "a", "A")]:
        with started(program) as worker:
            worker.receive()
            worker.send(request("1", payload, text=text))
            assert base64.b64decode(worker.receive()["output"]).decode() == expected


def test_binary_results_are_their_bytes_and_others_keep_their_content(evaluator):
    server = evaluator()
    expected = {
        "new Uint8Array([1, 2]).buffer": b"\1\2",
        "new SharedArrayBuffer(2)": b"\0\0",
        "new DataView(new Uint8Array([1, 2, 3]).buffer, 1, 1)": b"\2",
        "new Uint16Array([1, 2, 3]).subarray(1)": b"\2\0\3\0",
        "new Blob(['a', 'b'])": b"ab",
        "[new Blob(['a']), new Uint8Array([98]).buffer, new Set([1])].values()": b"ab[1]",
        "new Map([['a', new Set([new Map([['__proto__', 1]])])]])": b'{"a":[{"__proto__":1}]}',
        "({scores: new Float32Array([0.75])})": b'{"scores":[0.75]}',
        "[2n ** 64n, new BigInt64Array([-1n])]": b"[18446744073709551616,[-1]]",
        "[new Date(0), new Number(1), null, {}, {a: undefined}]":
            b'["1970-01-01T00:00:00.000Z",1,null,{},{}]',
        "new (class { x = 1 })()": b'{"x":1}',
        "require('node:vm').runInNewContext('({a: {}})')": b'{"a":{}}',
    }
    assert {value: output(submit(server, f"() => {value}")) for value in expected} == expected


def test_a_result_that_json_would_lose_fails_by_name_with_no_retry(evaluator):
    server = evaluator(retry={"max_attempts": 2, "initial_backoff": "1ms"})
    for value, naming in {
        "NaN": "output is NaN",
        "({a: {}, b: [[], {c: -Infinity}]})": 'output["b"]["1"]["c"] is -Infinity',
        "({a: new Float32Array([0, NaN])})": 'output["a"]["1"] is NaN',
        "[NaN].values()": "output is NaN",
        "new Map([[1, 2]])": "a Map with a key that is not a string",
        "[new Date('never')]": "an invalid Date",
        "({a: new ArrayBuffer(1)})": "ArrayBuffer",
        "({a: new Blob(['a'])})": "Blob",
        "({a: Promise.resolve(1)})": "Promise",
        "({a: Object.assign(new RangeError(), {code: 1})})": "RangeError",
        "new Response('a')": "Response",
        "/a/": "RegExp",
        "new (class Secret { #x = 1 })()": "Secret",
        "({a() {}})": "a function",
        "[Symbol()]": "a symbol",
        "(() => { const a = []; a.push(a); return a; })()": "circular",
    }.items():
        task = submit(server, f"() => {value}")
        assert (failure(task)[0], task.attempt_count) == ("WORKER_ERROR", 1), value
        assert naming in task.failure.message


def test_a_buffer_that_each_call_reuses_is_sent_before_the_next_call(command):
    reuse = "(task) => (globalThis.shared ??= Buffer.alloc(1)).fill(task.id)"
    with started(command()) as worker:
        worker.receive()
        worker.send(*(request(id, reuse) for id in "abc"))
        assert [base64.b64decode(worker.receive()["output"]) for _ in "abc"] == [b"a", b"b", b"c"]


def test_the_promises_in_a_batchs_result_are_awaited_each_for_its_task(evaluator):
    server = evaluator("evaluateBatch", batch={"size": 2, "wait": "1m"})
    function = "() => [Promise.resolve('a'), Promise.reject(new Error('no good'))]"
    tasks = [submit(server, function, wait=False) for _ in range(2)]
    good, bad = map(server.result, tasks)
    assert output(good) == b"a" and "no good" in bad.failure.message


def test_progress_takes_any_kind_of_number(evaluator):
    server = evaluator()
    for arguments, expected in {"1n, 7": (1, "7"), "NaN, 'none'": (0, "none")}.items():
        task = submit(server, f"(task) => task.progress({arguments})")
        assert (output(task), task.progress.fraction, task.progress.message) == (b"", *expected)


def test_an_odd_throw_fails_its_task_and_the_worker_goes_on(evaluator):
    server = evaluator(concurrency=2)
    for value, naming in {
        "Object.create(null)": "null prototype",
        "{code: 42}": "code: 42",
        "undefined": "undefined",
        "Object.assign(new Error(), {toString() { throw 1; }})": "cannot be printed",
    }.items():
        task = submit(server, f"() => {{ throw {value}; }}")
        assert failure(task)[0] == "WORKER_ERROR" and naming in task.failure.message
    assert count(server, "threadmill_worker_starts_total") == 1


def test_a_print_with_no_newline_is_shown_while_its_task_runs(evaluator):
    server = evaluator()
    task = submit(server, f"(task) => (process.stdout.write('working'), {FOR_EVER})", wait=False)
    assert eventually(lambda: server.get(task).log) == b"working\n"


def test_the_pieces_of_a_printed_line_are_joined(evaluator):
    task = submit(evaluator(), """() => {
        process.stdout.write(Buffer.from([0x61, 0xe2, 0x82]));
        process.stdout.write("ac0a", "hex");
        console.log(); console.log("b\\n"); }""")
    assert task.log.decode() == "a\u20ac\n\nb\n\n"


def test_all_that_a_batch_prints_is_shown_while_it_runs(evaluator):
    server = evaluator("evaluateBatch", batch={"size": 2, "wait": "1m"})
    function = "() => (process.stdout.write('.'.repeat(1e6) + 'working'), block('done'), [1, 2])"
    tasks = [submit(server, function, wait=False) for _ in range(2)]
    try:
        eventually(lambda: all(server.get(task).log.endswith(b".working") for task in tasks))
    finally:
        (server.folder / "done").touch()


@pytest.mark.parametrize("name, keys", [
    ("evaluate", {}), ("evaluateBatch", {"batch": {"size": 2}})])
def test_what_a_task_says_after_its_end_reaches_no_other_task(evaluator, name, keys):
    server = evaluator(name, **keys)
    output(submit(server, """(work) => {
        const [task] = [work].flat();
        globalThis.late = new Promise((wake) => (globalThis.wake = wake)).then(() => {
          console.log("printed"); task.log("logged"); task.progress(1, "done"); });
        return [1]; }"""))
    later = submit(server, "async () => (wake(), await late, console.log('mine'), [1])")
    assert (state(later), later.log, later.progress.message) == ("SUCCEEDED", b"mine\n", "")


def test_what_a_cancelled_task_prints_reaches_no_other_task(evaluator):
    server = evaluator(concurrency=2, kill_grace="1m")
    function = f"""(task) => {{
        task.signal.onabort = () => console.log("stopping");
        console.log("started"); return {FOR_EVER}; }}"""
    cancelled, other = (submit(server, function, wait=False) for _ in range(2))
    eventually(lambda: server.get(cancelled).log and server.get(other).log)
    assert server.cancel(cancelled).log == b"started\nstopping\n"
    assert server.get(other).log == b"started\n"


def test_long_prints_of_children_leave_the_protocol_whole(evaluator):
    task = submit(evaluator(), """async () => {
        const print = () => require("node:child_process").spawn(
          "sh", ["-c", "head -c 300000 /dev/zero | tr '\\\\0' x"], {stdio: "inherit"});
        await Promise.all([1, 2, 3].map(() => require("node:events").once(print(), "exit")));
        return "done"; }""")
    assert output(task) == b"done" and task.log.endswith(b"x" * 60_000)
