"""Keeps a report's account of the failed tests that have no diagnosis, and why."""

from __future__ import annotations

from collections.abc import Iterable

from ...model.nodeids import without_group
from ...model.report import Report, Undiagnosed


def explain_no_diagnosis(report: Report, tests: Iterable[str], reason: str | None) -> None:
    """Record why these tests got no diagnosis, in place of any earlier reason.

    With None, only forget the earlier one. A test that has a diagnosis gets no reason.
    """
    by_plain_id = {without_group(test): test for test in tests}
    for group in report.undiagnosed:
        group.tests = [test for test in group.tests if without_group(test) not in by_plain_id]
    if reason is not None:
        diagnosed = {without_group(diagnosis.test) for diagnosis in report.diagnoses}
        lacking = [test for plain_id, test in by_plain_id.items() if plain_id not in diagnosed]
        report.undiagnosed.append(Undiagnosed(reason, lacking))
    report.undiagnosed = [group for group in report.undiagnosed if group.tests]
