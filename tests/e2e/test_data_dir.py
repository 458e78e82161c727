"""The folder itself: its default, its faults, its format and its backups."""

import concurrent.futures
import contextlib
import json
import fcntl
import os
import sqlite3
import tarfile
import threading
import time
from pathlib import Path

import pytest
from disk import Disk
from google.protobuf import json_format
from harness import eventually, pb, refused, run, state

HOUR = {"seconds": 3600}
ANY_PORTS = ["--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"]
SAMPLES = Path(__file__).with_name("journal_samples")
UP = "threadmill_journal_up"


def complaint(*arguments, **options):
    done = run("serve", *arguments, **options)
    assert done.returncode == 2, done.stderr
    return done.stderr.decode()


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("*")
            if path.is_file() and path.name not in ("lock", "journal.db-shm")
            and path.stat().st_size > 0}


def test_the_default_folder_follows_the_command_and_the_address(serve, tmp_path):
    def folder_of(*arguments, socket="a", cwd=tmp_path, **variables):
        server = serve(arguments=arguments, listen=f"unix:{tmp_path}/{socket}", cwd=cwd,
                       env={"PATH": os.environ["PATH"], "HOME": str(tmp_path), **variables})
        assert server.terminate() == 0
        return server.await_log("listening")["data_dir"]
    folder = Path(folder_of("--", "cat"))
    assert folder.parent == tmp_path / ".local/state/threadmill" and folder.name.startswith("cat-")
    assert folder_of("--core-size", "3", "--", "cat") == str(folder)
    assert len({str(folder), folder_of("--", "cat", "-u"), folder_of("--", "cat", socket="b")}) == 3
    assert folder_of("--", "cat", cwd=tmp_path.parent) != str(folder)
    with_log = folder_of("--", "tee", "log")
    (tmp_path / "log").touch()
    assert folder_of("--", "tee", "log") == with_log
    assert folder_of("--", "cat", XDG_STATE_HOME=f"{tmp_path}/x") == \
        f"{tmp_path}/x/threadmill/{folder.name}"
    assert folder_of(STATE_DIRECTORY=f"{tmp_path}/unit:{tmp_path}/other") == f"{tmp_path}/unit"
    assert folder_of("--data-dir", "none") == serve().await_log("listening")["data_dir"] == "none"


def test_a_changed_command_is_told_how_to_run_the_tasks_that_the_old_one_left(serve, tmp_path):
    def start(socket, *arguments):
        return serve(arguments=arguments, listen=f"unix:{tmp_path}/{socket}",
                     env={"PATH": os.environ["PATH"], "HOME": str(tmp_path)})
    old, running = start("old"), start("running")
    running.submit(wait=False, delay=HOUR)
    old.submit(wait=False, delay=HOUR)
    task = old.submit(wait=False, delay=HOUR)
    assert old.terminate() == 0

    new = start("new")
    left = new.await_log("a server with another command or address left unfinished tasks")
    folder = old.await_log("listening")["data_dir"]
    assert left["unfinished_tasks"] == 2 and f"--data-dir {folder};" in left["remedy"]
    assert state(start("again", "--data-dir", folder).get(task)) == "SCHEDULED"


def test_a_default_folder_that_cannot_be_written_stops_the_server(tmp_path):
    (tmp_path / "file").touch()
    said = complaint("--listen", f"unix:{tmp_path}/socket", "--metrics-listen", "127.0.0.1:0",
                     env={"XDG_STATE_HOME": f"{tmp_path}/file"})
    assert f"{tmp_path}/file" in said and "--data-dir" in said


def test_a_durable_pool_needs_a_folder_or_a_database_and_a_reload_cannot_move_it(serve, tmp_path):
    assert "set data_dir" in complaint(*ANY_PORTS, "--durable")
    error = serve({"data_dir": str(tmp_path / "a")}).reload(
        {"data_dir": str(tmp_path / "b")}, "configuration not reloaded")["error"]
    assert error == "changing data_dir needs a restart"


def test_the_folder_is_private_and_a_second_server_is_told_who_has_it(serve, tmp_path):
    tmp_path.chmod(0o755)
    server = serve(arguments=["--data-dir", tmp_path])
    task = server.submit(payload=b"x" * 300_000, wait=False, delay=HOUR)
    assert {path.stat().st_mode & 0o077 for path in [tmp_path, *tmp_path.rglob("*")]} == {0}
    said = complaint(*ANY_PORTS, "--data-dir", tmp_path)
    assert f"{tmp_path} is in use by process {server.process.pid} " in said
    assert state(server.get(task)) == "SCHEDULED"


def overwrite(file, offset, data):
    with file.open("r+b") as opened:
        opened.seek(offset)
        opened.write(data)


def run_sql(file, statement):
    with contextlib.closing(sqlite3.connect(file)) as database:
        database.executescript(statement)


