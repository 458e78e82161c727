"""Runs each test here on local pools without a journal, on local pools with one, and on durable
pools in PostgreSQL."""

# The values of the fixtures `pool_kind` and `has_journal`.
KINDS = {"local": ("local", False), "journal": ("local", True), "durable": ("durable", False)}
MARKERS = {
    "local_only": (["local", "journal"], "a promise of which docs/durable.md says that it differs"),
    "without_journal": (["local", "durable"], "a promise that docs/storage.md changes"),
    "stored_only": (["journal", "durable"], "a promise about tasks that outlive their server"),
}


def pytest_configure(config):
    for name, (_, meaning) in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: for {meaning}")


def pytest_generate_tests(metafunc):
    kinds = [kind for kind in KINDS
             if all(kind in allowed for name, (allowed, _) in MARKERS.items()
                    if metafunc.definition.get_closest_marker(name))]
    metafunc.parametrize("pool_kind, has_journal", [KINDS[kind] for kind in kinds], ids=kinds)
