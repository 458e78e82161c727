"""The examples of batches, concurrency, tokens, large files and trees. ./dev bench times them."""

import filecmp
import os
import random
import re
import signal
import subprocess

from events import Watcher
from harness import BINARY, PATIENCE, eventually, state
from programs import children
from pty_harness import Terminal


def test_a_model_gets_full_batches_and_a_bad_item_fails_alone(example):
    server = example("batch_model")
    server.update(paused=True)
    payloads = [b"abab"] * 20 + [b"\xff"] + [b"abab"] * 20 + [b"crash"] + [b"abab"] * 22
    tasks = [server.submit(payload=payload, wait=False) for payload in payloads]
    server.update(paused=False)
    expected = {b"abab": b"0.50", b"\xff": "WORKER_ERROR", b"crash": "WORKER_DIED"}
    assert [task.output or task.failure.reason for task in map(server.result, tasks)] == [
        expected[payload] for payload in payloads]
    full = 'threadmill_worker_batch_size_bucket{pool="default",handler="default",le="%d"}'
    assert server.metrics()[full % 32] - server.metrics()[full % 16] == 2


def test_500_tasks_wait_on_one_thread_and_one_can_be_cancelled(example):
    server = example("concurrent_worker")
    tasks = [server.submit(payload=b"600" if n == 0 else b"5", wait=False) for n in range(500)]
    eventually(lambda: server.stats().running_task_count == 500)
    assert (server.stats().pool_size, len(children(server))) == (1, 1)
    assert b"cancelled " + tasks[0].id.encode() in server.cancel(tasks[0]).log
    assert {state(server.result(task)) for task in tasks[1:]} == {"SUCCEEDED"}


def test_tokens_are_seen_while_the_task_runs(example):
    server = example("tokens")
    first = Watcher(server.run(payload=b"c b a", params={"pause": "1"}))
    task = first.until(lambda seen: seen.output == b"a ").tasks[0]
    second = Watcher(server.watch(task)).until(lambda seen: seen.output == b"a b ")
    assert first.to_end().output == second.to_end().output == b"a b c "


def test_two_gibibytes_go_through_cat_in_little_memory(example, tmp_path):
    server = example("large_files")
    block = random.Random(1).randbytes(1 << 20)
    big, out = tmp_path / "big", tmp_path / "out"
    try:
        with big.open("wb") as file:
            file.writelines(b"%8d" % n + block for n in range(2048))
        with big.open() as source, out.open("w") as target:
            subprocess.run([BINARY, "submit", "--stream", "--address", server.address],
                           stdin=source, stdout=target, check=True, timeout=300)
        assert filecmp.cmp(big, out, shallow=False) and server.peak_memory() < 100 << 20
    finally:
        for path in (big, out):
            path.unlink(missing_ok=True)


def test_a_real_tools_progress_is_a_bar(example):
    server = example("large_files")
    task = server.submit("slow", bytes(2 << 20), params={"rate": "1M"}, wait=False)
    with Terminal(server, "task", "watch", task.id, stdout=subprocess.DEVNULL) as terminal:
        terminal.expect(re.compile(r"█+░+ +[1-9]\d%"))
        assert terminal.wait() == 0


def test_a_tree_of_images_is_interrupted_and_resumed(example, tmp_path):
    server = example("images")
    for n in range(2000):
        path = tmp_path / f"photos/{n // 50}/{n % 50}.ppm"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"P6 2 2 255\n" + bytes([n % 256, n // 256, 0]) * 4)
    (tmp_path / "list").write_bytes(
        subprocess.check_output(["find", "photos", "-print0"], cwd=tmp_path))
    command = [BINARY, "map", "thumbnail", "--param", "width=1", "--files-from", "list", "-0",
               "-o", "small", "--out-name", "{dir}/{stem}.png", "--address", server.address]

    def made():
        return sum(len(files) for _, _, files in os.walk(tmp_path / "small"))
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE) as process:
        eventually(lambda: made() > 100)
        process.send_signal(signal.SIGINT)
        said = process.communicate(timeout=PATIENCE)[1]
    assert b": %d files left" % (2000 - made()) in said
    subprocess.run([*command, "--skip-existing"], cwd=tmp_path, check=True, timeout=300)
    assert made() == len(list(tmp_path.glob("small/photos/*/*.png"))) == 2000
