"""Lets a variation act before and after each test, without knowing pytest."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Generator
from types import FrameType
from typing import Any

import pytest

from ...model import plan
from ...system.real import BINARY, real
from ...system.stored_text import bounded_id
from ..context import Context
from .repeats import run_repeatably

_APPEND = os.O_WRONLY | os.O_CREAT | os.O_APPEND | BINARY


class VaryHooks:
    """The plugin through which variations follow the tests, and tell what they have seen."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.sources = context.sources
        self.before_test: list[Callable[[str], None]] = []
        self.after_test: list[Callable[[str], None]] = []
        self.tests: list[str] = []
        """The ids of the tests that this process is to run."""
        self.repeats = 1
        """How often the last test runs."""
        self.is_last = False
        """Whether the test that is running is the last to run."""
        self.trial_folder = os.environ.get(plan.VARIABLE)
        """The scratch folder of the command that has started this trial, if one has."""
        self.private_folders: list[str] = []
        """Those in which a file may be changed, since they are thrown away after the trial."""
        self._is_repeating = False

    def say(self, topic: str, *words: str) -> None:
        """Tell the command that runs this trial something. Without one, nobody listens."""
        if self.trial_folder:
            append_line(os.path.join(self.trial_folder, plan.EVIDENCE), json.dumps([topic, *words]))

    def project_frame(self, frame: FrameType | None) -> FrameType | None:
        """Return the innermost frame of the project's own code, from this one outwards."""
        while frame and not self.sources.is_users(frame.f_code.co_filename):
            frame = frame.f_back
        return frame

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.tests = [bounded_id(item.nodeid) for item in session.items]

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> Generator[None, Any, Any]:
        if nextitem is None and not self._is_repeating:
            self._is_repeating = True
            for _ in range(self.repeats - 1):
                run_repeatably(item, following=item)
        self.is_last = nextitem is None
        nodeid = bounded_id(item.nodeid)
        for action in self.before_test:
            action(nodeid)
        try:
            return (yield)
        finally:
            for action in self.after_test:
                action(nodeid)


def append_line(path: str, line: str) -> None:
    """Add a line to a file, whatever a test has done to `open`."""
    descriptor = real.open(path, _APPEND, 0o600)
    try:
        real.write(descriptor, line.encode() + b"\n")
    finally:
        real.close(descriptor)
