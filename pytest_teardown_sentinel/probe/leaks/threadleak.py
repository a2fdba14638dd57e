"""Works beside pytest-threadleak, which remains the gate for as long as it is installed."""

from __future__ import annotations

from collections.abc import Generator, Iterable
from typing import Any

import pytest

from ...journal.events import MarkersUsed
from ...system.stored_text import bounded_id
from ..context import Context
from . import private
from .detector import Tracked


class ThreadleakFailures:
    """The plugin that tells pytest-threadleak's failures from a test's own.

    If a test both fails and leaks, that plugin's exception replaces the test's. We put it back.
    """

    def __init__(self, context: Context, newcomers: Iterable[Tracked]) -> None:
        self._context = context
        self._newcomers = newcomers
        """A live view of what has started since the last boundary."""
        self._real_failure: BaseException | None = None

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, object]:
        """Note what the test itself raises. This wrapper is inside pytest-threadleak's."""
        try:
            return (yield)
        except BaseException as error:
            self._real_failure = None if isinstance(error, pytest.skip.Exception) else error
            raise
        finally:
            with self._context.shield:
                # That plugin would object to such a thread, so a marker that disables it is needed.
                if self._has_new_thread():
                    self._context.journal.write(MarkersUsed([bounded_id(item.nodeid)]))

    def _has_new_thread(self) -> bool:
        newcomers = list(self._newcomers)  # a copy, since other threads may add to them
        return any(tracked.kind == "thread" and tracked.is_alive() for tracked in newcomers)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        """Look at the call's exception before it is reported.

        A wrapper around pytest-threadleak's own hook will not do: before pluggy 1.6, it would never
        see that hook raise.
        """
        if call.when == "call":
            self._assign_blame(call)
        return (yield)

    def _assign_blame(self, call: pytest.CallInfo[None]) -> None:
        """If pytest-threadleak failed the call, restore the test's failure or blame the gate."""
        real_failure = self._real_failure
        self._real_failure = None
        self._context.blames.pop("call", None)
        if call.excinfo is None or not private.is_threadleak_failure(call.excinfo.value):
            return
        if real_failure is None:
            self._context.blames["call"] = "gate"
        else:
            call.excinfo = pytest.ExceptionInfo.from_exception(real_failure)
