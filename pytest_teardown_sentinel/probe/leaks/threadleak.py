"""Lives with pytest-threadleak: recognises its failures, and undoes its hiding of real ones."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import pytest

from ...model.text import bounded_id
from ..context import Context
from .judge import Judge


def _is_its_failure(error: BaseException) -> bool:
    traceback = error.__traceback__
    while traceback:
        if traceback.tb_frame.f_globals.get("__name__") == "pytest_threadleak":
            return isinstance(error, pytest.fail.Exception) and "Test leaked" in str(error)
        traceback = traceback.tb_next
    return False


class ThreadleakPlugin:
    def __init__(self, context: Context, judge: Judge) -> None:
        self._context = context
        self._judge = judge
        self._real_failure: BaseException | None = None

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, object]:
        try:
            return (yield)
        except BaseException as error:
            self._real_failure = None if isinstance(error, pytest.skip.Exception) else error
            raise
        finally:
            with self._context.shield:
                # It would object to these, so a marker that disables it here is needed.
                if any(new.kind == "thread" and new.alive() for new in list(self._judge.new)):
                    self._context.journal.write("marker-used", ids=[bounded_id(item.nodeid)])

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        """Before pluggy 1.6, a wrapper around its hook would never get to see it raise."""
        if call.when == "call":
            real_failure, self._real_failure = self._real_failure, None
            self._context.blames.pop("call", None)
            if call.excinfo and _is_its_failure(call.excinfo.value):
                if real_failure is None:
                    self._context.blames["call"] = "gate"
                else:
                    call.excinfo = pytest.ExceptionInfo.from_exception(real_failure)
        return (yield)
