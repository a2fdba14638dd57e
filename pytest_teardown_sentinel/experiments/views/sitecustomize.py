"""Makes a Python import from the checkout's copy whatever it would import from the checkout.

A copy of this file is first on a trial's PYTHONPATH, so it runs in xdist's workers and in a
test's children too, after the .pth files of editable installs. Those may be other Pythons, so it
uses nothing of ours and no recent syntax, and imports little.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType


class CopyFinder:
    """Asks the finders after it for a module, and corrects an answer that is in the checkout.

    That covers editable installs that work through a finder or a link, and not through sys.path.
    """

    def __init__(self, moves: dict[str, str]) -> None:
        self._moves = moves
        """Each folder's copy. The first that fits counts, and one that stays maps to itself."""

    def moved(self, path: str) -> str:
        """Return the path's place in the copy, or the path itself if it has none."""
        if not os.path.isabs(path):
            return path
        real = os.path.realpath(path)
        for original, copy in self._moves.items():
            if os.path.normcase(real + os.sep).startswith(os.path.normcase(original + os.sep)):
                if copy == original:
                    return path
                return copy + real[len(original) :]
        return path

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if not hasattr(finder, "find_spec"):
                return None  # only the import system knows how to ask it
            spec = finder.find_spec(name, path, target)
            if spec is not None:
                return self._corrected(spec)
        return None

    def _corrected(self, spec: ModuleSpec) -> ModuleSpec:
        if not spec.has_location or not spec.origin:
            return spec
        origin = self.moved(spec.origin)
        if origin == spec.origin or not os.path.isfile(origin):
            return spec
        from importlib.util import spec_from_file_location

        corrected = spec_from_file_location(spec.name, origin)
        if corrected is None:
            return spec
        if spec.submodule_search_locations is not None:
            locations = spec.submodule_search_locations
            corrected.submodule_search_locations = [self.moved(folder) for folder in locations]
        return corrected


def _start() -> None:
    here = os.path.dirname(__file__)
    with open(os.path.join(here, "moves"), "rb") as file:
        paths = os.fsdecode(file.read()).split("\0")
    finder = CopyFinder(dict(zip(paths[::2], paths[1::2])))  # noqa: B905 - `strict` needs 3.10
    sys.path[:] = [finder.moved(entry) for entry in sys.path if entry != here]
    sys.meta_path.insert(0, finder)
    _run_hidden_sitecustomize()


def _run_hidden_sitecustomize() -> None:
    """Import the sitecustomize that this one stands in front of, if there is one."""
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if __name__ == "sitecustomize":
    _start()
