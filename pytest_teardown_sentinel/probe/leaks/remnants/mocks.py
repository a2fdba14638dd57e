"""The detector of patches of `unittest.mock` that a test starts and never stops."""

from __future__ import annotations

import functools
import weakref
from typing import Any

from ... import private
from ...context import Context
from ...owners import LiveOrigin, Owner, Owners
from ..detector import Detector
from .ledger import RemnantLedger
from .scene import FailureScene


class _LeftPatch:
    """A patch that is still in force after its test."""

    def __init__(self, patch: Any) -> None:
        self.key: int | None = None
        self._attribute = getattr(patch, "attribute", "")
        self._owner = getattr(patch, "target", None)
        self._mock = private.mock_of(patch)
        self._calls_before_test = 0
        self.begin_test()

    def begin_test(self) -> None:
        if self._mock is not None:
            self._calls_before_test = self._mock.call_count

    def touched_by(self, scene: FailureScene) -> str | None:
        if self._mock is not None and self._mock.call_count > self._calls_before_test:
            return "called the mock"
        if self._attribute not in scene.patched and scene.uses(self._owner, self._attribute):
            return f"uses `{self._attribute}`"
        return None


class PatchDetector(Detector):
    """Wraps the methods that put a patch in force, once `unittest.mock` is imported."""

    def __init__(self, context: Context, owners: Owners, ledger: RemnantLedger) -> None:
        self._context = context
        self._owners = owners
        self._ledger = ledger
        self._started: list[tuple[weakref.ref[Any], LiveOrigin]] = []
        """What the running test has started."""
        self._left: dict[Any, _LeftPatch] = {}
        self.patched_names: set[str] = set()
        """The attributes that the running test has patched, if only for a moment."""
        for module_name in private.MOCK_MODULES:
            context.on_import.patch(module_name, self._watch)

    def _watch(self, module: Any) -> None:
        for patch_class in private.patch_classes(module):
            self._watch_starts(patch_class)
            self._watch_entries(patch_class)

    def _watch_starts(self, patch_class: Any) -> None:
        original = patch_class.start

        @functools.wraps(original)
        def start(patch: Any) -> Any:
            __tracebackhide__ = True
            with self._context.shield:
                if self._owners.running_test():
                    self._started.append((weakref.ref(patch), self._owners.origin()))
            return original(patch)

        self._context.patches.replace(patch_class, "start", start)

    def _watch_entries(self, patch_class: Any) -> None:
        original = patch_class.__enter__
        names = self.patched_names

        @functools.wraps(original)
        def enter(patch: Any) -> Any:
            __tracebackhide__ = True
            names.add(getattr(patch, "attribute", ""))
            return original(patch)

        self._context.patches.replace(patch_class, "__enter__", enter)

    def follows_tests(self) -> bool:
        return True

    def end_test(self, owner: Owner) -> None:
        if self.patched_names:
            self.patched_names.clear()
        if self._started or self._left:
            self._review()

    def leave_wide_fixture(self) -> None:
        self._forget_stopped(set(private.active_patches()))

    def _review(self) -> None:
        active = set(private.active_patches())
        self._forget_stopped(active)
        for left in self._left.values():
            left.begin_test()
        for reference, origin in self._started:
            patch = reference()
            if patch in active and patch not in self._left:
                left = _LeftPatch(patch)
                name = f"the patch of {private.patch_target(patch)} in place"
                left.key = self._ledger.add("patch", name, origin, left.touched_by)
                self._left[patch] = left
        self._started.clear()

    def _forget_stopped(self, active: set[Any]) -> None:
        for patch in self._left.keys() - active:
            self._ledger.remove(self._left.pop(patch).key)

    def release(self) -> None:
        self._started.clear()
        self._left.clear()
