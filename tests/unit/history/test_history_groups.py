"""To the history, a test is the same with xdist's "@group" and without it."""

import pytest

from pytest_teardown_sentinel.history.identity import name_of
from pytest_teardown_sentinel.history.precedents import look_up
from pytest_teardown_sentinel.history.project import flaky_in
from pytest_teardown_sentinel.history.reports import run_of
from pytest_teardown_sentinel.history.store import open_store
from pytest_teardown_sentinel.history.suggestions import suggest
from pytest_teardown_sentinel.history.writing import AddedCounts
from pytest_teardown_sentinel.model.attempt import Build, QuarantineEntry
from pytest_teardown_sentinel.model.report import Case, Execution, Report

PLAIN = "t.py::test_a"
GROUPED = "t.py::test_a@db"


def report(number, nodeid, mark):
    test = Case(nodeid, "passed")
    if mark == "F":
        test = Case(nodeid, "failed", attempts=[Execution("failed", exception="OSError")])
    return Report(
        run_id=str(number),
        verdict="test-failure" if mark == "F" else "passed",
        build=Build(commit=f"c{number}", branch="main", python="3.12"),
        tests=[test],
    )


def runs(nodeid, course, first=0):
    return [
        run_of(report(number, nodeid, mark), "", now=number)
        for number, mark in enumerate(course, first)
    ]


def runs_of_an_earlier_release(course):
    old_runs = runs(PLAIN, course)
    for run in old_runs:
        run.tests = ["t.test_a@db"]
        for failure in run.failures:
            failure.key = "t.test_a@db"
            failure.name = GROUPED
    return old_runs


def stored(path, all_runs):
    with open_store(str(path), create=True) as store:
        store.add(all_runs, AddedCounts())
    return str(path)


@pytest.fixture(params=["this release", "an earlier release"])
def history(request, tmp_path):
    """Return a history in which the test ran four times with its group, and twice without."""
    if request.param == "this release":
        grouped = runs(GROUPED, ".F.F")
    else:
        grouped = runs_of_an_earlier_release(".F.F")
    return stored(tmp_path / "history.db", grouped + runs(PLAIN, ".F", first=4))


@pytest.mark.parametrize(
    ("test", "name"),
    [
        (Case(GROUPED, "passed"), PLAIN),
        (Case("t.py::test_a[a@b]", "passed"), "t.py::test_a[a@b]"),
        (Case("t::test_a[a@b]@db", "passed", classname="t"), "t::test_a[a@b]"),
        (Case("Login::works @smoke", "passed", classname="Login"), "Login::works @smoke"),
    ],
)
def test_only_a_group_is_taken_off(test, name):
    assert name_of(test) == name


def test_it_has_one_record_under_its_plain_id(history):
    assert [test.nodeid for test in flaky_in(history, "").tests] == [PLAIN]


def test_all_of_its_passes_count(history):
    assert flaky_in(history, "").tests[0].recent == ".F.F.F"


def test_its_passes_survive_a_merge_of_histories(history, tmp_path):
    merged = str(tmp_path / "merged.db")
    with open_store(merged, create=True) as store, open_store(history) as other:
        store.add_store(other, AddedCounts())
    assert flaky_in(merged, "").tests[0].recent == ".F.F.F"


def test_a_suggested_entry_has_no_group(history):
    added, _ = suggest(flaky_in(history, ""), [], lambda test: "@us")
    assert [entry.test for entry in added] == [PLAIN]


def test_an_entry_that_has_the_group_is_not_suggested_again(history):
    entry = QuarantineEntry(GROUPED, "OSError raised", "@us", "2999-01-01", "races")
    added, _ = suggest(flaky_in(history, ""), [entry], lambda test: "@us")
    assert added == []


@pytest.mark.parametrize("nodeid", [PLAIN, GROUPED])
def test_a_precedent_names_the_test_as_its_report_does(history, nodeid):
    (precedent,) = look_up(report(9, nodeid, "F"), history)
    assert precedent.subject == nodeid
    assert precedent.summary == "flaky: failed 3 of 6 runs"
