import contextlib
import subprocess
from pathlib import Path

import postgres
import pytest
from fleet import Fleet


@pytest.fixture(scope="session")
def cluster():
    with postgres.running() as running:
        yield running


@pytest.fixture
def fleet(database, serve, tmp_path):
    with contextlib.closing(Fleet(database, serve, tmp_path)) as made:
        yield made


@pytest.fixture(scope="session")
def skewed(tmp_path_factory):
    """Gives a launcher for a program whose clock is wrong by that many seconds."""
    library = tmp_path_factory.mktemp("clock") / "skewed_clock.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-Wall", "-Werror", "-o", library,
                    Path(__file__).with_name("skewed_clock.c")], check=True)
    return lambda seconds: ["env", f"LD_PRELOAD={library}", f"CLOCK_SKEW={int(seconds)}"]
