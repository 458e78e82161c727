import contextlib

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
