"""Sees which files and ports each test uses, and makes two tests use one at the same moment.

For the second, two xdist workers each run one test. The *holder* stops just after it has touched
the resource, and the other test runs meanwhile. They tell each other so through two empty files.
"""

from __future__ import annotations

import os
import sys
import tempfile
from pathlib import Path
from types import FrameType
from typing import Any

from ...system.real import exists, real, wait_while
from .. import private
from .hooks import VaryHooks

#: How long one test waits for the other.
_PATIENCE_SECONDS = 5.0
_WRITING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT
_AUDIT_EVENTS = ("open", "os.mkdir", "sqlite3.connect", "socket.bind")


class SharedResources:
    """The value "watch" lists what each test touches.

    "first,NAME" or "last,NAME" makes that one of two tests hold NAME while the other runs.
    """

    def __init__(self, hooks: VaryHooks) -> None:
        self._hooks = hooks
        self._mode = "watch"
        self._resource = ""
        self._running: str | None = None
        self._seen: set[tuple[str, str, str]] = set()
        run_id = os.environ.get("PYTEST_XDIST_TESTRUNUID")
        self._holding_sign = Path(tempfile.gettempdir(), f"sentinel-{run_id}.holding")
        self._done_sign = self._holding_sign.with_suffix(".done")
        sys.addaudithook(self._on_audit_event)
        hooks.before_test.append(self._before_test)
        hooks.after_test.insert(0, self._after_test)

    def set(self, value: str) -> None:
        self._mode, _, self._resource = value.partition(",")
        if self._mode not in ("watch", "first", "last"):
            raise ValueError("expected watch, first,NAME or last,NAME")

    def _is_holder(self, test: str) -> bool:
        return test == self._hooks.tests[0 if self._mode == "first" else -1]

    def _before_test(self, test: str) -> None:
        if self._mode != "watch" and not self._is_holder(test):
            _wait_for(self._holding_sign)
        self._running = test

    def _after_test(self, test: str) -> None:
        self._running = None
        if self._mode != "watch" and not self._is_holder(test):
            self._done_sign.touch()

    def _on_audit_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        test = self._running
        if test is None or event not in _AUDIT_EVENTS:
            return
        resource = self._resource_of(event, arguments)
        is_read = event == "open" and not arguments[2] & _WRITING_FLAGS
        use = (test, resource, "read" if is_read else "write")
        if not resource or use in self._seen:
            return
        self._seen.add(use)
        self._running = None  # so that what follows is not taken for the test's own doing
        if self._mode == "watch":
            self._hooks.say("touched", *use)
        elif resource == self._resource and self._is_holder(test):
            self._hold_at_next_line()
        self._running = test

    def _resource_of(self, event: str, arguments: tuple[Any, ...]) -> str:
        """Return the name of what an event touches, or "" if no other test could share that."""
        target = arguments[1] if event == "socket.bind" else arguments[0]
        if isinstance(target, tuple):
            port = target[1]
            return f"port {port}" if port else ""
        if isinstance(target, int) or not target or target == ":memory:":
            return ""
        path = os.path.abspath(os.fsdecode(target))
        if path.endswith((".py", ".so")) or "__pycache__" in path:
            return ""
        if self._hooks.sources.is_users(path):
            return f"file {self._hooks.sources.short(path)}"
        if path.startswith(("/dev/", "/proc/")) or self._is_in_tmp_path(path):
            return ""
        temporary = tempfile.gettempdir()
        if path.startswith(temporary + os.sep):  # each trial has another such folder
            return f"temporary file {path.removeprefix(temporary + os.sep)}"
        return f"file {path}"

    def _is_in_tmp_path(self, path: str) -> bool:
        basetemp = self._hooks.context.config.getoption("basetemp", None)
        return "/pytest-of-" in path or (basetemp is not None and path.startswith(str(basetemp)))

    def _hold_at_next_line(self) -> None:
        """Stop once the project's code goes on, since the call that touches is yet to be made."""
        frame = self._hooks.project_frame(private.frame_above(0))
        if frame:
            sys.settrace(lambda *_: None)  # f_trace is called only while the thread is traced
            frame.f_trace = self._hold

    def _hold(self, frame: FrameType, event: str, argument: object) -> None:
        sys.settrace(None)
        self._holding_sign.touch()
        _wait_for(self._done_sign)
        self._holding_sign.unlink(missing_ok=True)
        self._done_sign.unlink(missing_ok=True)


def _wait_for(sign: Path) -> None:
    wait_while(lambda: not exists(str(sign)), real.clock() + _PATIENCE_SECONDS)
