"""Rollouts and recycling: a worker is replaced only once its successor is ready."""

import os
import signal

import pytest
from harness import eventually, refused, state
from programs import await_line, children, count, exists, failure, only, output, worker

SHOW = b"reply = answer(os.environ['VERSION'].encode())"
# Each worker but the first `count` loads until the test lets it finish.
GATED = """
open('starts', 'a').write('.')
number = len(open('starts').read())
if number > {count}: await_file('load%d' % number)
time.sleep({seconds})
"""

pytestmark = pytest.mark.local_workers


def gated(count, slow=False, **keys):
    on_load = GATED.format(count=count, seconds=0.15 * slow)
    return worker("import fcntl; lock = open('lock', 'w'); fcntl.flock(lock, fcntl.LOCK_EX)" +
                  on_load.replace("if number", "lock.close()\nif number"), **keys)


def pids(server, ready=True):
    return {each.pid for each in server.stats().workers if each.ready == ready}


def await_ready(server, count):
    eventually(lambda: len(pids(server)) == count and not pids(server, ready=False))
    return pids(server)


def let_load(server, *numbers):
    for number in numbers:
        (server.folder / f"load{number}").touch()


def script(folder, name, version):
    """A worker whose answer is in its code."""
    path = folder / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"""exec 3<"$THREADMILL_REQUESTS" 4>"$THREADMILL_REPLIES"
        out=$(printf {version} | base64); echo '{{"ready": true}}' >&4
        while read -r _ <&3; do echo '{{"output": "'$out'"}}' >&4; done
        """ if version else "echo no module named torch; exit 1")
    return {"worker": ["sh", str(path)]}


def test_a_reload_to_a_worker_that_cannot_start_fails_and_leaves_the_old_ones(serve):
    server = serve(only(worker(), core_size=2))
    old = await_ready(server, 2)
    entry = server.reload(only(worker("import no_such_model"), core_size=2),
                          "configuration not reloaded")
    assert "keeps its old workers" in entry["error"] and "no_such_model" in entry["error"]
    assert int(output(server.submit())) in old == await_ready(server, 2)
    assert server.metrics()["threadmill_config_last_reload_successful"] == 0
    assert count(server, 'threadmill_worker_rollouts_total{pool="default",handler="default",'
                         'result="failure"}') == 1


def test_a_failed_reload_is_applied_once_its_script_is_mended(serve, tmp_path):
    server = serve(only(script(tmp_path, "a.sh", "one")))
    server.reload(only(script(tmp_path, "b.sh", None)), "configuration not reloaded")
    script(tmp_path, "b.sh", "two")
    server.await_log("rollout finished")
    assert output(server.submit()) == b"two"


def test_old_workers_serve_while_each_new_one_loads(serve):
    def config(version):
        return only(gated(2, env={"VERSION": version}), core_size=2)
    server = serve(config("old"))
    old = await_ready(server, 2)
    server.write_config(config("new"))
    eventually(lambda: pids(server, ready=False))
    assert output(server.submit(payload=SHOW)) == b"old" and pids(server) == old
    server.update(max_size=2)  # The reload holds up no other change.
    with refused("FAILED_PRECONDITION", "ROLLOUT_IN_PROGRESS"):
        server.call("RestartWorkers")

    let_load(server, 3)
    eventually(lambda: (server.folder / "starts").read_text() == "....")
    assert len(pids(server) & old) == 1 and len(children(server)) == 3
    held = server.submit(payload=b"print('held'); await_file('go');" + SHOW, wait=False)
    await_line(server, held)
    assert output(server.submit(payload=SHOW)) == b"old"  # The only new one is busy.
    let_load(server, 4)
    (server.folder / "go").touch()
    server.await_log("rollout finished")
    assert output(server.result(held)) == b"new" and not await_ready(server, 2) & old


def test_a_later_reload_or_a_signal_gives_up_a_rollout_that_hangs(serve):
    server = serve(only(worker()))
    old = await_ready(server, 1)
    for attempt in (1, 2):
        server.write_config(only(worker("time.sleep(600)")))
        server.process.send_signal(signal.SIGHUP)
        eventually(lambda: pids(server, ready=False))
        if attempt == 1:
            server.reload(only(worker()))
            assert await_ready(server, 1) == old
    server.process.terminate()
    assert server.process.wait() == 0


def test_a_restart_deploys_new_code_in_the_same_file_unless_it_is_broken(serve, tmp_path):
    server = serve(only(script(tmp_path, "w.sh", "one"), core_size=3))
    old = await_ready(server, 3)
    os.remove(tmp_path / "w.sh")
    script(tmp_path, "w.sh", None)
    with refused("FAILED_PRECONDITION", "ROLLOUT_FAILED", "no module named torch"):
        server.call("RestartWorkers")
    assert await_ready(server, 3) == old and count(server, "threadmill_worker_rollout_failed")
    script(tmp_path, "w.sh", "two")
    new = {each.pid for each in server.call("RestartWorkers").workers}
    assert len(new) == 3 and not new & old and output(server.submit()) == b"two"
    assert count(server, "threadmill_worker_rollout_failed") == 0
    assert count(server, "threadmill_workers_ready") == 3


def test_the_successor_of_a_crashed_worker_brings_the_others_to_its_code(serve, tmp_path):
    server = serve(only(script(tmp_path, "w.sh", "one"), core_size=2))
    old = await_ready(server, 2)
    os.remove(tmp_path / "w.sh")
    script(tmp_path, "w.sh", "two")
    os.kill(min(old), signal.SIGKILL)
    server.await_log("rollout finished")
    assert not await_ready(server, 2) & old


