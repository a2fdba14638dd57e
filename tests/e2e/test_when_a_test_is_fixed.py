"""`history flaky`, `quarantine suggest` and `stress` agree on when a flaky test is fixed."""

import json

import pytest
from checkouts import git
from history_records import report
from in_process import check_command
from searches import run_search

TEST = "t.py::a"
FLAKY_RUNS = ".F..F..F.F"
#: A test that fails 4 times in 10 passes this often in a row less than once in a hundred.
CLEAN_RUNS_NEEDED = 10


def add_runs(project, outcomes, first_commit):
    reports = []
    for commit, outcome in enumerate(outcomes, first_commit):
        reports.append(report(commit, failed="a" if outcome == "F" else "", exception="OSError"))
    project.write("runs.json", json.dumps(reports))
    check_command(project.path, "history", "ingest", "runs.json")


def status_in_history(project):
    (test,) = check_command(project.path, "history", "flaky", "--json").json["tests"]
    return test["status"]


def suggestion(project):
    return check_command(project.path, "quarantine", "suggest", "--json").json


@pytest.fixture
def quarantined(project):
    """Return a project whose flaky test has been quarantined, and has not run since."""
    add_runs(project, FLAKY_RUNS, first_commit=0)
    git(project, "apply", stdin=suggestion(project)["patch"])
    return project


def test_one_clean_run_too_few(quarantined):
    add_runs(quarantined, "." * (CLEAN_RUNS_NEEDED - 1), first_commit=len(FLAKY_RUNS))
    assert status_in_history(quarantined) == "flaky"
    assert suggestion(quarantined)["removals"] == []


def test_enough_clean_runs(quarantined):
    add_runs(quarantined, "." * CLEAN_RUNS_NEEDED, first_commit=len(FLAKY_RUNS))
    assert status_in_history(quarantined) == "fixed"
    assert [entry["test"] for entry in suggestion(quarantined)["removals"]] == [TEST]


@pytest.mark.slow
def test_stress_makes_as_many_runs(quarantined):
    quarantined.ini("python_files = t.py", "python_functions = a")
    quarantined.write("t.py", "def a(): pass")
    (test,) = json.loads(run_search(quarantined, "stress", TEST, "--json").out)["tests"]
    assert test["runs"] == CLEAN_RUNS_NEEDED
