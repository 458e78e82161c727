import contextlib

import pytest

pytest.register_assert_rewrite("chart", "cluster", "pod", "promtool")
from cluster import Cluster, Namespace  # noqa: E402
from pod import ServerPod  # noqa: E402


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as made:
        made.start()
        yield made


@pytest.fixture
def namespace(cluster):
    return Namespace(cluster)


@pytest.fixture
def deploy(namespace, tmp_path_factory):
    """Installs the chart with the given values, and returns a server pod, not yet started."""
    with contextlib.ExitStack() as stack:
        def make(values=None):
            pod = ServerPod(namespace, namespace.install(values), tmp_path_factory.mktemp("pod"))
            return stack.enter_context(contextlib.closing(pod))
        yield make