@pytest.mark.parametrize("damage, words", [
    (lambda file: overwrite(file, 0, b"not a database"), "is damaged"),
    (lambda file: overwrite(file, 3 * 4096, b"\xff" * 4096), "is damaged"),
    (lambda file: os.truncate(file, 8192), "is damaged"),
    (lambda file: os.truncate(file, 0), "it is empty"),
    (lambda file: file.unlink(), "it is missing"),
    (lambda file: (file.parent / "files/1.payload").unlink(), "1.payload, which is missing"),
    (lambda file: run_sql(file, "PRAGMA application_id = 7"), "not a journal of Threadmill"),
    (lambda file: run_sql(file, "PRAGMA user_version = 2"), "format 2, from a later Threadmill"),
])
def test_a_journal_that_cannot_be_read_is_reported_and_left_alone(serve, tmp_path, damage, words):
    server = serve(arguments=["--data-dir", tmp_path])
    server.submit(payload=b"x" * 300_000, wait=False, delay=HOUR)
    assert server.terminate() == 0
    damage(tmp_path / "journal.db")
    before = contents(tmp_path)
    said = complaint(*ANY_PORTS, "--data-dir", tmp_path)
    assert f"{tmp_path}/journal.db" in said and words in said
    assert contents(tmp_path) == before


@pytest.mark.parametrize("fault, words", [("full", "disk is full"), ("failing", "fsync failed")])
def test_a_disk_that_fails_refuses_new_tasks_and_loses_nothing(serve, gate, tmp_path, fault, words):
    disk = Disk(tmp_path)
    config = {**gate.config(core_size=2), "data_dir": str(disk.folder)}
    server = serve(config, launcher=disk.launcher)
    running = server.submit(payload=b"r", wait=False)
    delayed = server.submit("echo", wait=False, delay=HOUR)
    gate.await_arrivals(1)
    disk.begin(fault)
    for _ in range(2):
        with refused("UNAVAILABLE", "STORE_UNAVAILABLE", words):
            server.submit(wait=False, request_id="refused")
    assert server.metrics()[UP] == 0 and server.await_log("journal is unavailable")
    gate.release()
    assert server.submit("echo", b"plain").output == b"plain"
    # A result is not shown until it is sure to last.
    eventually(lambda: server.stats().active_count == 0)
    assert state(server.get(running)) == "RUNNING" and len(gate.arrived()) == 1

    disk.end(fault)
    assert server.result(running).output == b"r"
    later = server.submit("echo", request_id="refused")
    assert server.metrics()[UP] == 1
    server.crash()
    listed = serve(config).call("ListTasks").tasks
    assert [(task.id, state(task)) for task in listed] == [
        (running.id, "SUCCEEDED"), (delayed.id, "SCHEDULED"), (later.id, "SUCCEEDED")]


@pytest.mark.parametrize("fault", ["full", "failing"])
def test_a_file_that_cannot_be_saved_holds_up_only_its_own_task(serve, tmp_path, fault):
    disk = Disk(tmp_path)
    server = serve({"data_dir": str(disk.folder)}, launcher=disk.launcher)
    disk.begin(fault, ".payload")
    with refused("UNAVAILABLE", "STORE_UNAVAILABLE", ".payload"):
        server.submit(payload=b"x" * 300_000, wait=False)
    assert not list((disk.folder / "files").iterdir())
    disk.begin(fault, ".output")
    task = server.submit(payload=b"x" * 300_000, wait=False)
    eventually(lambda: server.metrics()[UP] == 0)
    assert server.submit(payload=b"small", request_id="r").output == b"small"
    disk.end(fault)
    assert len(server.result(task).output) == 300_000 and server.metrics()[UP] == 1


def test_sigterm_ends_a_server_whose_disk_is_full(serve, gate, tmp_path):
    disk = Disk(tmp_path)
    config = {**gate.config(durable=True), "data_dir": str(disk.folder), "drain_timeout": "1ms"}
    server = serve(config, launcher=disk.launcher)
    task = server.submit(payload=b"kept", wait=False)
    gate.await_arrivals(1)
    disk.begin("full")
    gate.release()
    eventually(lambda: server.stats().active_count == 0)
    server.terminate()
    assert server.await_log("journal closed with changes unwritten")
    assert serve(config).result(task).output == b"kept"


@pytest.mark.parametrize("restarts", [False, True])
def test_stored_tasks_do_not_start_while_their_results_could_not_be_stored(
        serve, tmp_path, restarts):
    disk = Disk(tmp_path)
    runs = tmp_path / "runs"
    config = {"data_dir": str(disk.folder), "drain_timeout": "1ms",
              "pools": {"default": {"core_size": 1}},
              "handlers": {"default": {"command": ["tee", "-a", str(runs)]}}}
    server = serve(config, launcher=disk.launcher)
    server.update(paused=True)
    *tasks, cancelled = [server.submit(payload=b"%d" % n, wait=False) for n in range(4)]
    disk.begin("full")
    with refused("UNAVAILABLE", "STORE_UNAVAILABLE"):
        server.submit(wait=False)
    server.update(paused=False)
    assert server.submit(payload=b"plain ").output == b"plain "  # It was behind the others.
    assert {state(server.get(task)) for task in tasks} == {"QUEUED"}
    assert server.stats().queue_depth == 4
    if restarts:
        assert server.terminate() == 0
        server = serve(config)
        server.result(cancelled)
    else:
        cancel = server.start("CancelTask", id=cancelled.id)
        eventually(lambda: server.stats().queue_depth == 3)
        disk.end("full")
        cancel.exception()
    assert [server.result(task).attempt_count for task in tasks] == [1, 1, 1]
    assert runs.read_text() == "plain 012" + "3" * restarts


