"""The check that a folder of the service includes only from those below it."""

import shutil
import subprocess

import pytest
from harness import ROOT


@pytest.mark.parametrize("folder, header", [
    ("model", "service/config/config.h"), ("api", "grpcpp/grpcpp.h"), ("pools", "libpq-fe.h"),
    ("backends/local", "service/backends/postgres/store/values.h"), ("base", "../cli/table.h")])
def test_an_include_from_above_or_beside_is_named(tmp_path, folder, header):
    shutil.copytree(ROOT / "service", tmp_path / "service")
    file = tmp_path / "service" / folder / "new.h"
    file.write_text(f'#include "{header}"\n')
    done = subprocess.run([ROOT / "tests/checks/layers", tmp_path], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (
        1, f"{file}: layer {folder} may not include {header}\n")
