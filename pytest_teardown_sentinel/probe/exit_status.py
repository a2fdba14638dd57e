"""Sees code change the two attributes of pytest's `Session` that decide its exit status.

Both classes here are descriptors that we add to the `Session` class. They have no `__get__`, and
store each value in the instance's `__dict__`, so reading the attribute works as it did before.
"""

from __future__ import annotations

import os

import pytest

from ..journal.events import StatusChange, Step
from . import private
from .context import Context

#: In these hooks, adding to `session.testsfailed` only counts a test's own failure.
_COUNTING_HOOKS = ("pytest_runtest_logreport", "pytest_runtest_makereport", "pytest_collectreport")


def as_exit_status(value: object) -> int:
    """Return the status that `sys.exit(value)` would give."""
    if isinstance(value, int):
        return int(value)
    return 0 if value is None else 1


class ExitStatusSpy:
    """Notices each assignment to `session.exitstatus`.

    Comparing values would miss a hook that fails a run which has failed already.
    """

    def __init__(self) -> None:
        self.was_assigned = False

    def __set__(self, session: pytest.Session, status: object) -> None:
        session.__dict__["exitstatus"] = status
        self.was_assigned = True


class FailureCountSpy:
    """Journals a fixture or a plugin that fails the session by adding to `session.testsfailed`.

    Beside a failed test that leaves no other trace, since the status is 1 either way.
    """

    def __init__(self, context: Context, session: pytest.Session) -> None:
        self.watched_hooks_running = 0
        """How many hooks are running whose effect on the status `HookWatcher` sees by itself."""
        self._context = context
        self._session_id = id(session)  # a test may run another session, of the same class

    def __set__(self, session: pytest.Session, count: int) -> None:
        old_count = session.__dict__.get("testsfailed", 0)
        session.__dict__["testsfailed"] = count
        if id(session) != self._session_id or self.watched_hooks_running:
            return
        with self._context.shield:
            caller = private.frame_above(1)
            code = caller.f_code
            if count > old_count and code.co_name not in _COUNTING_HOOKS:
                step = Step(
                    kind="hook",
                    name=code.co_name,
                    file=code.co_filename,
                    line=caller.f_lineno,
                    plugin=os.path.basename(code.co_filename),
                )
                self._context.journal.write(StatusChange(step, old=0, new=1))
