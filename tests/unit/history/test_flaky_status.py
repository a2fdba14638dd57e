"""When a test is flaky, broken or fixed, and that `quarantine suggest` agrees."""

import pytest

from pytest_teardown_sentinel.history.flakiness import rank
from pytest_teardown_sentinel.history.suggestions import suggest
from pytest_teardown_sentinel.history.test_sets import StoredSet, pack
from pytest_teardown_sentinel.history.timeline import in_order
from pytest_teardown_sentinel.model.attempt import QuarantineEntry
from pytest_teardown_sentinel.model.history import HistoryFailure, HistoryRun

NODEID = "t.py::test_a"
SIGNATURE = "OSError raised: busy"
ENTRY = QuarantineEntry(NODEID, SIGNATURE, "@us", "2999-01-01", "races")
FOUR_OF_TEN = ".F..F..F.F"


def ranked(**courses):
    """Rank one test from each job's course of runs, one mark to a commit.

    On main, "." passed, "F" failed and "f" passed on a retry. "p" and "q" failed on two other
    branches, and "P" and "Q" passed there. A space is a commit that the job left out.
    """
    runs = []
    for job, course in courses.items():
        for number, mark in enumerate(course):
            if mark == " ":
                continue
            run = HistoryRun(f"{job}{number}", "report", job, "success", number, f"c{number}")
            run.branch = mark.lower() if mark in "pqPQ" else "main"
            run.job = job
            run.test_set = "all"
            if mark in "Ffpq":
                failure = HistoryFailure("test", "t.test_a", NODEID, signature=SIGNATURE)
                failure.recovered = mark == "f"
                run.failures.append(failure)
            runs.append(run)
    return rank(in_order(runs), {"all": StoredSet(pack(["t.test_a"]))})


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
        # Only the trunk's own runs break a test or mend it.
        ("......FFFFFFP", "broken"),
        ("...FPFPQFPF", "broken"),
        ("......FP", "new"),
        ("..FFFF......p", "fixed"),
        ("..FFFF......p.q.pp", "fixed"),
        (".F..F..F.F" + "P" * 30, "flaky"),
        (".F..F..F.F" + "." * 20 + "p", "fixed"),
        (".F..F..F.F" + "." * 20 + "p.q", "flaky"),
        # Bugs are no flakes, however many there have been.
        ("....pqFFF....", "fixed"),
        (".pp.qq.", "once"),
        ("..F..p.", "once"),
        ("....FFFF......FFFF....", "fixed"),
        ("....FFFF......FFFF", "broken"),
        ("....FFFF......F", "new"),
        # But a branch that has passed since the bug did not inherit it.
        ("..F.P.p.", "flaky"),
        ("..FFFF..P.Q.p.q", "flaky"),
        (".FFF.FFFF.FF.FFF", "flaky"),
        ("f" + "F" * 12, "broken"),
    ],
)
def test_status(course, status):
    (record,) = ranked(unit=course).tests
    assert record.status == status


@pytest.mark.parametrize(
    ("course", "since", "last_passed", "first_failed"),
    [
        ("...FFF", "c3", "c2", "c3"),
        ("..pFPFF", "c3", "c1", "c3"),
        (".FFF......FFF", "c10", "c9", "c10"),
        (".  FFF", None, "c0", "c3"),
        ("FFFFFF", None, None, "c0"),
    ],
)
def test_a_commit_is_blamed_only_if_no_other_could_be(course, since, last_passed, first_failed):
    every_commit = "".join("P" if mark in "pP" else "." for mark in course)
    (record,) = ranked(unit=course, lint=every_commit).tests
    assert record.status == "broken"
    assert record.since_commit == since
    assert record.last_passed_commit == last_passed
    assert record.first_failed_commit == first_failed


def test_a_retired_job_does_not_decide():
    (record,) = ranked(old="..FFF", new=".F.F" + "." * 20).tests
    assert record.status == "fixed"
    assert not record.gone


def test_always_failing_on_one_platform_is_not_flaky():
    (record,) = ranked(windows="FFF", linux="...").tests
    assert record.status == "broken"


def test_failing_once_in_each_of_two_suites_is_flaky():
    (record,) = ranked(windows=".F..", linux="..F.").tests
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
    flakiness = ranked(windows="." * 50 + FOUR_OF_TEN, linux=FOUR_OF_TEN + "." * 50)
    assert removals(flakiness) == []
