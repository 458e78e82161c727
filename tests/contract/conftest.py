"""Runs each test here twice: on local pools, and on durable ones."""

KINDS = ["local", "durable"]


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "local_only: for a promise of which docs/durable.md says that it differs")


def pytest_generate_tests(metafunc):
    local_only = metafunc.definition.get_closest_marker("local_only")
    metafunc.parametrize("pool_kind", KINDS[:1] if local_only else KINDS)
