"""The phrases that every format shares. They are plain text, which the caller must escape."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from ..model import layout
from ..model.attempt import QuarantineEntry
from ..model.nodeids import without_group
from ..model.report import (
    MARK,
    AssignmentKind,
    Case,
    Culprit,
    Debt,
    Diagnosis,
    Finding,
    MarkerAdvice,
    Report,
    RetryResult,
)
from ..model.text import count_of
from ..model.verdicts import Verdict
from ..quarantine.expiry import needs_warning

_MOST_VICTIMS = 10
_MEANINGS: dict[Verdict, str] = {
    "incomplete": "The run has not finished, or was killed outright.",
    "usage-error": "pytest could not start.",
    "no-tests": "No test was selected.",
    "interrupted": "The run was stopped before it had finished.",
    "aborted": "A process ended before its tests were done.",
    "test-failure": "Tests failed.",
    "teardown-failure": "No test failed, but the run did not end cleanly.",
    "gate-failure": "No test failed, but a check on the whole run did.",
    "quarantined": "All that failed is known, and is in quarantine.",
    "flaky": "Something failed, and then passed on unchanged code.",
    "passed": "Nothing failed.",
}
_RETRY_RESULTS: dict[RetryResult, str] = {
    "reproduced": "It happened again in the retry.",
    "not-reproduced": "It did not happen again in the retry.",
    "not-exercised": "No retry ran the tests that could show it again, so it still counts.",
}
_ASSIGNMENT_LABELS: dict[AssignmentKind, str] = {
    "retry": "retry alone",
    "resume": "resume",
    "retry-and-resume": "retry and resume",
    "replay": "replay",
    "rerun": "full rerun",
}


def some(names: list[str], most: int = 5) -> str:
    """Return the first few names and count the rest, as in "a, b and 3 more"."""
    text = ", ".join(names[:most])
    if len(names) > most:
        text += f" and {len(names) - most:,} more"
    return text


def join_known(separator: str, *parts: str | None) -> str:
    """Join those of the parts that are neither None nor empty."""
    return separator.join(part for part in parts if part)


def meaning(report: Report) -> str:
    """Return a sentence that explains the report's verdict."""
    if report.verdict == "aborted" and report.errors and report.errors[0].phase == "startup":
        return _MEANINGS["usage-error"]
    return _MEANINGS[report.verdict]


def headline(report: Report) -> str:
    """Return the one sentence that says most: the first error's, or else the verdict's."""
    if report.errors:
        return report.errors[0].summary
    return meaning(report)


def tally(report: Report) -> str:
    """Return a run's numbers, as in "1 failed, 2 passed; 2 attempts; exit status 1"."""
    parts = [_outcome_counts(report)]
    if report.was_retried:
        parts.append(count_of(len(report.attempts), "attempt"))
    if report.exit_code is not None:
        parts.append(f"exit status {report.exit_code}")
    return "; ".join(parts)


def _outcome_counts(report: Report) -> str:
    counts = report.counts
    xfailed = _count_xfailed(report)
    unfinished = report.count_unfinished()
    numbers = {
        "failed": counts.failed,
        "quarantined": counts.quarantined,
        "flaky": counts.flaky,
        "passed": counts.passed,
        "skipped": counts.skipped - xfailed,
        "xfailed": xfailed,
        "unfinished": unfinished,
        "not run": counts.not_run - unfinished,
    }
    phrases = [f"{number} {outcome}" for outcome, number in numbers.items() if number]
    return ", ".join(phrases) or "no tests"


def _count_xfailed(report: Report) -> int:
    """Count the expected failures, which the report counts as skipped and pytest does not."""
    if not report.counts.skipped:  # which spares most runs a pass over all tests
        return 0
    return sum(test.is_xfailed for test in report.tests)


def last_failure(test: Case) -> str:
    """Return the message of a test's latest failure, or an empty text if it has none."""
    failures = test.failures
    return failures[-1].message if failures else ""


def final_result(test: Case, order_dependent: Collection[str]) -> str:
    """Say what a test is in the end: its outcome, order-dependent, unfinished or never ran."""
    if test.unfinished:
        return "unfinished"
    if test.outcome == "not_run":
        return "never ran"
    if test.outcome != "quarantined" and without_group(test.nodeid) in order_dependent:
        return "order-dependent"
    return test.outcome


def why_no_result(test: Case) -> str:
    """Say why a test is "not_run", as a clause."""
    if test.unfinished == "deadline":
        return "it was running when the run's time limit, --sentinel-deadline, came"
    if test.unfinished:
        return "it started, but no result was recorded"
    return "the run ended before this test"


