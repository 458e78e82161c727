"""The autoscaler asks for its query's value over its threshold, rounded up."""

import pytest
from chart import EVERYTHING, render
from promtool import expect, replicas


@pytest.fixture(scope="module")
def query():
    [trigger] = render(EVERYTHING)["ScaledObject"]["spec"]["triggers"]
    assert (trigger["metricType"], trigger["metadata"]["threshold"]) == ("AverageValue", "0.8")
    return trigger["metadata"]["query"]


LOCAL = replicas("local", durable=False, queued=[8, 4, 0], busy=[4, 4, 0])
SHARED = replicas("shared", durable=True, queued=[20, 20, 19], busy=[4, 4, 4])


@pytest.mark.parametrize("series, replicas_filled", [
    pytest.param(LOCAL, (12 + 8) / 4, id="local queues add up"),
    pytest.param(SHARED, (20 + 12) / 4, id="a durable queue counts once"),
    pytest.param(replicas("a", False, [0, 0, 0], [4, 4, 4]), 3, id="busy pods are kept"),
    pytest.param(replicas("a", True, [0, 0], [0, 0]), 0, id="idle pods are not"),
    pytest.param({**LOCAL, **SHARED, **replicas("narrow", False, [9], [1], max_size=1)}, 10,
                 id="the busiest pool decides"),
    pytest.param({**LOCAL, **replicas("local", False, [99], [4], job="other")}, 5,
                 id="other releases do not count"),
])
def test_the_query_gives_the_replicas_that_the_work_would_fill(
        tmp_path, query, series, replicas_filled):
    expect(tmp_path, query, series, {"{}": replicas_filled})


def test_no_metrics_are_not_mistaken_for_no_work(tmp_path, query):
    expect(tmp_path, query, {}, {})
