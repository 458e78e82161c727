"""The dashboard's, the alerts' and the autoscaler's queries, on a real Prometheus."""

import concurrent.futures
import contextlib
import json
import math
import re
import threading

import postgres
import pytest
import sdk_worker
from chart import CHART, EVERYTHING, render
from gate import Gate
from harness import Server, eventually
from prometheus import scraping
from promtool import expect, remote_replicas, replicas
from test_alerts import RULES

DASHBOARD = json.loads((CHART / "files/dashboard.json").read_text())
PANEL_QUERIES = {f"{panel['title']} {target['refId']}": target["expr"]
                 for panel in DASHBOARD["panels"] for target in panel.get("targets", [])}

WORKER = """exec 3<"$THREADMILL_REQUESTS" 4>"$THREADMILL_REPLIES"; echo '{"ready": true}' >&4
while IFS=[, read -r _ start _ <&3; do echo "$start"', "output": ""}' >&4; done"""


def interpolate(expression, namespace="", job="threadmill"):
    """As Grafana would. Outside Kubernetes there is no namespace label to choose from."""
    variables = {"namespace": namespace, "job": job, "pool": ".*", "__rate_interval": "1m"}
    return re.sub(r"\$(\w+)", lambda name: variables[name[1]], expression)


@pytest.fixture(scope="module")
def query(tmp_path_factory):
    """Of a server with two tasks running and three queued in one pool, traffic in another, and
    a remote worker in a third."""
    folder = tmp_path_factory.mktemp("loaded")
    with contextlib.ExitStack() as stack:
        gate = stack.enter_context(contextlib.closing(Gate(folder)))
        database = stack.enter_context(postgres.running()).database()
        server = stack.enter_context(contextlib.closing(Server(folder, {
            "postgres": {"url": database.url}, "data_dir": str(folder / "data"),
            "pools": {"default": {"core_size": 2},
                      "warm": {"core_size": 2, "rate": "1000/s", "max_running": 9},
                      "gpu": {}},
            "apps": {"models": {"remote": True, "pool": "gpu"}},
            "schedules": {"yearly": {"cron": "0 0 29 2 *"}},
            "handlers": {"default": gate.handler(on_end="fail"),
                         "work": {"pool": "warm", "worker": ["sh", "-c", WORKER],
                                  "batch": {"size": 1}},
                         "fail": {"pool": "warm", "command": ["false"]}}})))
        stack.enter_context(sdk_worker.running(
            [*sdk_worker.COMMAND, "--connect", server.address, "--app", "models"]))
        for _ in range(5):
            server.submit(wait=False)
        gate.await_arrivals(2)
        done = threading.Event()

        def load():
            while not done.wait(0.05):
                server.submit("work")
                server.submit("fail")
        loading = stack.enter_context(concurrent.futures.ThreadPoolExecutor()).submit(load)
        stack.callback(done.set)
        ask = stack.enter_context(scraping(folder, server.metrics_address))
        eventually(lambda: ask('rate(threadmill_tasks_total{state="failed"}[1m]) > 0'))
        eventually(lambda: ask("threadmill_remote_worker_slots > 0"))
        yield ask
        done.set()
        loading.result()


@pytest.mark.parametrize("panel", PANEL_QUERIES)
def test_every_panel_shows_data(query, panel):
    assert any(math.isfinite(value) for _, value in query(interpolate(PANEL_QUERIES[panel])))


def test_legends_use_labels_that_the_series_have(query):
    for panel in DASHBOARD["panels"]:
        for target in panel.get("targets", []):
            [(labels, _), *_] = query(interpolate(target["expr"]))
            assert set(re.findall(r"{{(\w+)}}", target.get("legendFormat", ""))) <= set(labels)


def test_every_variable_has_series_to_choose_from(query):
    for variable in DASHBOARD["templating"]["list"][1:]:
        assert query(interpolate(re.fullmatch(r"label_values\((.*), \w+\)", variable["query"])[1]))


def test_the_dashboard_adds_local_queues_and_counts_a_durable_one_once(tmp_path):
    series = {**replicas("local", durable=False, queued=[8, 4], busy=[4, 4]),
              **replicas("shared", durable=True, queued=[20, 19], busy=[4, 4])}
    expression = interpolate(PANEL_QUERIES["Waiting tasks A"], "jobs", "mill-threadmill")
    expect(tmp_path, expression, series, {'{pool="local"}': 12, '{pool="shared"}': 20})


@pytest.mark.parametrize("panel, results", [
    ("Threads C", {'{pool="local"}': 4}),
    ("Busy threads and their limit B", {}),
    ("Busy threads by replica A", {'{instance="0"}': (1 + 4) / (4 + 4)})])
def test_the_dashboard_leaves_out_the_max_size_of_an_unlimited_pool(tmp_path, panel, results):
    series = {**replicas("local", durable=False, queued=[0], busy=[1]),
              **remote_replicas(durable=False, queued=[0], workers=[4], running=[4])}
    expect(tmp_path, interpolate(PANEL_QUERIES[panel], "jobs", "mill-threadmill"), series, results)


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule["alert"])
def test_alerts_read_series_that_the_server_has(query, rule):
    # A status code has no series until a call has ended with it.
    selectors = re.findall(r"\w+{.*?}", re.sub(r',grpc_code=~".*?"', "", rule["expr"]))
    assert selectors
    for selector in selectors:
        assert query(selector), selector


def test_the_autoscaler_sees_queued_and_running_tasks(query):
    scaler = render({**EVERYTHING, "metricsSelector": 'job="threadmill"'})["ScaledObject"]
    assert query(scaler["spec"]["triggers"][0]["metadata"]["query"]) == [({}, (3 + 2) / 2)]
