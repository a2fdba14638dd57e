"""Finds the folders that hold libraries and pytest, so that the user's code can be told apart."""

from __future__ import annotations

import os
import sys

from ..model.sources import Sources
from ..system.real import real
from . import private

_PACKAGE = __name__.partition(".")[0]
_USUAL_LIBRARY_FOLDERS = ("site-packages", "dist-packages", "lib-dynload")
#: These are on every stack of an xdist worker. They may not have been imported yet.
_XDIST_PACKAGES = ("xdist", "execnet")


def find_sources(rootdir: str) -> Sources:
    """Return the `Sources` of the project in `rootdir`, going by this process's `sys.path`."""
    standard_library = os.path.dirname(os.__file__)
    installed = []
    for entry in sys.path:
        if type(entry) is not str or entry in ("", rootdir):
            continue
        if _holds_libraries(entry):
            installed.append(entry)
    libraries = [standard_library, *installed, *_targets_of_links(installed, rootdir)]
    return Sources(rootdir, libraries, runner=_runner_folders(installed))


def _targets_of_links(folders: list[str], rootdir: str) -> list[str]:
    """Return the real paths of the folders that lie behind a symbolic link.

    Python names a module by the path that it was given, but the kernel resolves a shared library's.
    """
    known = {*folders, os.path.realpath(rootdir)}
    targets = dict.fromkeys(os.path.realpath(folder) for folder in folders)
    return [target for target in targets if target not in known]


def _holds_libraries(folder: str) -> bool:
    """Return True for a folder that packages have been installed into."""
    if folder.endswith(_USUAL_LIBRARY_FOLDERS):
        return True
    # `pip install --target` makes one of any name.
    try:
        names = real.listdir(folder)
    except OSError:
        return False
    return any(name.endswith(".dist-info") for name in names)


def _runner_folders(libraries: list[str]) -> list[str]:
    """Return the folders of pytest, and of the packages that are on each test's stack with it."""
    folders = [sys.modules[name].__path__[0] for name in (*private.PYTEST_PACKAGES, _PACKAGE)]
    for library in libraries:
        for name in _XDIST_PACKAGES:
            folder = os.path.join(library, name)
            if os.path.isdir(folder):
                folders.append(folder)
    return folders
