"""Follows the tests that have been renamed, moved or deleted since a recorded run.

A polluter under a new name pollutes as before. We cannot tell which new test it has become, so all
that could be it run in its place.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ...model.nodeids import file_of, without_group
from ...model.report import Report
from ..runner import TrialRunner
from ..selecting import collect_files_of


@dataclass(frozen=True)
class Edits:
    """The recorded tests that no longer exist, and the new ones that they may have become."""

    gone: frozenset[str] = frozenset()
    successors: tuple[str, ...] = ()

    def applied_to(self, order: Sequence[str]) -> tuple[str, ...]:
        """Return an order in which the successors stand where the first of the gone tests did."""
        tests: list[str] = []
        for test in order:
            if without_group(test) in self.gone:
                tests += self.successors
            else:
                tests.append(test)
        return tuple(dict.fromkeys(tests))


NO_EDITS = Edits()


def edits_since(report: Report, needed: Collection[str], runner: TrialRunner) -> Edits:
    """Find out what has become of some of a report's tests."""
    if not needed:
        return NO_EDITS
    collected = collect_files_of(runner, sorted(needed))
    gone = frozenset(needed) - collected.existing()
    if not gone:
        return NO_EDITS
    recorded = {without_group(test.nodeid) for test in report.tests}
    unaffected_files = set(map(file_of, recorded)) - set(map(file_of, gone))
    successors = []
    for test in runner.collect(None).tests:
        if test not in recorded and file_of(test) not in unaffected_files:
            successors.append(test)
    return Edits(gone, tuple(successors))
