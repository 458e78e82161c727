import contextlib
import runpy
from pathlib import Path

import postgres
import pytest

shared = runpy.run_path(Path(__file__).parents[1] / "e2e" / "conftest.py")
serve, gate, database = shared["serve"], shared["gate"], shared["database"]
from fleet import Fleet  # noqa: E402


@pytest.fixture(scope="session")
def cluster():
    with postgres.running() as running:
        yield running


@pytest.fixture
def fleet(database, serve, tmp_path):
    with contextlib.closing(Fleet(database, serve, tmp_path)) as made:
        yield made
