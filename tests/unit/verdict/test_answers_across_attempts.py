"""What searches have found, or failed to find, as a run gets further attempts."""

from pytest_teardown_sentinel.analysis.commands import add_commands
from pytest_teardown_sentinel.experiments import investigate
from pytest_teardown_sentinel.experiments.bisect.answer import _order_dependence
from pytest_teardown_sentinel.experiments.diagnose.session import _put_in_report
from pytest_teardown_sentinel.model.attempt import AttemptInfo
from pytest_teardown_sentinel.model.report import (
    Attempt,
    AttemptResult,
    Case,
    Culprit,
    Diagnosis,
    Execution,
    Finding,
    Process,
)
from pytest_teardown_sentinel.render.words import reasons_for_no_diagnosis
from pytest_teardown_sentinel.verdict.ledger import report_of, settle
from pytest_teardown_sentinel.verdict.retries import combine

VICTIM = "t.py::victim"


def failed_run():
    attempt = Attempt("incomplete", processes=[Process("main", tests=[VICTIM])], status=1)
    test = Case(VICTIM, "failed", attempts=[Execution("failed")])
    return report_of(AttemptResult(attempt=attempt, tests=[test]))


def order_dependent_run():
    report = failed_run()
    report.debts[0].replay = "failed"
    settle(report)
    return report


def test_a_later_retry_keeps_the_diagnosis_and_the_culprit():
    report = order_dependent_run()
    report.findings[0].culprit = Culprit("t.py::polluter", basis="bisected")
    report.diagnoses = [Diagnosis(VICTIM, "order")]
    combined = combine(report, failed_run())
    assert combined.diagnoses == report.diagnoses
    assert [finding.culprit.nodeid for finding in combined.findings] == ["t.py::polluter"]


def test_a_search_without_time_says_so(tmp_path):
    report = order_dependent_run()
    investigate.name_polluters(report, tmp_path, [], 0, print)
    assert "--replay-budget 0" in reasons_for_no_diagnosis(report)[VICTIM]

    investigate.announce_investigation(report)
    assert "has not finished" in reasons_for_no_diagnosis(report)[VICTIM]
    investigate.investigate(report, tmp_path, [], 0, print)
    assert "time was up" in reasons_for_no_diagnosis(report)[VICTIM]


def test_a_search_that_cannot_start_says_why(tmp_path):
    report = failed_run()
    investigate.announce_investigation(report)
    investigate.investigate(report, tmp_path, [], 600, print)
    assert "no longer exist here" in reasons_for_no_diagnosis(report)[VICTIM]


def test_a_jobs_bisect_command_names_the_last_attempt():
    report = failed_run()
    report.attempts[0].processes[0].tests.append("t.py::another")
    report.findings = [Finding("crash", "error", "It crashed", phase="atexit")]
    report.folder = "/ci/out"
    report.cwd = "/ci"
    for run_id in ("first", "last"):
        report.run_id = run_id
        info = AttemptInfo(
            journal_version=1,
            run_id=run_id,
            started=0.0,
            clock=0.0,
            folder="/ci/out",
            rootdir="/ci",
            cwd="/ci",
            args=[],
            job="7",
        )
        add_commands(report, info)
    assert report.findings[0].command == "teardown-sentinel bisect out/runs/last"


def run_cleared_by_lf(*tests):
    """Return a run in which these tests failed after another, and then passed without it."""
    process = Process("main", tests=["t.py::polluter", *tests])
    failures = [Case(test, "failed", attempts=[Execution("failed")]) for test in tests]
    first = AttemptResult(
        attempt=Attempt("incomplete", processes=[process], status=1),
        tests=[Case("t.py::polluter", "passed"), *failures],
    )
    retry = AttemptResult(
        attempt=Attempt("incomplete", processes=[Process("main", tests=list(tests))], status=0),
        tests=[Case(test, "passed") for test in tests],
    )
    return combine(report_of(first), report_of(retry))


def unchecked(report):
    return [note.partition(". ")[0] for note in report.notes]


def test_a_diagnosis_of_order_ends_the_note_that_order_was_not_checked():
    report = run_cleared_by_lf(VICTIM, "t.py::other")
    _put_in_report(Diagnosis(VICTIM, "unknown"), report)
    assert unchecked(report) == [f"Order was not checked for {VICTIM} and 1 more"]
    _put_in_report(Diagnosis(VICTIM, "order", culprit="t.py::polluter"), report)
    assert unchecked(report) == ["Order was not checked for t.py::other"]
    settle(report)
    assert unchecked(report) == ["Order was not checked for t.py::other"]


def test_a_bisection_ends_that_note_too():
    report = run_cleared_by_lf(VICTIM)
    assert unchecked(report) == [f"Order was not checked for {VICTIM}"]
    _order_dependence(report, VICTIM)
    assert report.notes == []


def retry_of(*tests, whole=False):
    process = Process("main", tests=[test.nodeid for test in tests])
    attempt = Attempt("incomplete", processes=[process], status=0, whole=whole)
    return report_of(AttemptResult(attempt=attempt, tests=list(tests)))


def test_why_a_pass_needs_no_replay():
    names = ["t.py::first", "t.py::second"]
    failed = retry_of(*[Case(name, "failed", attempts=[Execution("failed")]) for name in names])
    passes = [Case(name, "passed") for name in names]
    first, second = combine(failed, retry_of(*passes)).debts
    assert "it is the first test to run" in first.reason
    assert "the tests that come before it were retried with it" in second.reason
    _, second = combine(failed, retry_of(*passes, whole=True)).debts
    assert second.reason == "It passed in its original order."


def test_an_xfail_in_a_retry_is_called_one():
    xfailed = Case(VICTIM, "skipped", attempts=[Execution("skipped", xfail=True)])
    (debt,) = combine(failed_run(), retry_of(xfailed)).open_debts
    assert debt.reason.startswith("It xfailed in the retry")
