"""What `history flaky`, `show` and `html` make of a test's runs."""

import pytest
from history_records import report

pytest_plugins = ["history_fixtures"]


def test_a_rate_counts_the_runs_that_did_not_skip(history):
    history.add_junit(".F..F.sF..F")
    (test,) = history.flaky_tests()
    assert test["runs"] == 10
    assert test["failures"] == 4
    assert test["status"] == "flaky"
    assert "4 of 10 runs (likely rate 17-69%)" in history.text("flaky")


def test_each_test_has_a_status_of_its_own(history):
    history.add_junit("...FFF", name="broken")
    history.add_junit(".FFF..", name="fixed")
    history.add_junit("F.", name="both_on_one_commit", commit="c1")
    history.add_junit("FFF", name="one_platform", job="windows")
    history.add_junit("...", name="one_platform", job="linux")
    history.add_junit(".F.F.F" + "." * 12, name="cured")
    tests = history.flaky_tests()
    assert {test["nodeid"]: test["status"] for test in tests} == {
        "m::broken": "broken",
        "m::fixed": "fixed",
        "m::both_on_one_commit": "flaky",
        "m::one_platform": "broken",
        "m::cured": "fixed",
    }
    blamed = {test["nodeid"]: test["since_commit"] for test in tests if test["since_commit"]}
    assert blamed == {"m::broken": "c3"}


def test_a_branch_that_breaks_a_test_does_not_make_it_flaky(history):
    history.add(*[report(commit) for commit in (0, 2, 4, 6)])
    history.add(*[report(commit, failed="a", branch="mine") for commit in (1, 3, 5)])
    (test,) = history.flaky_tests()
    assert test["status"] == "once"


@pytest.mark.parametrize(
    ("course", "status", "since"),
    [
        (".p.FF", "broken", "c3"),
        (".FpF..q", "fixed", None),
        (".pp", "new", "c1"),
        (".p.q", "flaky", None),
    ],
)
def test_a_fault_that_travels_between_branches_is_no_flake(history, course, status, since):
    """In `course`, "." and "F" are runs on main. Another letter is a failure on that branch."""
    for commit, mark in enumerate(course):
        if mark == ".":
            history.add(report(commit))
        elif mark == "F":
            history.add(report(commit, failed="a"))
        else:
            history.add(report(commit, failed="a", branch=mark))
    (test,) = history.flaky_tests()
    assert test["status"] == status
    assert test["since_commit"] == since


@pytest.fixture
def monorepo(history):
    """Return a history of two packages with the same node ids. Only those of billing fail."""
    (history.folder / "CODEOWNERS").write_text("/billing/ @money\n")
    for commit, failed in enumerate(["ab", "", "ab", "c", "c", "c"]):
        history.add(report(commit, failed=failed, path="billing"), report(commit, path="search"))
    return history


def test_each_package_has_its_own_tests_and_owners(monorepo):
    (test,) = monorepo.ask("show", "t.py::a")["tests"]
    assert test["runs"] == 6
    assert test["failed_builds"] == 2
    assert test["seconds_lost"] == 60
    assert test["owner"] == "@money"
    assert test["began"]["commit"] == "c0"
    assert test["distinct"] == {"no": 2}
    assert test["command"] == "cd billing && teardown-sentinel diagnose t.py::a"


def test_show_refuses_an_unknown_test(monorepo):
    result = monorepo.run("show", "t.py::absent")
    assert result.status == 2
    assert "has no test t.py::absent" in result.err


def test_the_page_puts_the_dearest_failure_first(monorepo):
    monorepo.text("html", "-o", "page.html")
    page = (monorepo.folder / "page.html").read_text()
    fix_first = page.partition("Fix first")[2]
    assert fix_first.index("t.py::c") < fix_first.index("and 1 test that fails with it")


def test_two_different_bugs_are_no_flake(history):
    history.add(*[report(commit) for commit in (0, 2, 4)])
    history.add(report(1, failed="a", exception="KeyError"))
    history.add(report(3, failed="a", exception="OSError"))
    (test,) = history.flaky_tests()
    assert test["status"] == "once"
