"""When a test is flaky, broken or fixed, and that `quarantine suggest` agrees."""

import pytest

from pytest_teardown_sentinel.history.flakiness import rank
from pytest_teardown_sentinel.history.store import id_of
from pytest_teardown_sentinel.history.suggestions import suggest
from pytest_teardown_sentinel.model.attempt import QuarantineEntry
from pytest_teardown_sentinel.model.history import HistoryFailure, HistoryRun

NODEID = "t.py::test_a"
SIGNATURE = "OSError raised: busy"
ENTRY = QuarantineEntry(NODEID, SIGNATURE, "@us", "2999-01-01", "races")
FOUR_OF_TEN = ".F..F..F.F"


def ranked(**courses):
    """Rank one test from each job's course of runs, one mark to a commit.

    On main, "." passed, "F" failed and "f" passed on a retry. "p" and "q" failed on two branches.
    """
    runs = []
    for job, course in courses.items():
        for mark in course:
            number = len(runs)
            run = HistoryRun(str(number), "report", job, "success", number, f"c{number}")
            run.branch = mark if mark in "pq" else "main"
            run.job = job
            run.test_set = "all"
            if mark != ".":
                failure = HistoryFailure("test", "t.test_a", NODEID, signature=SIGNATURE)
                failure.recovered = mark == "f"
                run.failures.append(failure)
            runs.append(run)
    return rank(runs, [("all", [id_of("t.test_a")])])


def removals(flakiness):
    _, removed = suggest(flakiness, [ENTRY], lambda test: "@us")
    return removed


@pytest.mark.parametrize(
    ("course", "status"),
    [
        ("...F", "new"),
        ("..F.", "once"),
        ("..FF", "broken"),
        (".FF.", "fixed"),
        (".F.F", "flaky"),
        (".F.FF", "flaky"),
        ("..f.", "flaky"),
        (".p.p.", "once"),
        (".p.q.", "flaky"),
        ("...pp.FF", "broken"),
        ("...pp.F.", "once"),
    ],
)
def test_status(course, status):
    (record,) = ranked(unit=course).tests
    assert record.status == status


def test_always_failing_on_one_platform_is_not_flaky():
    (record,) = ranked(windows="FFF", linux="...").tests
    assert record.status == "broken"


def test_failing_once_in_each_of_two_suites_is_flaky():
    (record,) = ranked(windows="F.", linux="F.").tests
    assert record.status == "flaky"


@pytest.mark.parametrize("course", [FOUR_OF_TEN, "F.........F", "fff"])
def test_an_entry_stays_while_its_test_is_flaky(course):
    needed = ranked(unit=course).tests[0].clean_runs_needed
    flakiness = ranked(unit=course + "." * (needed - 1))
    assert flakiness.tests[0].status == "flaky"
    assert removals(flakiness) == []


@pytest.mark.parametrize("course", [FOUR_OF_TEN, "F.........F", "fff"])
def test_an_entry_goes_as_soon_as_its_test_is_fixed(course):
    needed = ranked(unit=course).tests[0].clean_runs_needed
    flakiness = ranked(unit=course + "." * needed)
    assert flakiness.tests[0].status == "fixed"
    assert removals(flakiness) == [ENTRY]


def test_clean_runs_in_one_suite_do_not_remove_an_entry_that_another_needs():
    flakiness = ranked(windows=FOUR_OF_TEN, linux=FOUR_OF_TEN + "." * 50)
    assert removals(flakiness) == []