def reasons_for_no_diagnosis(report: Report) -> dict[str, str]:
    """Return why a search has no answer, for each such test by its id without xdist's group."""
    reasons = {}
    for group in report.undiagnosed:
        for test in group.tests:
            reasons[without_group(test)] = group.reason
    return reasons


def attempt_labels(report: Report) -> list[str]:
    """Say what each attempt was, such as "first run", "retry alone" or "replay"."""
    labels = []
    for number, attempt in enumerate(report.attempts, start=1):
        # One --lf may follow several first runs. It may also come unseen, from addopts.
        has_option = any(option.dest == "lf" for option in attempt.options)
        is_last_failed = number > 1 and (has_option or number == len(report.attempts))
        if attempt.assignment:
            labels.append(_ASSIGNMENT_LABELS[attempt.assignment.kind])
        elif attempt.planned:
            labels.append("retry")
        elif is_last_failed and attempt.whole:
            labels.append("full rerun (--lf)")
        elif is_last_failed:
            labels.append("retry alone (--lf)")
        else:
            labels.append("first run")
    return labels


def culprit_name(culprit: Culprit) -> str:
    """Return what is known of a culprit, as in "fixture 'db' in a.py::test_b at conftest.py:7"."""
    fixture = f"fixture '{culprit.fixture}'" if culprit.fixture else None
    name = join_known(" in ", fixture, culprit.nodeid)
    return join_known(" at ", name, culprit.location)


def finding_facts(finding: Finding) -> list[tuple[str, str]]:
    """Return the label and text of each line under a finding's summary."""
    rows = []
    if culprit := finding.culprit:
        label = "suspect" if culprit.basis == "suspected" else "culprit"
        is_news = culprit.reason.removeprefix("it ") not in finding.summary
        evidence = f"({culprit.reason})" if is_news else None
        rows.append((label, join_known(" ", culprit_name(culprit), evidence)))
    if finding.victims:
        rows.append(("victims", some(finding.victims, most=_MOST_VICTIMS)))
    elif finding.victim and finding.victim not in finding.summary:
        rows.append(("victim", finding.victim))
    if finding.leak and len(finding.tests) > 1:
        rows.append(("tests", some(finding.tests, most=3)))
    if len(finding.processes) > 1:
        rows.append(("seen in", some(finding.processes, most=8)))
    says_nothing_new = finding.severity == "note" or finding.kind == "order-dependence"
    if finding.retry and not says_nothing_new:
        rows.append(("retry", _RETRY_RESULTS[finding.retry]))
    return rows


def by_polluter(diagnoses: Iterable[Diagnosis]) -> list[list[Diagnosis]]:
    """Group the victims of each polluter, which are told as one answer. Others stand alone."""
    groups: dict[tuple[str, str], list[Diagnosis]] = {}
    for diagnosis in diagnoses:
        key = ("test", diagnosis.test)
        if diagnosis.cause == "order" and diagnosis.culprit:
            key = ("mended" if diagnosis.patch else "polluter", diagnosis.culprit)
        groups.setdefault(key, []).append(diagnosis)
    return list(groups.values())


def diagnosis_facts(group: Sequence[Diagnosis]) -> list[tuple[str, str]]:
    """Return the label and text of each line under the summary of one group of `by_polluter`."""
    diagnosis, *others = group
    role = "needs" if diagnosis.cause == "needs-earlier-test" else "culprit"
    rows = [(role, diagnosis.culprit)]
    if others:
        names = some([other.test for other in others], most=_MOST_VICTIMS)
        rows.append(("also", f"It breaks {names} too."))
    states = [state for victim in group for state in victim.state]
    rows += [("state", state) for state in dict.fromkeys(states)]
    rows.append(("example", diagnosis.example))
    rows.append(("line", diagnosis.location))
    if diagnosis.cause == "unknown":
        rows.append(("tried", ", ".join(diagnosis.tried)))
    rows.append(("untried", "; ".join(diagnosis.not_tried)))
    rows.append(("try" if diagnosis.cause == "unknown" else "fix", diagnosis.advice))
    rows.append(("patch", diagnosis.patch_summary))
    return [(label, text) for label, text in rows if text]


def marker_summary(all_advice: Iterable[MarkerAdvice]) -> str:
    """Say in a sentence or two what markers would do. It is empty if each leak must be fixed."""
    actions: Counter[str] = Counter(advice.action for advice in all_advice)
    sentences = []
    if actions["marker"]:
        sentences.append(f"To accept {count_of(actions['marker'], 'leak')}, use @{MARK}.")
    if actions["exclude"]:
        leaks = count_of(actions["exclude"], "leak")
        sentences.append(f"To accept {leaks}, use the setting threadleak_exclude.")
    if actions["remove"]:
        markers = count_of(actions["remove"], "threadleak marker is", "threadleak markers are")
        sentences.append(f"{markers} not needed.")
    if sentences:
        sentences.append(f"See {layout.MARKERS} in the report folder.")
    return " ".join(sentences)


