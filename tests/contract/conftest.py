"""Runs each test here twice: on local pools, and on durable ones."""

KINDS = ["memory", "durable"]


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "memory_only: for a promise of which docs/durable.md says that it differs")


def pytest_generate_tests(metafunc):
    memory_only = metafunc.definition.get_closest_marker("memory_only")
    metafunc.parametrize("pool_kind", KINDS[:1] if memory_only else KINDS)
