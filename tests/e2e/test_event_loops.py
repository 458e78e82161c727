"""The threads that serve gRPC and HTTP never wait for a file."""

import json
from pathlib import Path

from harness import PATIENCE, pb
from programs import preloading, sh, worker
from web import CONNECT, HTTP, ask

LARGE = bytes(2 << 20)


def test_no_loop_reads_proc_or_touches_the_spool(serve, tmp_path):
    record = tmp_path / "file_calls"
    server = serve(
        {"pools": {"default": {"core_size": 1}, "other": {}},
         "handlers": {"default": worker(), "cat": sh("cat", pool="other")}}, HTTP,
        launcher=[*preloading("file_calls", tmp_path), f"FILE_CALLS={record}"])

    def connect(method, body):
        return ask(server, "POST", CONNECT + method, body, Content_Type="application/json").body

    task = list(server.run(LARGE, handler="cat"))[-1].event.task
    assert server.get(task).output == LARGE
    assert ask(server, "POST", "/v1/handlers/cat", LARGE).body == LARGE
    assert json.loads(ask(server, "GET", f"/v1/tasks/{task.id}").body)["id"] == task.id
    assert json.loads(connect("ListHandlers", b"{%s}" % (b" " * len(LARGE))))["handlers"]

    server.submit(payload=b"reply = answer(b'')")
    [stats] = json.loads(connect("Stats", '{"pool": "default"}'))["pools"]
    assert int(stats["workers"][0]["residentSize"]) > 0
    for described in (server.stats(), server.update(paused=False), server.call("RestartWorkers")):
        assert any(each.resident_size > 0 for each in described.workers)
    server.cancel(server.submit(payload=b"await_file('never')", wait=False))
    server.call("Shutdown", mode=pb.SHUTDOWN_MODE_NOW, wait_timeout={"seconds": PATIENCE})

    calls = [line.split(" ", 2) for line in record.read_text().splitlines()]
    assert {function for _, function, _ in calls} == {"open", "mkostemp", "pread"}
    assert any(path.endswith("/statm") for _, _, path in calls)
    names = Path(f"/proc/{server.process.pid}/task").glob("*/comm")
    assert {"grpc-loop", "http-loop"} <= {name.read_text().strip() for name in names}
    # Abseil reads the CPU's frequency once, on the first thread that has to wait for a gRPC mutex.
    assert [(thread, function, path) for thread, function, path in calls
            if thread.endswith("-loop") and not path.startswith("/sys/devices/system/cpu/")] == []
