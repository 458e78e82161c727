"""The fixtures of the tests of the remote workers' protocol, as a plugin."""

import contextlib

import pytest
from stream_worker import StreamWorker


@pytest.fixture
def start(serve, pool_kind, tmp_path):
    """Starts a server with the remote app `app`. All the servers of a test have the same tasks."""
    def start_server(lease="30s", app=None, **rest):
        config = {"apps": {"app": {"remote": True, **(app or {})}},
                  "handlers": {"f": {"app": "app"}}, "data_dir": str(tmp_path / "data"), **rest}
        if pool_kind == "durable":
            config.update(postgres={"lease": lease}, data_dir="none")
        else:
            config["apps"]["app"]["lease"] = lease
        server = serve(config)
        server.config = config
        return server
    return start_server


@pytest.fixture
def worker():
    """Makes a StreamWorker, which dials `server` if there is one."""
    with contextlib.ExitStack() as stack:
        def make(server=None, *arguments, **options):
            made = stack.enter_context(contextlib.closing(StreamWorker(*arguments, **options)))
            if server:
                made.dial(server)
            return made
        yield make