def test_an_orphan_whose_removal_was_put_off_does_not_take_a_later_output_with_it(serve, tmp_path):
    config = {"data_dir": str(tmp_path)}
    server = serve(config)
    task = server.submit(payload=b"x" * 300_000, wait=False, delay=HOUR)
    assert server.terminate() == 0
    [payload] = (tmp_path / "files").iterdir()
    payload.with_suffix(".output").write_text("of an attempt whose end was not committed")
    folder = os.open(tmp_path / "files", os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_SH)  # As a backup does.
    server = serve(config)
    server.call("WakeTasks", filter={"pool": "default"})
    server.result(task)
    os.close(folder)
    eventually(lambda: not payload.exists())
    assert server.terminate() == 0
    assert len(serve(config).get(task).output) == 300_000


def test_a_task_that_a_stop_cut_short_has_waited_in_the_queue_only_since_then(
        serve, gate, tmp_path):
    config = {**gate.config(durable=True), "data_dir": str(tmp_path), "drain_timeout": "1ms"}
    server = serve(config)
    task = server.submit(wait=False, queue_timeout=HOUR)
    gate.await_arrivals(1)
    server.terminate()
    run_sql(tmp_path / "journal.db", "UPDATE tasks SET create_time = create_time - 7200000000000")
    gate.release()
    assert state(serve(config).result(task)) == "SUCCEEDED"


def test_a_backup_of_a_busy_server_can_be_served(serve, tmp_path):
    server = serve({"data_dir": str(tmp_path / "live"), "retention": {"disk_size": "2MB"}})
    kept = {server.submit(payload=payload, wait=False, delay=HOUR).id: payload
            for payload in (b"small", b"large" * 100_000)}
    is_over = threading.Event()

    def churn():
        while not is_over.is_set():
            server.result(server.submit(payload=b"c" * 300_000, wait=False))
    with concurrent.futures.ThreadPoolExecutor() as threads:
        load = threads.submit(churn)
        eventually(lambda: server.metrics()["threadmill_evictions_total"] > 0)
        copies = [run("backup", "--config", server.config_file, tmp_path / f"copy{n}")
                  for n in range(3)]
        is_over.set()
        load.result()
    for n, done in enumerate(copies):
        assert (done.returncode, done.stdout[:7]) == (0, b"copied "), done.stderr
        restored = serve(arguments=["--data-dir", tmp_path / f"copy{n}"])
        restored.call("WakeTasks", filter={"pool": "default"})
        results = {task.id: restored.result(task) for task in restored.call("ListTasks").tasks}
        assert {id: results.pop(id).output for id in kept} == kept
        assert results and all(task.output == b"c" * 300_000 or task.failure.reason == "INTERRUPTED"
                               for task in results.values())


def test_backup_refuses_what_would_not_be_a_copy(serve, tmp_path):
    serve(arguments=["--data-dir", tmp_path / "live"])
    for arguments, words in [([tmp_path / "new"], b"--data-dir or --config"),
                             (["--data-dir", tmp_path, tmp_path / "new"], b"no such file"),
                             (["--data-dir", tmp_path / "live", tmp_path], b"not an empty folder")]:
        done = run("backup", *arguments)
        assert done.returncode == 2 and words in done.stderr
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("*.tar.xz")), ids=lambda path: path.name)
def test_a_folder_of_each_released_format_is_still_read(serve, skewed, tmp_path, sample):
    with tarfile.open(sample) as archive:
        archive.extractall(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    expected = json.loads((tmp_path / "expected.json").read_text())
    # As on the day that it was made, so that retention keeps its results.
    server = serve(config, ["--data-dir", tmp_path / "data"],
                   launcher=skewed(expected["time"] + 60 - time.time()))
    for fields in expected["results"]:
        task = json_format.ParseDict(fields, pb.Task())
        assert server.get(task) == task
    for id, fields in expected["repeats"].items():
        assert server.stub.Submit(json_format.ParseDict(fields, pb.SubmitRequest())).task.id == id
    server.call("WakeTasks", filter={"pool": "default"})
    for id, outcome in expected["unfinished"].items():
        task = server.result(pb.Task(id=id))
        assert [state(task), task.failure.reason, task.output_size] == outcome
