"""What searches have found, or failed to find, as a run gets further attempts."""

from pytest_teardown_sentinel.analysis.commands import add_commands
from pytest_teardown_sentinel.experiments import investigate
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
    report.findings = [Finding("crash", "error", "It crashed", phase="atexit")]
    for run_id in ("first", "last"):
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
