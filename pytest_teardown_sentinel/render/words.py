"""Phrases that every format shares."""

from __future__ import annotations

from collections import Counter

from ..model.report import Case, Culprit, Debt, Diagnosis, Finding, Report
from ..model.text import count_of

_MEANINGS = {
    "incomplete": "The run has not finished, or was killed outright.",
    "usage-error": "pytest could not start.",
    "no-tests": "No test was selected.",
    "interrupted": "The run was stopped before it had finished.",
    "aborted": "A process ended before its tests were done.",
    "test-failure": "Tests failed.",
    "teardown-failure": "No test failed, but the run did not end cleanly.",
    "gate-failure": "No test failed, but a policy did.",
    "quarantined": "All that failed is known, and is in quarantine.",
    "flaky": "Something failed, and then passed on unchanged code.",
    "passed": "Nothing failed.",
}
_RETRIES = {
    "reproduced": "It happened again in the retry.",
    "not-reproduced": "It did not happen again in the retry.",
    "not-exercised": "The retry did not run what it would take to show this again, so it stands.",
}


def counts(report: Report) -> str:
    tally = report.counts
    skipped = (test for test in report.tests if tally.skipped and test.outcome == "skipped")
    xfailed = sum(one.xfail for test in skipped for one in test.attempts[-1:])
    numbers = {
        "failed": tally.failed,
        "quarantined": tally.quarantined,
        "flaky": tally.flaky,
        "passed": tally.passed,
        "skipped": tally.skipped - xfailed,
        "xfailed": xfailed,
        "not run": tally.not_run,
    }
    return ", ".join(f"{n} {name}" for name, n in numbers.items() if n) or "no tests"


def meaning(report: Report) -> str:
    return _MEANINGS[report.verdict]


def headline(report: Report) -> str:
    return report.errors[0].summary if report.errors else meaning(report)


def debts(report: Report) -> list[str]:
    """What is open, then what cleared the rest. One plain attempt says it all by itself."""
    shown = [d for d in report.debts if len(report.attempts) > 1 or d.state == "tolerated"]
    shown = [debt for debt in shown if debt.state != "quarantined"]
    summaries = {finding.signature: finding.summary for finding in report.findings}

    def line(debt: Debt) -> str:
        subject = {
            "failed-test": debt.subject,
            "later-tests": f"the tests after {debt.subject}",
            "finding": summaries.get(debt.subject, debt.subject),
            "never-ran": "the tests that were left out",
            "unseen-exit": f"the exit of process {debt.subject}",
            "hidden-gate": f"the gate ({debt.subject})",
            "cut-short": "the rest of the run",
        }[debt.kind]
        states = {"open": "Open", "tolerated": "Not cleared, but a rerun plugin let it pass"}
        state = states.get(debt.state, f"Cleared by attempt {debt.cleared_by}")
        return f"{state}: {subject}, from attempt {debt.attempt}. {debt.reason}".strip()

    return [line(debt) for debt in sorted(shown, key=lambda debt: debt.state == "cleared")]


def tally(report: Report) -> str:
    parts = [counts(report)]
    if len(report.attempts) > 1:
        parts.append(count_of(len(report.attempts), "attempt"))
    if report.exit_code is not None:
        parts.append(f"exit status {report.exit_code}")
    return "; ".join(parts)


def culprit_label(culprit: Culprit) -> str:
    return "suspect" if culprit.basis == "suspected" else "culprit"


def culprit_name(culprit: Culprit) -> str:
    fixture = f"fixture '{culprit.fixture}'" if culprit.fixture else None
    name = " in ".join(filter(None, (fixture, culprit.nodeid)))
    return " at ".join(filter(None, (name, culprit.location)))


def culprit(found: Culprit) -> str:
    return f"{culprit_name(found)} ({': '.join(filter(None, (found.basis, found.reason)))})"


def retry(finding: Finding) -> str | None:
    return _RETRIES[finding.retry] if finding.retry else None


def markers(report: Report) -> str:
    actions = Counter(advice.action for advice in report.markers)
    phrases = {
        "fix": "fix " + count_of(actions["fix"], "leak"),
        "exclude": "exclude " + count_of(actions["exclude"], "thread name"),
        "marker": "mark the tests of " + count_of(actions["marker"], "leak"),
        "remove": count_of(actions["remove"], "marker") + " not needed",
    }
    return ", ".join(phrase for action, phrase in phrases.items() if action in actions)


def last_failure(test: Case) -> str:
    return next((one.message for one in test.attempts[::-1] if one.outcome == "failed"), "")


def some(names: list[str], most: int = 5) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def facts(finding: Finding) -> list[tuple[str, str]]:
    """The labelled lines under a finding's summary."""
    rows = [
        (culprit_label(finding.culprit), culprit(finding.culprit)) if finding.culprit else None,
        ("victim", finding.victim or ""),
        ("tests", some(finding.tests, 3)) if finding.leak and len(finding.tests) > 1 else None,
        ("seen in", some(finding.processes, 8)) if len(finding.processes) > 1 else None,
        ("retry", retry(finding) or ""),
    ]
    return [row for row in rows if row and row[1]]


def diagnosis_facts(diagnosis: Diagnosis) -> list[tuple[str, str]]:
    """The labelled lines under its summary, but for its command."""
    role = "needs" if diagnosis.cause == "needs-earlier-test" else "culprit"
    rows = [
        (role, diagnosis.culprit),
        *(("state", state) for state in diagnosis.state),
        ("line", diagnosis.location),
        ("tried", ", ".join(diagnosis.tried) if diagnosis.cause == "unknown" else ""),
        ("untried", "; ".join(diagnosis.not_tried)),
        ("fix", diagnosis.advice),
    ]
    return [(name, text) for name, text in rows if text]


def quarantine(report: Report) -> list[str]:
    lines = []
    for entry in report.quarantine:
        when = f"until {entry.until}"
        if entry.state == "expired":
            when = f"EXPIRED after {entry.until}, so it covers nothing"
        elif entry.days_left < 7:
            when += (
                f", which is in {count_of(entry.days_left, 'day')}"
                if entry.days_left
                else ", today"
            )
        lines.append(f"{entry.test or entry.signature}: {entry.owner}, {when}. {entry.reason}")
    return list(dict.fromkeys(lines))


def precedents(report: Report) -> list[tuple[str, str]]:
    """Each failure, and what the history says of it."""
    summaries = {finding.signature: finding.summary for finding in report.findings}
    return [(summaries.get(one.subject, one.subject), one.summary) for one in report.history]