def precedents(report: Report) -> list[tuple[str, str]]:
    """Return each failure's name, and what the history says of it."""
    summaries = _summaries_by_signature(report)
    rows = []
    for precedent in report.history:
        name = summaries.get(precedent.subject, precedent.subject)
        rows.append((name, precedent.summary))
    return rows


def _summaries_by_signature(report: Report) -> dict[str, str]:
    return {finding.signature: finding.summary for finding in report.findings}


def debts(report: Report) -> list[str]:
    """Return a line for each debt that is worth showing, with the cleared ones last.

    The debts of a lone attempt only repeat its failures, unless a rerun plugin has let one pass.
    """
    if report.was_retried:
        shown = [debt for debt in report.debts if debt.state != "quarantined"]
    else:
        shown = [debt for debt in report.debts if debt.state == "tolerated"]
    shown.sort(key=lambda debt: debt.state == "cleared")
    summaries = _summaries_by_signature(report)
    return [_debt_line(debt, summaries) for debt in shown]


def untold_debts(report: Report) -> list[str]:
    """Return the lines of `debts` that say what no failed test and no finding says.

    What is still unchecked matters only if nothing else keeps the run red.
    """
    shown = [debt for debt in report.debts if debt.state == "tolerated"]
    has_a_fault = any(debt.kind in ("failed-test", "finding") for debt in report.open_debts)
    if report.was_retried and not has_a_fault:
        shown += report.open_debts
    summaries = _summaries_by_signature(report)
    return [_debt_line(debt, summaries) for debt in shown]


def retry_remarks(report: Report) -> dict[str, str]:
    """Return what the retries showed of each test that has failed."""
    if not report.was_retried:
        return {}
    tests = {test.nodeid: test for test in report.tests if test.has_failed}
    remarks = {}
    for debt in report.debts:
        if debt.kind != "failed-test" or debt.subject not in tests:
            continue
        if debt.replay == "not-checked":  # a note says so
            continue
        remark = debt.reason
        if debt.state == "open" and not remark:
            was_retried = len(tests[debt.subject].failures) > 1
            remark = "It failed again in the retry." if was_retried else "It was not retried."
        remarks[debt.subject] = remark
    return remarks


def _debt_line(debt: Debt, summaries: dict[str, str]) -> str:
    """Say what an attempt left unanswered, and what has become of that."""
    attempt = f"attempt {debt.attempt}"
    problems = {
        "failed-test": f"{debt.subject} failed in {attempt}",
        "later-tests": f"The tests after {debt.subject} ran only after its failure",
        "finding": f"In {attempt}: {summaries.get(debt.subject, debt.subject)}",
        "never-ran": f"Some tests did not run in {attempt}",
        "unseen-exit": f"We did not see process {debt.subject} exit cleanly in {attempt}",
        "hidden-gate": f"The check '{debt.subject}' could have failed {attempt}",
        "cut-short": f"Attempt {debt.attempt} stopped early",
    }
    if debt.state == "open":
        ending = "This keeps the run red."
    elif debt.state == "tolerated":
        ending = "No retry has settled this, but your rerun plugin lets the run pass."
    else:
        ending = f"Attempt {debt.cleared_by} settled this."
    return join_known(" ", f"{problems[debt.kind]}.", debt.reason, ending)


def quarantine(report: Report) -> list[str]:
    """Return a line for each of the report's quarantine entries, without repeats."""
    lines = []
    for entry in report.quarantine:
        subject = entry.test or entry.signature
        lines.append(f"{subject}: {entry_terms(entry)}")
    return list(dict.fromkeys(lines))


def entry_terms(entry: QuarantineEntry) -> str:
    """Say who owns a quarantine entry, for how long it holds, and why."""
    return f"{entry.owner}, {_validity(entry)}. {entry.reason}"


def _validity(entry: QuarantineEntry) -> str:
    """Say for how long an entry holds."""
    if entry.state == "expired":
        return f"EXPIRED after {entry.until}, so it covers nothing"
    if entry.days_left == 0:
        return f"until {entry.until}, today"
    if needs_warning(entry):
        return f"until {entry.until}, which is in {count_of(entry.days_left, 'day')}"
    return f"until {entry.until}"
