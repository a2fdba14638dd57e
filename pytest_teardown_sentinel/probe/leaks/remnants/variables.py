"""The detector of environment variables that a test sets or removes. It records no value."""

from __future__ import annotations

import functools
import os
from typing import Any

from ... import private
from ...context import Context
from ...owners import LiveOrigin, Owner, Owners
from ..detector import Detector
from .ledger import RemnantLedger
from .scene import FailureScene

_CURRENT_TEST = "PYTEST_CURRENT_TEST"


class VariableDetector(Detector):
    """Compares the environment after each test with that after the one before.

    Only once a variable has been left does it also follow which ones each test reads.
    """

    def __init__(self, context: Context, owners: Owners, ledger: RemnantLedger) -> None:
        self._context = context
        self._owners = owners
        self._ledger = ledger
        self._variables = private.variables_as_stored()
        self._expected = dict(self._variables)
        """What the running test has found, and should leave."""
        self._baseline = dict(self._variables)
        """What the session began with, or what a wide fixture has made of that."""
        self._before_fixtures: list[dict[Any, Any]] = []
        self._setters: dict[str, LiveOrigin] = {}
        self._keys: dict[str, int] = {}
        self._read: set[object] = set()
        self._reads_to_ignore = 0
        self._is_following_reads = False
        context.on_variable_set = self._note_setter

    def _note_setter(self, name: str) -> None:
        self._setters[name] = self._owners.origin()

    def begin_tests(self) -> None:
        self._expected = dict(self._variables)
        self._baseline = dict(self._variables)

    def enter_wide_fixture(self) -> None:
        self._before_fixtures.append(dict(self._variables))

    def leave_wide_fixture(self) -> None:
        """Accept what the fixture has changed, since that is meant to last."""
        for stored_name in _differing(self._before_fixtures.pop(), self._variables):
            _copy_variable(stored_name, self._variables, self._expected)
            _copy_variable(stored_name, self._variables, self._baseline)
            self._ledger.remove(self._keys.pop(os.fsdecode(stored_name), None))

    def follows_tests(self) -> bool:
        return True

    def end_test(self, owner: Owner) -> None:
        if self._variables != self._expected:
            for stored_name in _differing(self._expected, self._variables):
                self._record(stored_name)
            self._expected = dict(self._variables)
        if self._setters or self._is_following_reads:
            self._reads_to_ignore = 0
            self._setters.clear()
            self._read.clear()

    def _record(self, stored_name: Any) -> None:
        name = os.fsdecode(stored_name)
        self._ledger.remove(self._keys.pop(name, None))
        value = self._variables.get(stored_name)
        origin = self._setters.get(name) or LiveOrigin(self._owners.current, [], certain=False)
        # A library that sets one as it is imported means it to last, whoever imports it first.
        on_import = any(code.co_name == "<module>" for code, _ in origin.stack)
        if name == _CURRENT_TEST or value == self._baseline.get(stored_name) or on_import:
            return
        how = "unset" if value is None else "set"
        check = functools.partial(self._touched_by, name)
        description = f"environment variable {name} {how}"
        self._keys[name] = self._ledger.add("variable", description, origin, check)
        self._follow_reads()

    def _touched_by(self, name: str, scene: FailureScene) -> str | None:
        has_set_it_itself = name in self._setters
        return "read it" if name in self._read and not has_set_it_itself else None

    def _follow_reads(self) -> None:
        """Wrap the method through which `get`, `getenv` and `in` all go."""
        environ_class: Any = type(os.environ)
        if self._is_following_reads or environ_class is dict:  # a test has put a plain one there
            return
        self._is_following_reads = True
        original = environ_class.__getitem__
        original_iter = environ_class.__iter__
        read = self._read
        keys = self._keys

        @functools.wraps(original_iter)
        def iterate(environ: Any) -> Any:
            self._reads_to_ignore = len(environ)  # it may be copied, which reads every variable
            return original_iter(environ)

        @functools.wraps(original)
        def getitem(environ: Any, name: Any) -> Any:
            __tracebackhide__ = True
            if self._reads_to_ignore > 0:
                self._reads_to_ignore -= 1
            elif type(name) is str and name in keys:
                read.add(name)
            return original(environ, name)

        self._context.patches.replace(environ_class, "__getitem__", getitem)
        self._context.patches.replace(environ_class, "__iter__", iterate)

    def release(self) -> None:
        self._setters.clear()


def _differing(old: dict[Any, Any], new: dict[Any, Any]) -> list[Any]:
    return sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))


def _copy_variable(name: Any, source: dict[Any, Any], target: dict[Any, Any]) -> None:
    if name in source:
        target[name] = source[name]
    else:
        target.pop(name, None)
