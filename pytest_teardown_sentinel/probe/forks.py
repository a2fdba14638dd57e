"""Notices a child that a test has forked, and that goes on to run pytest instead of exiting."""

from __future__ import annotations

import os

from ..journal import events
from ..journal.writer import Journal
from ..model import layout
from .context import Context
from .owners import LiveOrigin, Owners


class ForkRecorder:
    """The plugin that journals such a child, when it comes to the end of the test."""

    def __init__(self, context: Context, owners: Owners) -> None:
        self._context = context
        self._owners = owners
        self._forked_by: LiveOrigin | None = None
        """In a forked child of a test: who forked."""
        context.patches.after_fork(self._note_fork, in_child=True)

    def _note_fork(self) -> None:
        """Remember who forked, if a test is running. This is called in the child."""
        with self._context.shield:
            is_in_test = self._owners.stack[-1].item is not None
            self._forked_by = self._owners.origin() if is_in_test else None

    def pytest_runtest_logfinish(self) -> None:
        if self._forked_by is not None:
            self._report_running_on(self._forked_by)
            self._forked_by = None

    def _report_running_on(self, origin: LiveOrigin) -> None:
        """Write to a journal that all forks share, since the usual one is the parent's."""
        probe_config = self._context.probe_config
        if not probe_config.journal or probe_config.journal == os.devnull:
            return
        path = os.path.join(os.path.dirname(probe_config.journal), layout.FORKS + layout.JOURNAL)
        journal = Journal(path, probe_config.clock, on_failure=lambda: None)
        journal.write(events.RanOn(origin.data()))
