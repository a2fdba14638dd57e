"""Diagnoses several tests with one runner, within one budget."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Sequence

from ...model.nodeids import same_test, without_group
from ...model.report import Culprit, Diagnosis, Report
from ...model.structs import replace
from ...verdict.ledger import renew_order_notes
from ..budget import OutOfBudget
from ..recorded import order_dependences_of
from ..runner import TrialRunner
from ..target import Target
from .fixing.patcher import Patcher
from .inquiry import Inquiry
from .study import Study
from .undiagnosed import explain_no_diagnosis

#: A shorter turn would rarely reach an answer, so with many tests the last ones get none.
_SHORTEST_TURN = 15.0
#: Why a failed test gets no diagnosis if it is not among those that are collected now.
NOT_FOUND_AGAIN = "pytest did not find it again: it is gone, or its id varies between runs"


class DiagnosisSession:
    """Gives each test a share of the time, and what is left over to those without an answer."""

    def __init__(
        self, runner: TrialRunner, targets: Sequence[Target], *, fix: bool = False
    ) -> None:
        self._runner = runner
        self._patcher = Patcher(runner) if fix else None
        known_polluters: list[str] = []
        self._inquiries = [Inquiry(Study(runner, target, known_polluters)) for target in targets]
        self._why_cut_short = "it was interrupted"

    def run(self) -> None:
        """Work until every test has its answer, or the budget is spent."""
        budget = self._runner.budget
        end = budget.deadline
        try:
            self._take_turns(end)
            self._take_turns(end)  # those that were cut short share the time that is left
        finally:
            budget.deadline = end
        self._why_cut_short = "its time ran out"

    def _take_turns(self, end: float) -> None:
        budget = self._runner.budget
        waiting = [inquiry for inquiry in self._inquiries if not inquiry.is_over]
        for turn, inquiry in enumerate(waiting):
            now = time.monotonic()
            if now >= end:
                return
            share = max((end - now) / (len(waiting) - turn), _SHORTEST_TURN)
            budget.deadline = min(now + share, end)
            budget.tell(f"Diagnosing {inquiry.study.test}")
            with contextlib.suppress(OutOfBudget):
                inquiry.go_on()
                if self._patcher:
                    budget.deadline = end  # a patch may well mend the tests that are waiting too
                    inquiry.mend(self._patcher)

    def patch(self) -> bytes:
        """Return the patch that has been proved, which is empty if there is none."""
        return self._patcher.patch() if self._patcher else b""

    def answers(self, report: Report | None) -> list[Diagnosis]:
        """Return what is known of each test, and put that into the report if it has the test."""
        answers = []
        for inquiry in self._inquiries:
            answer, masked_command = inquiry.diagnosis(self._why_cut_short)
            if self._patcher:
                self._put_patch(inquiry, answer)
            answers.append(answer)
            if report and answer.runs:
                _put_in_report(replace(answer, command=masked_command), report)
        if report:
            failed = {without_group(test.nodeid) for test in report.tests if test.has_failed}
            tests = [answer.test for answer in answers if without_group(answer.test) in failed]
            reason = f"the search did not come to it, since {self._why_cut_short}"
            explain_no_diagnosis(report, tests, reason)
        return answers

    def _put_patch(self, inquiry: Inquiry, answer: Diagnosis) -> None:
        if inquiry.mending:
            answer.patch_summary = inquiry.mending.summary
            if inquiry.mending.is_mended:
                answer.patch = self.patch().decode(errors="replace")
        elif inquiry.proof:
            answer.patch_summary = f"None was proved, since {self._why_cut_short}."
        else:
            answer.patch_summary = "None, since no cause that a patch could fix was proved."


def _put_in_report(answer: Diagnosis, report: Report) -> None:
    if not any(same_test(test.nodeid, answer.test) for test in report.tests):
        return
    proved = [other.test for other in report.diagnoses if other.is_conclusive]
    if answer.test in proved and not answer.is_conclusive:  # as after the test has been mended
        return
    report.diagnoses = [other for other in report.diagnoses if other.test != answer.test]
    report.diagnoses.append(answer)
    renew_order_notes(report)
    if answer.cause != "order" or answer.culprit is None:
        return
    for finding in order_dependences_of(answer.test, report):
        reason = "`diagnose` ran it with and without this test"
        finding.culprit = Culprit(answer.culprit, basis="bisected", reason=reason)
        finding.advice = answer.advice
        finding.command = answer.command
        finding.setting = answer.setting