def test_a_successor_that_states_another_version_brings_the_others_to_it(serve, tmp_path):
    release = tmp_path / "release"
    release.write_text("one")
    server = serve(only(worker(f"reply['version'] = open('{release}').read()"), core_size=3))
    first, second, third = await_ready(server, 3)
    os.kill(first, signal.SIGKILL)
    eventually(lambda: first not in pids(server))
    assert await_ready(server, 3) > {second, third} and not server.logged("rollout started")
    release.write_text("two")
    os.kill(second, signal.SIGKILL)
    server.await_log("rollout finished")
    assert third not in await_ready(server, 3)


def test_a_reload_follows_a_link_to_another_release(serve, tmp_path):
    for version in ("one", "two"):
        script(tmp_path, f"{version}/w.sh", version)
    (tmp_path / "current").symlink_to("one")
    config = only({"worker": ["sh", "w.sh"], "working_dir": str(tmp_path / "current")})
    server = serve(config)
    assert output(server.submit()) == b"one"
    (tmp_path / "current").unlink()
    (tmp_path / "current").symlink_to("two")
    server.reload(config)
    assert output(server.submit()) == b"two"


@pytest.mark.parametrize("threads", [1, 2])
def test_with_no_surge_an_old_worker_stops_first_and_returns_if_the_new_cannot_start(
    serve, threads
):
    take_gpu = ("import fcntl; gpu = os.open('gpu' + os.environ['THREADMILL_WORKER_INDEX'], "
                f"os.O_CREAT); assert len([n for n in os.listdir() if 'gpu' in n]) <= {threads}")

    def config(version, more=""):
        return only(worker(take_gpu + more, surge=0, env={"VERSION": version}), core_size=threads)
    server = serve(config("old"))
    await_ready(server, threads)
    server.reload(config("bad", "; 1 / 0"), "configuration not reloaded")
    assert output(server.submit(payload=SHOW)) == b"old"
    server.reload(config("new"))
    server.await_log("rollout finished")
    assert output(server.submit(payload=SHOW)) == b"new"
    assert count(server, "threadmill_worker_deaths_total") == 1


def test_only_a_worker_can_be_restarted(serve):
    server = serve()
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "is not a worker"):
        server.call("RestartWorkers", handler="echo")
    with refused("NOT_FOUND", "UNKNOWN_HANDLER"):
        server.call("RestartWorkers", handler="nope")


def test_workers_that_are_slow_to_load_are_recycled_one_at_a_time_and_serve_meanwhile(serve):
    server = serve(only(gated(2, slow=True, max_tasks=1000), core_size=2))
    old = await_ready(server, 2)
    assert server.cli("map", input=b"time.sleep(0.0002)\n" * 3000).returncode == 0
    eventually(lambda: pids(server, ready=False))
    assert pids(server) == old and len(pids(server, ready=False)) == 1
    let_load(server, 3, 4)
    eventually(lambda: output(server.submit()) and not any(map(exists, old)) or
               server.cli("map", input=b"time.sleep(0.001)\n" * 200).returncode)
    assert count(server, "threadmill_worker_deaths_total") == 0


@pytest.mark.parametrize(
    "keys, cause",
    [
        ({"max_memory": "60MiB"}, b"held.append(b'x' * 80_000_000)"),
        ({}, b"reply['retire'] = True"),
        ({"concurrency": 4}, b"reply['retire'] = True"),
    ],
)
def test_a_worker_that_has_grown_or_asks_to_retire_serves_until_it_is_replaced(serve, keys, cause):
    server = serve(only(gated(1, **keys)))
    old = output(server.submit(payload=cause))
    assert server.await_log("recycling a worker")["pid"] == int(old)
    assert output(server.submit()) == old
    let_load(server, 2)
    eventually(lambda: not exists(old))
    assert output(server.submit()) != old and count(server, "threadmill_worker_deaths_total") == 0


def test_a_worker_that_fails_at_its_memory_limit_gets_no_more_tasks(serve):
    leak = (b"try: held.append(bytearray(20_000_000))\n"
            b"except MemoryError: reply = {'error': 'no room'}")
    server = serve(only(worker(memory_limit="128MiB")))
    states = [state(server.submit(payload=leak)) for _ in range(20)]
    assert "FAILED" in states and ("FAILED", "FAILED") not in zip(states, states[1:])
    assert server.await_log("recycling a worker")["cause"] == "memory_limit"


def test_a_death_is_logged_with_its_task_pid_and_traceback(serve):
    server = serve(only(worker()))
    pid = output(server.submit(payload=b"print('earlier')"))
    task = server.submit(payload=b"1 / 0")
    entry = server.await_log("a worker died")
    assert failure(task)[0] == "WORKER_DIED" and (entry["tasks"], entry["pid"]) == (
        task.id,
        int(pid),
    )
    assert "ZeroDivisionError" in entry["output"] and "earlier" not in entry["output"]


def test_the_command_line_lists_and_restarts_workers(serve):
    server = serve(only(worker()))
    pid = output(server.submit()).decode()
    row = server.cli("worker", "list").stdout.decode().splitlines()[1].split()
    assert row[:3] + row[4:5] == ["default", pid, "yes", "1"] and int(row[5]) > 1
    [_, row] = server.cli("worker", "restart").stdout.decode().splitlines()
    assert row.split()[1] != pid
