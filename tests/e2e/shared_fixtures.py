"""The fixtures that all the Python tests share. pytest.ini loads it as a plugin."""

import contextlib
import faulthandler
import os
import subprocess

import pytest

pytest.register_assert_rewrite("harness")
import postgres  # noqa: E402
from durable import durable  # noqa: E402
from gate import Gate  # noqa: E402
from harness import Server  # noqa: E402
from programs import preloading  # noqa: E402

HUNG_AFTER = 55  # Seconds.
# With any of these, `subprocess` uses fork instead of vfork. That runs gRPC's fork handlers, which
# can deadlock with its threads.
FORKING_OPTIONS = {"preexec_fn", "user", "group", "extra_groups"}


@pytest.fixture(scope="session", autouse=True)
def forbid_fork():
    start = subprocess.Popen.__init__

    def checked(*arguments, **options):
        assert not FORKING_OPTIONS & set(options), "use a launcher such as setpriv or prlimit"
        start(*arguments, **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(subprocess.Popen, "__init__", checked)
        yield


@pytest.fixture
def exit_if_hung(capfd):
    """Prints every thread's stack and ends the run, since ctest shows output only after that."""
    with capfd.disabled():
        stderr = os.dup(2)
    faulthandler.dump_traceback_later(HUNG_AFTER, exit=True, file=stderr)
    yield
    faulthandler.cancel_dump_traceback_later()
    os.close(stderr)


@pytest.fixture(scope="session")
def cluster():
    with postgres.running(fsync="off") as running:
        yield running


@pytest.fixture
def database(cluster):
    return cluster.database()


@pytest.fixture
def pool_kind():
    """The contract suite overrides it."""
    return "local"


@pytest.fixture
def has_journal():
    """The contract suite overrides it."""
    return False


@pytest.fixture
def serve(request, pool_kind, has_journal, tmp_path_factory):
    """Starts servers, each in a folder of its own, and stops them after the test."""
    url = request.getfixturevalue("database").url if pool_kind == "durable" else None
    with contextlib.ExitStack() as stack:
        def start(config=None, arguments=(), **popen_options):
            if has_journal and "data_dir" not in (config or {}):
                arguments = ["--data-dir", tmp_path_factory.mktemp("data"), *arguments]
            server = Server(tmp_path_factory.mktemp("server"), config, arguments, database_url=url,
                            **popen_options)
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


@pytest.fixture(scope="session")
def skewed(tmp_path_factory):
    """Gives a launcher for a program whose clock is wrong by that many seconds."""
    launcher = preloading("skewed_clock", tmp_path_factory.mktemp("clock"))
    return lambda seconds: [*launcher, f"CLOCK_SKEW={int(seconds)}"]
