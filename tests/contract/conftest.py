"""Runs each test here on local pools without a journal, on local pools with one, and on durable
pools in PostgreSQL. A test that is marked `remote_too` also runs over remote workers, in the last
two. A test that starts a worker handler or an app must have that mark, or `local_workers`."""

import contextlib

import pytest
from remote_workers import RemoteSetup, has_workers

# The values of the fixtures `pool_kind`, `has_journal` and `is_remote`.
KINDS = {"local": ("local", False, False), "journal": ("local", True, False),
         "durable": ("durable", False, False)}
REMOTE_KINDS = {"journal": ("local", True, True), "durable": ("durable", False, True)}
MARKERS = {
    "local_only": (["local", "journal"], "a promise of which docs/durable.md says that it differs"),
    "without_journal": (["local", "durable"], "a promise that docs/storage.md changes"),
    "stored_only": (["journal", "durable"], "a promise about tasks that outlive their server"),
}
WORKER_MARKERS = {
    "remote_too": "a promise that also holds if `threadmill work` runs the handlers",
    "local_workers": "a promise about a pool's own threads, processes or rollouts",
}


def pytest_configure(config):
    meanings = {name: meaning for name, (_, meaning) in MARKERS.items()} | WORKER_MARKERS
    for name, meaning in meanings.items():
        config.addinivalue_line("markers", f"{name}: for {meaning}")


def pytest_generate_tests(metafunc):
    has_marker = metafunc.definition.get_closest_marker
    kinds = [kind for kind in KINDS
             if all(kind in allowed for name, (allowed, _) in MARKERS.items() if has_marker(name))]
    cases = {kind: KINDS[kind] for kind in kinds}
    if has_marker("remote_too"):
        cases |= {f"remote_{kind}": REMOTE_KINDS[kind] for kind in kinds if kind in REMOTE_KINDS}
    metafunc.parametrize("pool_kind, has_journal, is_remote", cases.values(), ids=list(cases))


@pytest.fixture(autouse=True)
def takes_kind(pool_kind, has_journal, is_remote):
    """Lets a test be parametrized by these without naming them."""


@pytest.fixture
def serve(serve, request, is_remote):
    """If `is_remote`, it also starts each server's workers, and stops them first. A server's
    `supervisor` is the parent of its first handler's processes."""
    is_marked = any(map(request.node.get_closest_marker, WORKER_MARKERS))
    with contextlib.ExitStack() as stack:
        def start(config=None, *arguments, **options):
            assert is_marked or not has_workers(config), "mark it as remote_too or local_workers"
            if not is_remote:
                server = serve(config, *arguments, **options)
                server.supervisor = server
                return server
            setup = RemoteSetup(config)
            server = serve(setup.config, *arguments, **options)
            server.supervisor, *_ = stack.enter_context(setup.running(server))
            return server
        yield start
