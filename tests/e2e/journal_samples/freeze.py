"""Makes the sample of a new format. A sample that has been released never changes.

    tests/run_pytest build/release tests/e2e/journal_samples/freeze.py
"""

import json
import sqlite3
import tarfile
from pathlib import Path

from google.protobuf.json_format import MessageToDict
from harness import eventually, pb

CONFIG = {
    "retention": {"age": "366d", "request_id_age": "366d"},
    "handlers": {
        "echo": {"builtin": "echo"}, "cat": {"command": ["cat"]}, "sleep": {"builtin": "sleep"},
        "broken": {"steps": ["cat", "fail"], "params": {"p": {}}},
        "fail": {"command": ["sh", "-c", "echo why >&2; exit 3"], "params": {"p": {}},
                 "retry": {"max_attempts": 2, "initial_backoff": "1ms"}}},
    "schedules": {"yearly": {"cron": "0 0 1 1 *", "handler": "echo"}}}


def test_freeze(serve, tmp_path):
    server = serve(CONFIG, ["--data-dir", tmp_path / "data"])
    requests = [pb.SubmitRequest(handler="echo", payload=b"twelve bytes", request_id="a", key="k"),
                pb.SubmitRequest(handler="echo", payload=b"o" * 300_000, request_id="b"),
                pb.SubmitRequest(handler="fail", params={"p": "v"}, request_id="c"),
                pb.SubmitRequest(handler="broken", params={"p": "v"}, request_id="e")]
    results = [server.result(server.stub.Submit(request).task) for request in requests]
    running = server.submit("sleep", b"1h", wait=False)
    eventually(lambda: server.stats().active_count == 1)
    delayed = server.submit("echo", b"later", wait=False, delay={"seconds": 3600})
    server.update(paused=True)
    call = server.run(b"u" * 100_000, handler="cat", request_id="d")
    upload = next(call).event.task
    server.crash()

    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    (tmp_path / "expected.json").write_text(json.dumps({
        "time": results[0].create_time.ToSeconds(),
        "results": list(map(MessageToDict, results)),
        "repeats": {task.id: MessageToDict(request) for task, request in zip(results, requests)},
        "unfinished": {running.id: ["FAILED", "INTERRUPTED", 0], delayed.id: ["SUCCEEDED", "", 5],
                       upload.id: ["SUCCEEDED", "", 100_000]}}))
    database = sqlite3.connect(f"file:{tmp_path}/data/journal.db?mode=ro", uri=True)
    [(version,)] = database.execute("PRAGMA user_version")
    database.close()
    (tmp_path / "data/lock").unlink()
    with tarfile.open(Path(__file__).with_name(f"format_{version}.tar.xz"), "x:xz") as archive:
        for path in tmp_path.iterdir():
            archive.add(path, path.name)
