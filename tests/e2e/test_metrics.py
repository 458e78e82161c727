"""What Prometheus sees."""

import subprocess

import prometheus
from harness import eventually, fetch


def test_prometheus_scrapes_a_pool_from_running_to_terminated(serve, gate, tmp_path):
    server = serve(gate.config(core_size=1, max_size=2, queue_capacity=3))
    server.submit("echo")
    server.submit(wait=False)
    gate.await_arrivals(1)
    for _ in range(4):
        server.submit(wait=False)
    with prometheus.scraping(tmp_path, server.metrics_address) as query:
        def seen():
            sizes = [query(f'threadmill_pool_{name}{{pool="default"}}')
                     for name in ("size", "largest_size", "completed_tasks_total", "queue_depth")]
            states = [labels["state"] for labels, _ in query("threadmill_pool_run_state == 1")]
            return [value for found in sizes for _, value in found] + states

        eventually(lambda: seen() == [2, 2, 1, 3, "running"])
        server.call("Shutdown")
        eventually(lambda: seen() == [2, 2, 1, 3, "shutdown"])
        gate.release()
        eventually(lambda: seen() == [0, 2, 6, 0, "terminated"])
        assert len(query("threadmill_pool_run_state")) == 5


def test_promtool_finds_nothing_wrong_with_the_page(serve):
    server = serve({"pools": {"models": {"prestart": False}},
                    "handlers": {"default": {"builtin": "echo"},
                                 "model": {"worker": ["cat"], "pool": "models"}}})
    server.submit()
    page = fetch(f"http://{server.metrics_address}/metrics")
    check = subprocess.run(["promtool", "check", "metrics"], input=page, capture_output=True,
                           text=True)
    assert (check.returncode, check.stdout + check.stderr) == (0, "")


def test_the_other_gauges_agree_with_stats(serve):
    server = serve({"pools": {"default": {"core_size": 2, "max_size": 3, "queue_capacity": 1,
                                          "rejection": "discard"}}})
    server.update(paused=True)
    for delay in (0, 0, 3600):
        server.submit(wait=False, delay={"seconds": delay})
    metrics = server.metrics()
    expected = {"active_threads": 0, "core_size": 2, "max_size": 3, "queue_capacity": 1,
                "scheduled_tasks": 1, "paused": 1, "durable": 0, "rejected_tasks_total": 1}
    assert {name: metrics[f'threadmill_pool_{name}{{pool="default"}}']
            for name in expected} == expected
    discarded = 'threadmill_tasks_total{pool="default",handler="default",state="discarded"}'
    assert metrics[discarded] == 1
