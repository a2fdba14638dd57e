"""Applies the entries to one attempt's own report, before any retry is weighed.

An entry removes its own debt and no other. So the exit status must still be explained without the
covered failures, and a gate that a covered crash kept from judging has not been met.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ..analysis.debts.ledger import STOPPED, open_ledger
from ..analysis.errors import unexplained_status
from ..model.report import Case, CaseAttempt, Counts, Report
from ..model.run_info import Entry
from . import faults, signatures
from .broad import broadened
from .junit import EntriesByJunitName, covers_junit_failure
from .matching import ANY_TEXT, EntriesByTest, signature_covers

_WARNING_DAYS = 7
_MOST_NOTES = 3


def cover(report: Report, entries: Sequence[Entry], policy: str = "auto") -> None:
    """Mark what the entries cover in a watched attempt, and decide its verdict again."""
    active = [entry for entry in entries if entry.state == "active"]
    used = _cover_watched_tests(report, active) + _cover_findings(report, active)
    report.counts = Counts.of(report.tests)
    if used and report.verdict not in STOPPED:
        _explain_status(report)
    _decide_again(report, entries, used, policy)


def cover_junit(
    report: Report, entries: Sequence[Entry], rootdir: str, failed_twice: Collection[str]
) -> None:
    """The same for a report that was made from JUnit, where failed tests do explain status 1.

    The tests in `failed_twice` also failed in their teardown, which the report does not show.
    """
    active = [entry for entry in entries if entry.state == "active"]
    tests = [test for test in report.tests if test.nodeid not in failed_twice]
    used = _cover_junit_tests(tests, active, rootdir) + _cover_findings(report, active)
    report.counts = Counts.of(report.tests)
    _decide_again(report, entries, used, "auto")


def _decide_again(report: Report, entries: Sequence[Entry], used: list[Entry], policy: str) -> None:
    used_ids = set(map(id, used))
    report.quarantine = [
        entry for entry in entries if id(entry) in used_ids or entry.days_left < _WARNING_DAYS
    ]
    stopped = report.verdict if report.verdict in STOPPED else None
    cut_short = [debt for debt in report.debts if debt.kind == "cut-short" and debt.replay is None]
    open_ledger(report, stopped, policy, cut_short)


def _failures(test: Case) -> list[CaseAttempt]:
    return [attempt for attempt in test.attempts if attempt.outcome == "failed"]


def _cover_watched_tests(report: Report, entries: Sequence[Entry]) -> list[Entry]:
    """Take over what the probe decided as each test failed. Return the entries to show."""
    by_test = EntriesByTest(entries)
    used = []
    near_misses = []
    for test in report.tests:
        if test.outcome != "failed":
            continue
        own_entries = by_test.about(test.nodeid)
        failures = _failures(test)
        if all(failure.quarantined for failure in failures) and own_entries:
            test.outcome = "quarantined"
            used += _entries_behind(failures, own_entries)
        elif own_entries and (signature := signatures.of_attempt(failures[-1], report.rootdir)):
            near_misses.append((test.nodeid, signature))
            used += own_entries
    for nodeid, signature in near_misses[:_MOST_NOTES]:
        note = (
            f"{nodeid} has a quarantine entry, but that does not cover this failure, whose "
            f"signature is: {signature}. If the entry differs only in a value that always varies, "
            f"write # there for a number, or {ANY_TEXT} for any text."
        )
        report.notes.append(note)
        report.attempts[-1].notes.append(note)
    return used


def _entries_behind(failures: Sequence[CaseAttempt], entries: list[Entry]) -> list[Entry]:
    """Pick those of a test's entries that covered these failures."""
    exact = [signature for failure in failures for signature in failure.signatures]
    forms = [*exact, *map(broadened, exact)]
    matching = [
        entry for entry in entries if any(signature_covers(entry.signature, one) for one in forms)
    ]
    return matching or entries


def _cover_junit_tests(tests: list[Case], entries: Sequence[Entry], rootdir: str) -> list[Entry]:
    by_name = EntriesByJunitName(entries)
    used = []
    for test in tests:
        if test.outcome != "failed":
            continue
        covering = [
            [e for e in by_name.about(test) if covers_junit_failure(e, failure, rootdir)]
            for failure in _failures(test)
        ]
        if covering and all(covering):
            test.outcome = "quarantined"
            used += [found[0] for found in covering]
    return used


def _cover_findings(report: Report, entries: Sequence[Entry]) -> list[Entry]:
    outside_tests = [entry for entry in entries if entry.test is None]
    has_crash = any(entry.signature.startswith(faults.CRASH) for entry in outside_tests)
    used = []
    for finding in report.errors:
        covering = [e for e in outside_tests if faults.covers_finding(e.signature, finding)]
        if covering:
            finding.severity = "warning"
            finding.quarantined = True
            used.append(covering[0])
        elif finding.kind == "crash" and has_crash:
            finding.advice += " If this is the quarantined crash, moved, use `add --any-stack`."
    return used


def _explain_status(report: Report) -> None:
    """Add a finding if pytest returned a status that only the covered failures had explained.

    The probe tells pytest to expect a covered failure, so that sets no status. A covered crash or
    hang comes after pytest has returned.
    """
    status = report.attempts[-1].pytest_exit_code
    if not status or report.errors or report.counts.failed:
        return
    leak_gate = any(finding.quarantined and finding.deliberate for finding in report.findings)
    if leak_gate and status == 1:
        return
    report.findings.insert(0, unexplained_status(status))
