"""UpdatePool, pause and reloading."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import ROOT, eventually, pb, refused, state

APPLIED, REJECTED = "configuration reloaded", "configuration not reloaded"


def says(word):
    return {"handlers": {"default": {"command": ["printf", word]}}}


def test_raising_the_core_size_starts_queued_tasks(serve, gate):
    server = serve(gate.config(core_size=1))
    for _ in range(4):
        server.submit(wait=False)
    updated = server.update(core_size=3, max_size=3)
    assert (updated.settings.core_size, updated.settings.max_size) == (3, 3)
    gate.await_arrivals(3)
    eventually(lambda: (server.stats().pool_size, server.stats().queue_depth) == (3, 1))


def test_lowering_the_sizes_retires_threads_as_they_finish_and_drops_no_task(serve, gate):
    server = serve(gate.config(core_size=3))
    tasks = [server.submit(wait=False) for _ in range(6)]
    gate.await_arrivals(3)
    assert server.update(core_size=1, max_size=1, queue_capacity=1).pool_size == 3
    gate.release()
    assert {state(server.result(task)) for task in tasks} == {"SUCCEEDED"}
    eventually(lambda: server.stats().pool_size == 1)


def test_every_setting_can_be_read_back_and_only_masked_ones_change(serve, pool_kind):
    server = serve()
    is_durable = pool_kind == "durable"
    settings = {"core_size": 3, "max_size": 7, "keep_alive": {"seconds": 1, "nanos": 5},
                "allow_core_timeout": True, "queue_capacity": -1, "paused": True,
                "rejection": "REJECTION_POLICY_ABORT" if is_durable else "REJECTION_POLICY_BLOCK",
                "growth": "GROWTH_THREADS_FIRST", "adaptive": True, "rate": 0.5, "burst": 3,
                "max_running": 2, "max_queue_delay": {"seconds": 4}}
    expected = pb.PoolSettings(**settings, queue_order="QUEUE_ORDER_FIFO", durable=is_durable,
                               prefetch=4096 * is_durable)
    assert server.update(**settings).settings == expected
    server.call("UpdatePool", settings={"core_size": 4}, update_mask={"paths": ["core_size"]})
    expected.core_size = 4
    assert server.stats().settings == expected


def test_prefetch_is_on_in_durable_pools_and_for_no_other(serve, pool_kind):
    server = serve()
    assert server.stats().settings.prefetch == {"local": 0, "durable": 4096}[pool_kind]
    if pool_kind == "local":
        with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "prefetch needs a durable pool"):
            server.update(prefetch=8)
        return
    assert [server.update(prefetch=most).settings.prefetch for most in (8, 0)] == [8, 0]


def test_a_paused_pool_queues_and_starts_nothing(serve):
    server = serve()
    server.update(paused=True)
    task = server.submit(wait=False)
    assert state(server.call("GetTask", id=task.id, wait_timeout={"nanos": 50_000_000}).task) == (
        "QUEUED")
    server.update(paused=False)
    assert state(server.result(task)) == "SUCCEEDED"


@pytest.mark.local_workers
@pytest.mark.local_only
def test_a_worker_pool_cannot_be_given_caller_runs(serve):
    server = serve({"pools": {"default": {"prestart": False}},
                    "handlers": {"w": {"worker": ["cat", str(ROOT / "CMakeLists.txt")]}}})
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "caller_runs"):
        server.update(rejection="REJECTION_POLICY_CALLER_RUNS")


@pytest.mark.local_only
def test_a_changed_file_is_noticed_and_tasks_keep_their_handler(serve):
    server = serve(says("old"))
    server.update(paused=True)
    earlier = server.submit(wait=False)
    server.write_config(says("new"))
    server.await_log(APPLIED)
    server.update(paused=False)
    assert (server.result(earlier).output, server.submit().output) == (b"old", b"new")
    series = 'threadmill_tasks_total{pool="default",handler="default",state="succeeded"}'
    assert server.metrics()[series] == 2


@pytest.mark.local_only
def test_a_config_map_s_symlink_swap_is_noticed(serve, tmp_path):
    for version in ("old", "new"):
        (tmp_path / version).mkdir()
        (tmp_path / version / "config.yaml").write_text(json.dumps(says(version)))
    (tmp_path / "..data").symlink_to("old")
    (tmp_path / "config.yaml").symlink_to("..data/config.yaml")
    server = serve(arguments=["--config", tmp_path / "config.yaml"])
    assert server.submit().output == b"old"
    (tmp_path / "..next").symlink_to("new")
    (tmp_path / "..next").replace(tmp_path / "..data")
    server.await_log(APPLIED)
    assert server.submit().output == b"new"


@pytest.mark.parametrize("bad, named", [
    ({"pools": {"default": {"core_size": "many"}}}, "core_size"),
    ({"pools": {"added": {}, "default": {"queue_order": "lifo"}}}, "queue_order needs a restart"),
    ({"max_connection_age": "5m"}, "max_connection_age needs a restart"),
])
def test_a_bad_file_changes_nothing_and_is_logged_and_counted(serve, bad, named):
    server = serve(says("old"))
    assert named in server.reload({**says("new"), **bad}, REJECTED)["error"]
    assert server.submit().output == b"old"
    assert [pool.name for pool in server.call("Stats").pools] == ["default"]
    assert server.metrics()['threadmill_config_reloads_total{result="failure"}'] == 1
    assert server.metrics()["threadmill_config_last_reload_successful"] == 0
    server.reload(says("new"))
    eventually(lambda: server.metrics()["threadmill_config_last_reload_successful"] == 1)


def test_only_changed_keys_override_update_pool(serve):
    def config(**pool):
        return {"pools": {"default": {"core_size": 1, "max_size": 8, **pool}}}
    server = serve(config(queue_capacity=5))
    server.update(max_size=4, queue_capacity=6)
    server.reload(config(queue_capacity=7))
    settings = server.stats().settings
    assert (settings.max_size, settings.queue_capacity) == (4, 7)
    assert "UpdatePool" in server.reload(config(core_size=6), REJECTED)["error"]
    assert server.stats().settings == settings


def test_a_removed_pool_drains_and_then_disappears(serve, gate):
    server = serve({"pools": {"old": {}}, "handlers": {"default": gate.handler(pool="old")}})
    task = server.submit(wait=False)
    gate.await_arrivals(1)
    server.reload(says("new"))
    assert server.stats("old").run_state == pb.RUN_STATE_SHUTDOWN
    gate.release()
    assert state(server.result(task)) == "SUCCEEDED"
    eventually(lambda: len(server.call("Stats").pools) == 1)
    assert [listed.id for listed in server.call("ListTasks", pool="old").tasks] == [task.id]


def test_a_reload_revives_no_server_that_was_shut_down(serve):
    server = serve(says("old"))
    server.call("Shutdown")
    server.reload({"pools": {"added": {}}, "handlers": {
        "default": {"builtin": "echo"}, "added": {"builtin": "echo", "pool": "added"}}})
    for handler in ("default", "added"):
        with refused("UNAVAILABLE", "POOL_SHUT_DOWN"):
            server.submit(handler)


def test_limits_and_retention_are_reloaded(serve):
    server = serve({})
    server.submit(payload=b"xx")
    server.reload({"limits": {"payload_size": 1}, "retention": {"count": 0}})
    eventually(lambda: not server.call("ListTasks").tasks)
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "payload_size"):
        server.submit(payload=b"xx")


def test_a_default_that_follows_a_changed_key_does_not_override_update_pool(serve):
    server = serve({"pools": {"default": {"core_size": 2}}})
    server.reload({"pools": {"default": {"core_size": 3}}})
    assert server.stats().settings.max_size == 3
    server.update(max_size=8)
    server.reload({"pools": {"default": {"core_size": 4}}})
    assert server.stats().settings.max_size == 8


@pytest.mark.local_only
def test_moving_a_handler_to_a_new_pool_refuses_nothing(serve):
    def config(pool):
        return {"pools": {pool: {"queue_capacity": "unbounded"}},
                "handlers": {"default": {"builtin": "echo", "pool": pool}}}
    server = serve(config("pool0"))
    batch = pb.SubmitStreamRequest(items=[pb.SubmitRequest(wait=True)] * 500)
    with ThreadPoolExecutor() as threads:
        moves = threads.submit(lambda: [server.reload(config(f"pool{n}")) for n in range(1, 20)])
        for response in server.stub.SubmitStream(iter(lambda: moves.done() or batch, True)):
            assert not any(result.HasField("refusal") for result in response.results)
    moves.result()
