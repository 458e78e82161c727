import contextlib

import pytest

pytest.register_assert_rewrite("harness")
import postgres  # noqa: E402
from durable import durable  # noqa: E402
from gate import Gate  # noqa: E402
from harness import Server  # noqa: E402


@pytest.fixture(scope="session")
def cluster():
    with postgres.running(fsync="off") as running:
        yield running


@pytest.fixture
def database(cluster):
    return cluster.database()


@pytest.fixture
def serve(request, tmp_path_factory):
    """Starts servers, each in a folder of its own, and stops them after the test."""
    is_durable = getattr(request, "param", None) == "durable"
    url = request.getfixturevalue("database").url if is_durable else None
    with contextlib.ExitStack() as stack:
        def start(config=None, arguments=(), **popen_options):
            config = durable(url, config) if is_durable else config
            server = Server(tmp_path_factory.mktemp("server"), config, arguments, **popen_options)
            stack.callback(server.close)
            return server
        yield start


@pytest.fixture
def replica(database, serve):
    """Starts servers whose pools are durable, on one database."""
    return lambda config=None, **options: serve(durable(database.url, config, **options))


@pytest.fixture
def gate(tmp_path_factory):
    with contextlib.closing(Gate(tmp_path_factory.mktemp("gate"))) as made:
        yield made
