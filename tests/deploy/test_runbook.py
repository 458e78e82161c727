"""Following an alert's command or advice cures the trouble on a real server."""

import re
import shlex

import sdk_worker
from backend import Backend
from harness import eventually
from programs import worker
from prometheus import scraping
from test_alerts import RULES

CURABLE = [rule for rule in RULES if "command" in rule["annotations"]]


def test_each_command_clears_its_alert(serve, tmp_path):
    broken = tmp_path / "broken"
    load = f"assert not os.path.exists({str(broken)!r})"
    with Backend(lambda call: call.answer(503 if broken.exists() else 200)) as backend:
        handlers = {
            "idle": {"builtin": "echo"},
            "mail": {"http": backend.url, "retry": {"max_attempts": 2, "initial_backoff": "1h"}},
            "guarded": {"http": backend.url, "breaker": {"failures": 1, "probe_every": "1h"}},
            "deployed": worker(load),
            "crashed": worker(f"os.path.exists({str(broken)!r}) and time.sleep(600)")}
        server = serve({"pools": {f"{name}-pool": {"core_size": 1} for name in handlers},
                        "handlers": {name: {**keys, "pool": f"{name}-pool"}
                                     for name, keys in handlers.items()}})
        with scraping(tmp_path, server.metrics_address) as query:
            eventually(lambda: len(query("threadmill_workers_ready == 1")) == 2)
            broken.touch()
            server.update("idle-pool", paused=True)
            for name in ["idle", *["mail"] * 12, "guarded"]:
                server.submit(name, wait=False)
            server.submit("crashed", b"os._exit(1)")
            assert server.cli("worker", "restart", "deployed").returncode == 3
            firing = [eventually(lambda: query(rule["expr"])) for rule in CURABLE]
            eventually(lambda: server.stats("mail-pool").scheduled_task_count == 12)
            eventually(lambda: server.stats("crashed-pool").workers)
            server.submit("guarded", wait=False)

            broken.unlink()
            for rule, [(labels, _)] in zip(CURABLE, firing):
                command = re.sub(r"{{ \$labels\.(\w+) }}", lambda name: labels[name[1]],
                                 rule["annotations"]["command"])
                assert server.cli(*shlex.split(command)[1:]).returncode == 0, command
                eventually(lambda: not query(rule["expr"]))


def test_starting_a_remote_worker_clears_the_alert_that_none_is_connected(serve, tmp_path):
    [expression] = [rule["expr"] for rule in RULES
                    if rule["alert"] == "ThreadmillNoWorkerConnected"]
    server = serve({"pools": {"gpu": {}}, "apps": {"models": {"remote": True, "pool": "gpu"}},
                    "handlers": {"encode": {"app": "models"}}})
    for _ in range(2):  # The second stays queued behind the first, which never ends.
        server.submit("encode", bytes(tmp_path), wait=False)
    with scraping(tmp_path, server.metrics_address) as query:
        [(labels, _)] = eventually(lambda: query(expression))
        assert labels == {"job": "threadmill", "pool": "gpu", "app": "models"}
        with sdk_worker.running(
                [*sdk_worker.COMMAND, "--connect", server.address, "--app", "models"]):
            eventually(lambda: not query(expression))
            assert query('threadmill_pool_queue_depth{pool="gpu"} > 0')
