import os
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


@pytest.fixture
def example(serve):
    """Serves a folder of examples/ from inside it, with Debian's programs first on PATH."""
    def start(name, edit=lambda config: config):
        folder = EXAMPLES / name
        return serve(edit((folder / "threadmill.yaml").read_text()), cwd=folder,
                     env={**os.environ, "PATH": "/usr/bin:" + os.environ["PATH"]})
    return start
