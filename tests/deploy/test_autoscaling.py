"""The autoscaler asks for its query's value over its threshold, rounded up."""

import pytest
from chart import EVERYTHING, PROMETHEUS, render, render_workers, with_workers
from promtool import expect, remote_replicas, replicas


@pytest.fixture(scope="module")
def query():
    [trigger] = render(EVERYTHING)["ScaledObject"]["spec"]["triggers"]
    assert (trigger["metricType"], trigger["metadata"]["threshold"]) == ("AverageValue", "0.8")
    return trigger["metadata"]["query"]


LOCAL = replicas("local", durable=False, queued=[8, 4, 0], busy=[4, 4, 0])
SHARED = replicas("shared", durable=True, queued=[20, 20, 19], busy=[4, 4, 4])
REMOTE = remote_replicas(durable=True, queued=[99, 98], workers=[1, 0], running=[8, 0], max_size=1)


@pytest.mark.parametrize("series, replicas_filled", [
    pytest.param(LOCAL, (12 + 8) / 4, id="local queues add up"),
    pytest.param(SHARED, (20 + 12) / 4, id="a durable queue counts once"),
    pytest.param(replicas("a", False, [0, 0, 0], [4, 4, 4]), 3, id="busy pods are kept"),
    pytest.param(replicas("a", True, [0, 0], [0, 0]), 0, id="idle pods are not"),
    pytest.param({**LOCAL, **SHARED, **replicas("narrow", False, [9], [1], max_size=1)}, 10,
                 id="the busiest pool decides"),
    pytest.param({**LOCAL, **replicas("local", False, [99], [4], job="other")}, 5,
                 id="other releases do not count"),
    pytest.param({**LOCAL, **REMOTE}, 5, id="a remote app's tasks do not count"),
    pytest.param(REMOTE, 0, id="remote apps alone are no load, and not missing data"),
])
def test_the_query_gives_the_replicas_that_the_work_would_fill(
        tmp_path, query, series, replicas_filled):
    expect(tmp_path, query, series, {"{}": replicas_filled})


def workers_scaler(scaling=None, **keys):
    values = with_workers(PROMETHEUS, autoscaling={"enabled": True, **(scaling or {})}, **keys)
    return render_workers(values)["ScaledObject"]["spec"]


@pytest.fixture(scope="module")
def workers_query():
    return workers_scaler()["triggers"][0]["metadata"]["query"]


@pytest.mark.parametrize("series, tasks", [
    pytest.param(remote_replicas(False, [3], [0], [0]), 3, id="a queue with no worker"),
    pytest.param(remote_replicas(False, [0], [0], [0]), 0, id="no task"),
    pytest.param(remote_replicas(False, [0], [2], [7]), 7, id="busy pods are kept"),
    pytest.param(remote_replicas(True, [20, 19, 20], [1, 2, 0], [4, 8, 0]), 20 + 12,
                 id="a durable queue counts once"),
    pytest.param(remote_replicas(False, [9], [1], [2], paused=True), 2,
                 id="a paused queue does not count"),
    pytest.param({**LOCAL, **REMOTE, **replicas("gpu", True, [500], [4], job="other")}, 99 + 8,
                 id="other pools and releases do not count"),
])
def test_the_workers_query_gives_the_apps_queued_and_running_tasks(
        tmp_path, workers_query, series, tasks):
    expect(tmp_path, workers_query, series, {'{pool="gpu"}': tasks})


@pytest.mark.parametrize("keys, threshold", [
    ({}, "1"), ({"processes": 4, "concurrency": 8}, "32"),
    ({"processes": 4, "scaling": {"tasksPerPod": 2.5}}, "2.5")])
def test_workers_scale_from_zero_to_a_pod_for_each_pods_worth_of_tasks(keys, threshold):
    scaler = workers_scaler(**keys)
    [trigger] = scaler["triggers"]
    assert scaler["minReplicaCount"] == 0
    assert (trigger["metricType"], trigger["metadata"]["threshold"]) == ("AverageValue", threshold)


def test_workers_that_never_scale_to_zero_need_no_function_listed():
    assert workers_scaler({"minReplicas": 1}, functions={})["minReplicaCount"] == 1


def test_no_metrics_are_not_mistaken_for_no_work(tmp_path, query, workers_query):
    expect(tmp_path, query, {}, {})
    expect(tmp_path, workers_query, {}, {})
