"""Gives each test that a fork server runs the `Case` that a report would have for it."""

from __future__ import annotations

import pytest

from ...model.report import Case, Execution
from ...system.stored_text import bounded_id, prose
from .. import failures
from ..context import Context


class CaseRecorder:
    """A plugin that gathers pytest's reports until `take` is called."""

    def __init__(self, context: Context) -> None:
        self.broken: list[Case] = []
        """The files that could not be collected."""
        self._context = context
        self._executions: list[Execution] = []
        self._failed_report: pytest.TestReport | None = None
        self._duration = 0.0

    def take(self, nodeid: str) -> Case:
        """Return the result of the test that has just run, and begin afresh."""
        executions = self._executions
        outcomes = {execution.outcome for execution in executions}
        if self._failed_report and "failed" not in outcomes:  # it raised nothing, as a strict xpass
            executions.append(_failure_from(self._failed_report))
            outcomes.add("failed")
        if "failed" in outcomes:
            case = Case(nodeid, "failed", self._duration, executions)
        elif "passed" in outcomes:
            case = Case(nodeid, "passed", self._duration)
        else:
            case = Case(nodeid, "skipped", self._duration)
        self._executions = []
        self._failed_report = None
        self._duration = 0.0
        return case

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            failure = Execution("failed", phase="collect", message=failures.message_of(report))
            self.broken.append(Case(bounded_id(report.nodeid), "failed", attempts=[failure]))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if type(report.duration) is float and 0 < report.duration < 1e9:  # else the clock is mocked
            self._duration += report.duration
        is_subtest = hasattr(report, "context")
        if report.failed:
            self._failed_report = report
        elif report.passed and report.when == "call" and not is_subtest:
            self._executions.append(Execution("passed"))

    def pytest_assertrepr_compare(self, op: str, left: object, right: object) -> None:
        failures.note_comparison(op, left, right, self._context)

    def pytest_exception_interact(
        self, call: pytest.CallInfo[None], report: pytest.TestReport | pytest.CollectReport
    ) -> None:
        if call.excinfo is None or isinstance(report, pytest.CollectReport):
            return
        failure = _failure_from(report)
        with self._context.shield:
            raised = failures.raised_event(call.excinfo.value, report, self._context)
            failure.exception = raised.exception
            failure.function = raised.function
            failure.line = raised.line
            failure.site = raised.site
            failure.signatures = [raised.signature]
        self._executions.append(failure)


def _failure_from(report: pytest.TestReport) -> Execution:
    return Execution(
        "failed",
        phase=report.when,
        message=failures.message_of(report),
        text=prose(str(report.longrepr)),
    )
