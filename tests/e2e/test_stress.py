"""`stress`: which tests it repeats, how often, and what it concludes."""

import json
import signal

import pytest
from checkouts import commit_all
from harness import paste
from searches import run_search


def stress(project, *args):
    """Return the result of `stress --json`, and its row for each test by the test's name."""
    result = run_search(project, "stress", "--json", *args)
    rows = json.loads(result.out)["tests"]
    return result, {row["nodeid"].removeprefix("test_it.py::"): row for row in rows}


def test_a_crash_at_exit_counts_as_a_failure(project):
    project.suite("""
        def test_good(): pass
        def test_bad(): atexit.register(os.abort)
    """)
    result, tests = stress(project, "test_it.py", "--runs=2")
    assert result.status == 1
    assert tests["test_good"]["failures"] == 0
    assert tests["test_bad"]["failures"] == 2
    assert tests["test_bad"]["runs"] == 2
    (failure,) = tests["test_bad"]["distinct"]
    assert paste(project, failure["command"]).status in (128 + signal.SIGABRT, -signal.SIGABRT)


def test_a_test_that_skips_proves_nothing(project):
    project.suite("def test_a(): pytest.skip()")
    result = project.cli("stress", "test_it.py::test_a", "--runs=1")
    assert result.status == 1
    assert "never ran to a result" in result.said


def test_with_no_node_id_it_takes_the_failures_of_the_latest_run(project):
    project.suite("""
        def test_good(): pass
        def test_once(): assert not first_time()
        def test_bad(): assert False
    """)
    project.run()
    result, tests = stress(project, "--runs=1")
    assert result.status == 1
    assert {name: row["failures"] for name, row in tests.items()} == {"test_once": 0, "test_bad": 1}


def test_with_no_node_id_a_green_run_is_refused(project):
    project.suite("def test_a(): pass")
    project.run()
    result = project.cli("stress")
    assert result.status == 2
    assert "no test failed in the latest run" in result.err


def test_with_no_node_id_it_keeps_the_arguments_of_the_latest_run(project):
    project.conftest("def pytest_addoption(parser): parser.addoption('--backend')")
    project.suite("def test_a(pytestconfig): assert pytestconfig.option.backend != 'old'")
    project.run("--backend=old")
    _, tests = stress(project, "--runs=1")
    assert tests["test_a"]["failures"] == 1


def test_was_runs_until_a_fault_of_that_rate_would_have_shown(project):
    project.suite("def test_a(): pass")
    result, tests = stress(project, "test_it.py", "--was=50%")
    assert result.status == 0
    # Such a fault would miss four runs 6% of the time, and five runs 3%.
    assert tests["test_a"]["runs"] == 5
    assert tests["test_a"]["failures"] == 0
    assert tests["test_a"]["rate_high"] < 0.5


@pytest.mark.parametrize("rate", ["0", "150%", "often"])
def test_was_refuses_what_is_no_rate(project, rate):
    result = project.cli("stress", "test_it.py", f"--was={rate}")
    assert result.status == 2
    assert "expected a rate such as 5% or 0.05" in result.err


def test_changed_takes_the_tests_that_are_new_or_edited(project):
    project.suite("""
        def test_same(): pass
        def test_edited(): pass
    """)
    commit_all(project)
    project.suite("""
        def test_new(): pass
        def test_same(): pass
        def test_edited(): assert 1
    """)
    _, tests = stress(project, "--changed=HEAD", "--runs=1")
    assert list(tests) == ["test_new", "test_edited"]


def test_changed_refuses_a_base_that_git_does_not_know(project):
    commit_all(project)
    result = project.cli("stress", "--changed=nowhere")
    assert result.status == 2
    assert "shallow clone" in result.err


def test_an_unknown_test_is_refused_with_the_nearest_one(project):
    project.suite("def test_it(): pass")
    result = project.cli("stress", "test_it.py::test_is")
    assert result.status == 2
    (message,) = result.err.splitlines()
    assert "is it test_it.py::test_it?" in message


@pytest.mark.slow
@pytest.mark.essential
def test_shuffle_names_the_polluter_that_the_usual_order_hides(project):
    project.suite("""
        TAX = [20]
        def test_tax(): assert TAX == [20]
        def test_broken(): assert False
        def test_free_zone(): TAX[0] = 0
    """)
    result = run_search(project, "stress", "--shuffle", "--runs=1", "--json")
    assert result.status == 1
    answer = json.loads(result.out)
    assert answer["orders"] == 2
    victim, broken = answer["tests"]
    assert victim["nodeid"] == "test_it.py::test_tax"
    assert victim["culprit"] == "test_it.py::test_free_zone"
    assert "1 failed, 1 passed" in paste(project, victim["distinct"][0]["command"]).out
    assert broken["failures"] == 2
    assert broken["culprit"] is None


def test_shuffle_is_red_for_a_crash_at_exit_in_one_order(project):
    project.suite("""
        SEEN = []
        def test_a(): SEEN.append("a")
        def test_b():
            if not SEEN:
                atexit.register(os._exit, 9)
    """)
    result = run_search(project, "stress", "--shuffle")
    assert result.status == 1
    assert "Outside the tests: 1 x " in result.said
    assert "2 tests ran in 2 orders, and none failed" in result.said
