"""Marks what the entries cover in one attempt's result, before any retry is weighed.

An entry excuses its own failure and no other. So the exit status must still be explained without
the covered failures.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ..analysis.errors import unexplained_status
from ..identity import fault_text
from ..identity.failure import failure_key, signature_of
from ..model.attempt import QuarantineEntry
from ..model.report import AttemptResult, Case, Execution, Finding
from ..model.structs import replace
from .expiry import needs_warning
from .junit import EntriesByJunitName, JunitFailure
from .matching import ANY_TEXT, EntriesByTest, WatchedFailure, entry_for

#: Each note on an entry that does not quite match holds a whole signature, so a few are enough.
_MOST_NOTES = 3


class _FaultAtExit:
    """A crash, hang or leak that the analysis has found."""

    def __init__(self, finding: Finding) -> None:
        self._finding = finding

    def matches(self, written: str) -> bool:
        return fault_text.stands_for_fault(written, self._finding)


def mark_quarantined(result: AttemptResult, entries: Sequence[QuarantineEntry]) -> AttemptResult:
    """Return a watched attempt's result, with all that the entries cover marked as such."""
    result = _copy_for_marking(result)
    active = [entry for entry in entries if entry.state == "active"]
    used = _cover_watched_tests(result, active) + _cover_findings(result, active)
    if used and result.stopped is None:
        _explain_status(result)
    result.quarantine = _entries_to_show(entries, used)
    return result


def mark_quarantined_in_junit(
    result: AttemptResult,
    entries: Sequence[QuarantineEntry],
    rootdir: str,
    failed_twice: Collection[str],
) -> AttemptResult:
    """Return a result that was made from JUnit, with all that the entries cover marked as such.

    The tests in `failed_twice` are not covered: they also failed in their teardown, which the
    result does not show. Status 1 needs no other explanation here, since pytest did not expect the
    covered failures.
    """
    result = _copy_for_marking(result)
    active = [entry for entry in entries if entry.state == "active"]
    tests = [test for test in result.tests if test.nodeid not in failed_twice]
    used = _cover_junit_tests(tests, active, rootdir) + _cover_findings(result, active)
    result.quarantine = _entries_to_show(entries, used)
    return result


def _copy_for_marking(result: AttemptResult) -> AttemptResult:
    """Copy the parts of a result that an entry may change."""
    return replace(
        result,
        attempt=replace(result.attempt, notes=list(result.attempt.notes)),
        tests=[replace(test) if test.outcome == "failed" else test for test in result.tests],
        findings=[replace(finding) for finding in result.findings],
    )


def _entries_to_show(
    entries: Sequence[QuarantineEntry], used: list[QuarantineEntry]
) -> list[QuarantineEntry]:
    """Return the entries that covered something, have expired, or soon will."""
    used_ids = {id(entry) for entry in used}
    return [entry for entry in entries if id(entry) in used_ids or needs_warning(entry)]


def _cover_watched_tests(
    result: AttemptResult, entries: Sequence[QuarantineEntry]
) -> list[QuarantineEntry]:
    """Take over what the probe decided as each test failed. Return the entries to show."""
    by_test = EntriesByTest(entries)
    used = []
    near_misses = []
    for test in result.tests:
        if test.outcome != "failed":
            continue
        own_entries = by_test.about(test.nodeid)
        if not own_entries:
            continue
        failures = test.failures
        if all(failure.quarantined for failure in failures):
            test.outcome = "quarantined"
            used += _entries_behind(failures, own_entries)
        elif signature := signature_of(failures[-1], result.rootdir):
            near_misses.append((test.nodeid, signature))
            used += own_entries
    for nodeid, signature in near_misses[:_MOST_NOTES]:
        note = (
            f"{nodeid} has a quarantine entry, but that does not cover this failure, whose "
            f"signature is: {signature}. If the entry differs only in a value that always varies, "
            f"write # there for a number, or {ANY_TEXT} for any text."
        )
        result.attempt.notes.append(note)
    return used


def _entries_behind(
    failures: Sequence[Execution], entries: list[QuarantineEntry]
) -> list[QuarantineEntry]:
    """Pick those of a test's entries that covered these failures.

    The probe knows forms of a signature that the report lacks. If it used one, return all entries.
    """
    exact = [signature for failure in failures for signature in failure.signatures]
    broad = [failure_key(signature, "broad") for signature in exact]
    watched = WatchedFailure(exact + broad)
    matching = [entry for entry in entries if watched.matches(entry.signature)]
    return matching or entries


def _cover_junit_tests(
    tests: list[Case], entries: Sequence[QuarantineEntry], rootdir: str
) -> list[QuarantineEntry]:
    """Mark each test whose every failure has an entry. Return the entries that were used."""
    by_name = EntriesByJunitName(entries)
    used = []
    for test in tests:
        if test.outcome != "failed":
            continue
        own_entries = by_name.about(test)
        covering = []
        for failure in test.failures:
            if entry := entry_for(JunitFailure(failure, rootdir), own_entries):
                covering.append(entry)
        if covering and len(covering) == len(test.failures):
            test.outcome = "quarantined"
            used += covering
    return used


def _cover_findings(
    result: AttemptResult, entries: Sequence[QuarantineEntry]
) -> list[QuarantineEntry]:
    """Turn each error that has an entry into a warning. Return the entries that were used."""
    outside_tests = [entry for entry in entries if entry.test is None]
    has_crash = any(entry.signature.startswith(fault_text.CRASH) for entry in outside_tests)
    used = []
    for finding in result.errors:
        if covering := entry_for(_FaultAtExit(finding), outside_tests):
            finding.severity = "warning"
            finding.quarantined = True
            used.append(covering)
        elif finding.kind == "crash" and has_crash:
            finding.advice += (
                " If this is the quarantined crash with another stack, enter it again with "
                "`teardown-sentinel quarantine add --any-stack`."
            )
    return used


def _explain_status(result: AttemptResult) -> None:
    """Add a finding if pytest returned a status that only the covered failures had explained.

    The probe tells pytest to expect a covered failure, so that sets no status. A covered crash or
    hang comes after pytest has returned.
    """
    status = result.attempt.pytest_exit_code
    if not status:
        return
    if result.errors or any(test.outcome == "failed" for test in result.tests):
        return
    # The leak gate sets status 1 inside pytest, even for a leak that an entry covers.
    gate_failed = any(finding.quarantined and finding.deliberate for finding in result.findings)
    if gate_failed and status == 1:
        return
    result.findings.insert(0, unexplained_status(status))
