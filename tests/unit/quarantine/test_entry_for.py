"""Which entry covers a failure, whether the probe saw it or a JUnit file holds it."""

import pytest

from pytest_teardown_sentinel.model.attempt import QuarantineEntry
from pytest_teardown_sentinel.model.report import Execution
from pytest_teardown_sentinel.quarantine.junit import JunitFailure
from pytest_teardown_sentinel.quarantine.matching import WatchedFailure, entry_for

SIGNATURE = "AssertionError raised in t.py::test_total: assert 3 == 4 | from assert total() == 4"
TRACEBACK = "    def test_total():\n>       assert total() == 4\nE       assert 3 == 4\n"


def entry(signature=SIGNATURE, **fields):
    return QuarantineEntry("t.py::test_total", signature, "me", "2030-01-31", "races", **fields)


def from_junit(traceback=TRACEBACK):
    return JunitFailure(Execution("failed", message="assert 3 == 4", text=traceback), "/project")


@pytest.fixture(params=["watched", "junit"])
def failure(request):
    return WatchedFailure([SIGNATURE]) if request.param == "watched" else from_junit()


def test_the_first_entry_that_matches_is_chosen(failure):
    other_value = entry(SIGNATURE.replace("3 ==", "5 =="))
    any_value = entry(SIGNATURE.replace("3 ==", "# =="))
    assert entry_for(failure, [other_value, any_value, entry()]) is any_value


def test_an_expired_entry_covers_nothing(failure):
    assert entry_for(failure, [entry(state="expired")]) is None


@pytest.mark.parametrize(("old", "new"), [("total() ==", "other() =="), ("test_total", "helper")])
def test_a_traceback_must_show_the_statement_and_the_function(old, new):
    assert entry_for(from_junit(TRACEBACK.replace(old, new)), [entry()]) is None


def test_junit_never_shows_a_subtest():
    assert entry_for(from_junit(), [entry(SIGNATURE + " | in subtest [a]")]) is None
