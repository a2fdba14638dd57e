"""Waits for a thread that would fail the gate, before the next test begins."""

from __future__ import annotations

from collections.abc import Generator

import pytest

from ..context import Context
from .tracker import Tracker


class GateWait:
    """The plugin that waits for a gated thread before the next test.

    It wraps all other plugins, so the wait does not count towards their time limits. It is
    registered when first needed, so that other runs do not pay for the hook.
    """

    def __init__(self, context: Context, tracker: Tracker) -> None:
        self._context = context
        self._tracker = tracker

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self) -> Generator[None, object, object]:
        with self._context.shield:
            self._tracker.await_gated()
        return (yield)
