"""Fetches the peers that Debian lacks, and builds the benchmark programs."""

import json
from collections.abc import Sequence
from pathlib import Path

from .tools import BUILD, PEERS, RELEASE, ROOT, SOURCE, require, run

CONDA_PACKAGES = ("folly=2026.01.19.00=*jemalloc", "taskflow=4.0.0", "jemalloc", "libboost-headers")


def conda_environment(prefix: Path, packages: Sequence[str]) -> Path:
    """Makes it at `prefix`, unless that has been done, and returns `prefix`."""
    # Written last, so that an interrupted or outdated environment is made again.
    stamp = prefix / "requested.txt"
    wanted = "\n".join(packages)
    if not stamp.exists() or stamp.read_text() != wanted:
        run("micromamba", "create", "-q", "-y", "-p", prefix, "-c", "conda-forge", *packages)
        stamp.write_text(wanted)
    return prefix


def release_flags() -> str:
    presets = json.loads((ROOT / "CMakePresets.json").read_text())["configurePresets"]
    release = next(preset for preset in presets if preset["name"] == "release")
    return str(release["cacheVariables"]["CMAKE_CXX_FLAGS_RELEASE"])


def configure() -> None:
    conda_environment(PEERS, CONDA_PACKAGES)
    run(
        "cmake", "-S", SOURCE, "-B", BUILD, "-G", "Ninja", "--log-level=WARNING",
        "-DCMAKE_BUILD_TYPE=Release",
        "-DCMAKE_COMPILE_WARNING_AS_ERROR=ON",
        "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON",
        f"-DCMAKE_CXX_COMPILER={require('g++')}",
        f"-DCMAKE_CXX_FLAGS_RELEASE={release_flags()}",
        f"-DPEERS_PREFIX={PEERS}",
    )


def build(targets: set[str], main_targets: set[str]) -> None:
    """CMAKE_BUILD_PARALLEL_LEVEL limits the number of jobs."""
    if targets:
        configure()
        run("cmake", "--build", BUILD, "--target", *sorted(targets))
    if main_targets:
        run("cmake", "--build", RELEASE, "--target", *sorted(main_targets))
