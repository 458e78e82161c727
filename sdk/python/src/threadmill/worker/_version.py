"""The version of the user's code, by which the server tells old workers from new ones."""

import contextlib
import hashlib
import os
import sys
from collections.abc import Iterable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_INSTALL_FOLDERS = {"site-packages", "dist-packages"}


class SourceRecorder:
    """An import hook that takes a digest of each of the user's source files.

    It reads a file as it is imported, since a deploy may replace the file during a long set-up.
    Installed libraries are left out, except for the packages that `entry_points` name.
    """

    def __init__(self, entry_points: Iterable[str]) -> None:
        self._own_packages = {_package_of(name) for name in entry_points}
        self._digests: dict[str, str] = {}  # By module.
        sys.meta_path.insert(0, self)

    def finish(self) -> str:
        """Stops recording, and gives the version."""
        sys.meta_path.remove(self)
        loaded = sorted(entry for entry in self._digests.copy().items() if entry[0] in sys.modules)
        return hashlib.sha256(repr(loaded).encode()).hexdigest()

    def find_spec(self, name: str, path: Sequence[str] | None,
                  target: ModuleType | None = None) -> ModuleSpec | None:
        for finder in sys.meta_path[sys.meta_path.index(self) + 1:]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                self._record(name, spec.origin or "", spec.loader)
                return spec
        return None

    def _record(self, name: str, file: str, loader: Any) -> None:
        is_library = (file.startswith(_STANDARD_LIBRARY)
                      or not _INSTALL_FOLDERS.isdisjoint(file.split(os.sep)))
        is_users = not is_library or _package_of(name) in self._own_packages
        if is_users and file.endswith((".py", ".pyc")) and hasattr(loader, "get_data"):
            with contextlib.suppress(OSError):  # The import itself reports it.
                self._digests[name] = hashlib.sha256(loader.get_data(file)).hexdigest()


def _package_of(name: str) -> str:
    return name.partition(":")[0].partition(".")[0]
