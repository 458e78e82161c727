import contextlib

import pytest

pytest.register_assert_rewrite("harness")
from gate import Gate  # noqa: E402
from harness import Server  # noqa: E402


@pytest.fixture
def serve(tmp_path_factory):
    """Starts servers, each in a folder of its own, and stops them after the test."""
    with contextlib.ExitStack() as stack:
        def start(config=None, arguments=(), **popen_options):
            server = Server(tmp_path_factory.mktemp("server"), config, arguments, **popen_options)
            stack.callback(server.close)
            return server
        yield start


@pytest.fixture
def gate(tmp_path_factory):
    with contextlib.closing(Gate(tmp_path_factory.mktemp("gate"))) as made:
        yield made
