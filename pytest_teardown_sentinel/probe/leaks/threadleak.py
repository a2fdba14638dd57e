"""Lives with pytest-threadleak: recognises its failures, and undoes its hiding of real ones."""

from __future__ import annotations

from collections.abc import Generator

import pytest

from ...model.text import bounded_id
from ..context import Context
from .judge import Judge


def _is_its_failure(error: BaseException) -> bool:
    traceback = error.__traceback__
    while traceback:
        if traceback.tb_frame.f_globals.get("__name__") == "pytest_threadleak":
            return isinstance(error, pytest.fail.Exception)
        traceback = traceback.tb_next
    return False


class ThreadleakPlugin:
    def __init__(self, context: Context, judge: Judge) -> None:
        self._context = context
        self._judge = judge
        self._real_failure: BaseException | None = None

    @pytest.hookimpl(wrapper=True, trylast=True, specname="pytest_runtest_call")
    def pytest_runtest_call_inside_it(self, item: pytest.Item) -> Generator[None, object, object]:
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
    def pytest_runtest_call(self) -> Generator[None, object, object]:
        __tracebackhide__ = True
        self._context.blames.pop("call", None)
        try:
            return (yield)
        except BaseException as error:
            real_failure = self._real_failure
            if not _is_its_failure(error) or error is real_failure:
                raise
            if real_failure is None:
                self._context.blames["call"] = "gate"
                raise
        finally:
            self._real_failure = None
        raise real_failure
