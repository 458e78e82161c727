import os
import subprocess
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


@pytest.fixture(scope="session")
def installed_sdk(tmp_path_factory):
    """A virtual environment with the SDK, over the libraries that `./dev check` has installed."""
    folder = tmp_path_factory.mktemp("venv")
    subprocess.run([EXAMPLES.parent / "build/sdk-python/bin/python", "-m", "venv", "--without-pip",
                    "--system-site-packages", folder], check=True, env={})
    [packages] = folder.glob("lib/python*/site-packages")
    (packages / "threadmill.pth").write_text(str(EXAMPLES.parent / "sdk/python/src"))
    return folder
