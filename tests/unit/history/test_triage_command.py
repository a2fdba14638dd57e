"""Which of a commit's failures `history triage` puts down to that commit."""

import pytest
from history_records import START, job, jobs, junit, report

pytest_plugins = ["history_fixtures"]


def my_job(name, outcome, commit=5, **fields):
    return job(name, commit, outcome, head_branch="mine", **fields)


def categories(history, commit):
    return [category for _, category in history.triage(commit)]


def test_each_category_of_a_failed_job(history):
    history.add(
        *jobs("trunk", ".FF"),
        *jobs("differs", ".FF"),
        *jobs("flaky", "F.."),
        *jobs("regressed", "FF."),
        *jobs("pushed twice", "..."),
        *jobs("silent", "F..", line=None),
    )
    history.add(
        my_job("trunk", "F"),
        my_job("differs", "F", line="another way"),
        my_job("flaky", "F"),
        my_job("regressed", "F"),
        my_job("pushed twice", "F", commit=4),
        my_job("pushed twice", "F"),
        my_job("silent", "F", line=None),
        my_job("rerun", "F"),
        my_job("rerun", ".", run_attempt=2),
        my_job("no runner", "F", line=None, runnerName=""),
        my_job("denied", "F", line="##[error]Forbidden"),
        my_job("green", "."),
    )
    assert dict(history.triage("c5")) == {
        "trunk": "broken-trunk",
        "differs": "new",
        "flaky": "flaky",
        "regressed": "new",
        "pushed twice": "new",
        "silent": "unknown",
        "rerun": "flaky",
        "no runner": "infra",
        "denied": "infra",
    }


def test_what_is_broken_elsewhere_excuses_nothing(history):
    def add_run(job_name, commit, outcome, branch="main"):
        path = history.write(junit("test_a", outcome))
        options = ("--commit", f"c{commit}", "--time", START + commit)
        history.ask("ingest", path, *options, "--job", job_name, "--branch", branch)

    for commit in range(5):
        add_run("windows", commit, "F")
    add_run("linux", 0, ".")
    add_run("linux", 1, "F")
    add_run("linux", 2, "F")
    add_run("linux", 3, "F", branch="inherits it")
    add_run("linux", 4, ".")
    add_run("linux", 5, "F", branch="mine")
    assert categories(history, "c5") == ["new"]


def test_one_environment_neither_makes_another_flaky_nor_excuses_it(history):
    for commit in (1, 2):
        history.add(report(commit, failed="a", name="old"), report(commit, name="new"))
    for name in ("old", "new"):
        history.add(report(3, failed="a", name=name, branch="mine"))
    (test,) = history.flaky_tests()
    assert test["status"] == "broken"
    assert history.triage("c3") == [("tests [new]", "new"), ("tests [old]", "broken-trunk")]


def failing(commit, exception="AssertionError", **build):
    return report(commit, failed="a", exception=exception, **build)


#: The runs after a green c0. In each series, the failure at c9 only looks like a known one.
REGRESSIONS = {
    "differs": [failing(1), failing(9, "KeyError", branch="mine")],
    "differs from a flake": [failing(1), report(2), failing(9, "KeyError", branch="mine")],
    "merged": [failing(1, branch="mine"), report(2), failing(9)],
    "queued": [failing(1, branch="mine"), failing(9, branch="gh-readonly-queue/main/pr-1")],
    "stacked": [failing(1, branch="a"), failing(2, branch="a"), failing(9, branch="mine")],
    "stacked, again": [
        failing(1, branch="a"),
        failing(2, branch="mine"),
        failing(9, branch="mine"),
    ],
    "skipped": [failing(9, branch="mine"), report(9, skipped="a", branch="mine", attempt=2)],
    "backport": [report(1, branch="rel"), failing(2), failing(9, branch="mine", base="rel")],
}


@pytest.mark.parametrize("case", REGRESSIONS)
def test_no_regression_is_excused(history, case):
    history.add(report(0), *REGRESSIONS[case])
    assert categories(history, "c9") == ["new"]


def test_a_failure_that_another_branch_has_had_once_is_flaky(history):
    history.add(report(0), failing(1, branch="a"), failing(9, branch="mine"))
    assert categories(history, "c9") == ["flaky"]


def test_those_who_inherit_a_bug_do_not_excuse_its_commit(history):
    history.add(report(0), failing(1), failing(2, branch="a"), failing(3, branch="b"))
    assert categories(history, "c1") == ["new"]


def test_a_pull_request_for_another_is_no_second_occasion(history):
    history.add(report(0), failing(1, branch="a"), failing(2, branch="b", base="a"))
    assert categories(history, "c1") == ["new"]
    assert categories(history, "c2") == ["broken-trunk"]
    assert history.flaky_tests()[0]["status"] != "flaky"


def crashing(commit, **build):
    crash = {"kind": "crash", "severity": "error", "summary": "SIGSEGV", "signature": "v1:a"}
    return report(commit, **build) | {"verdict": "teardown-failure", "findings": [crash]}


@pytest.mark.parametrize(("base", "is_excused"), [(report(0), False), (crashing(0), True)])
def test_a_crash_at_exit_is_excused_only_if_it_is_known(history, base, is_excused):
    history.add(base, crashing(1, branch="mine"))
    (failure,) = history.ask("triage", "--commit=c1")["failures"]
    assert failure["category"] == "teardown"
    assert failure["excused"] is is_excused


def test_a_pull_requests_own_commit_leads_to_the_reports_of_its_merge(history):
    history.add(failing(0, job="test"), failing(1, job="test", branch="mine", run="7"))
    history.add(my_job("test", "F", commit=2, line=None, run_id=7))
    assert history.triage("c2") == [("test", "broken-trunk")]


def reason_of_only_job(history):
    (failure,) = history.ask("triage", "--commit=c1")["failures"]
    return failure["reason"]


def test_each_failure_of_a_job_is_named_once_and_the_new_ones_first(history):
    history.add(report(0, failed="a"))
    for attempt in (1, 2):
        history.add(report(1, failed="abc", branch="mine", attempt=attempt))
    assert reason_of_only_job(history) == (
        "t.py::b fails here; it did not on its base, c0. "
        "Also failed: t.py::c (new), t.py::a (broken-trunk)."
    )


def test_failures_that_are_not_named_are_counted(history):
    run = report(1, failed="a")
    run["tests"] = [run["tests"][0] | {"nodeid": f"t.py::a[{number}]"} for number in range(8)]
    history.add(run)
    assert reason_of_only_job(history).endswith("t.py::a[5] (new) and 2 more.")
