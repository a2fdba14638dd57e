"""No real fault ends green. `benchmarks/ledger.py` plays many more of the same sequences."""

import random

import pytest
from harness import RERUNS, XDIST
from ledger_model import Simulation, Suite, check_real, check_simulated

from pytest_teardown_sentinel.analysis.debts.retries import combine
from pytest_teardown_sentinel.model.plan import Plan
from pytest_teardown_sentinel.rerun.retry.planner import Planner, conclude

FLAKY = "def test_flaky(): assert not first_time()\n"
POLLUTED = "DIRT = []\ndef test_a(): DIRT.append(1)\ndef test_b(): assert not DIRT\n"


def debts(result):
    return [(debt["kind"], debt["state"], debt["replay"]) for debt in result.report["debts"]]


def test_green_means_that_no_steady_fault_was_planted():
    assert 500 < sum(map(check_simulated, range(3_000))) < 2_500


@pytest.mark.parametrize("seed", range(8))
def test_the_same_in_real_processes(project, seed):
    check_real(project, seed)


def test_faults_that_happen_once_end_green():
    for seed in range(500):
        chance = random.Random(seed)
        suite = Suite.random(chance)
        suite.tests, suite.gate = [(act, "once") for act, _ in suite.tests], "lenient"
        world, planner = Simulation(suite, chance), Planner(1, 1e6)
        report = world.attempt(Plan(args=[]))
        while following := planner.after(report):
            following[1].previous = "earlier"
            report = combine(report, world.attempt(following[1]))
        conclude(report, planner, "auto", fail_on_flaky=False)
        assert report.exit_code == 0, (seed, suite, report.open_debts)


def test_an_order_dependence_stays_red_and_no_lone_pass_clears_it(project):
    project.suite(POLLUTED)
    result = project.cli("run")
    assert result.ending == ("test-failure", 1)
    assert (result.finding["kind"], result.finding["culprit"]) == ("order-dependence", None)
    assert project.run("--lf").ending == ("test-failure", 1)


@pytest.mark.parametrize("how", ["--replay-budget=0", "--lf"])
def test_an_order_that_was_not_checked_is_said_to_be(project, how):
    project.suite(POLLUTED)
    result = project.run() and project.run(how) if how == "--lf" else project.cli("run", how)
    assert (result.ending, debts(result)) == (
        ("flaky", 0),
        [("failed-test", "cleared", "not-checked")],
    )
    assert "Order was not checked for test_it.py::test_b" in result.said


def test_a_test_that_always_fails_in_a_worker(project):
    project.suite("def test_a(worker_id): assert worker_id == 'master'")
    assert project.cli("run", "--", *XDIST).ending == ("test-failure", 1)


def test_a_pass_on_other_workers_clears_nothing(project):
    project.suite("def test_a(): assert 'OLD' not in os.environ")
    each = ("-p", "xdist", "--dist=each", "--tx=popen//env:OLD=1", "--tx=popen")
    assert project.cli("run", "--", *each).ending == ("test-failure", 1)
    assert project.run("--lf").ending == ("test-failure", 1)


def test_a_flaky_test_that_needs_an_earlier_one(project):
    project.suite("""
        MADE = {}
        def test_make(): MADE["user"] = 1
        def test_use(): assert MADE["user"] and not first_time()
    """)
    assert project.cli("run").ending == ("flaky", 0)


@pytest.mark.skipif(pytest.version_tuple < (9, 1), reason="it has no --max-warnings")
def test_too_many_warnings_behind_a_flaky_test(project):
    project.suite(FLAKY + "import warnings\ndef test_loud(): warnings.warn('old')")
    project.run("--max-warnings=0")
    assert project.run("--max-warnings=0", "--lf").ending == ("gate-failure", 1)


def test_lost_coverage_is_named(project):
    project.suite("def test_a():\n    pass\ndef test_dies(): segfault()\ndef test_b(): pass")
    result = project.cli("run", "--", "-p", "pytest_cov", "--cov=.", "--cov-fail-under=100")
    assert "A crash lost coverage data" in result.said


def test_a_rerun_plugins_status_stands_and_what_it_left_is_listed(project):
    project.suite("def test_a(): first_time() and segfault()")
    result = project.run(*RERUNS, "1", *XDIST)
    assert result.ending == ("flaky", 0)
    assert ("unseen-exit", "tolerated", None) in debts(result)
    assert "Not cleared" in result.said


def test_fail_on_flaky(project):
    project.suite(FLAKY)
    result = project.cli("run", "--fail-on-flaky")
    assert (result.ending, result.outcomes) == (("gate-failure", 1), {"test_flaky": "flaky"})
    assert result.failure() is not None


def test_run_gives_up_on_a_fixture_that_always_dies(project):
    project.suite("""
        @pytest.fixture(scope="session")
        def device(): segfault()
        @pytest.mark.parametrize("n", range(50))
        def test_a(device, n): pass
    """)
    result = project.cli("run", "--", "--sentinel-exit-code=keep")
    assert (len(result.report["attempts"]), result.status) == (3, 139)
    assert "gave up" in result.said


def test_each_attempt_keeps_its_log(project):
    project.ini("log_file = tests.log")
    project.suite(
        "import logging\ndef test_a(): logging.error(first := first_time()); assert not first"
    )
    project.cli("run")
    logs = [(project.path / name).read_text() for name in ("tests.log", "tests.attempt-2.log")]
    assert [log.split()[-1] for log in logs] == ["True", "False"]


def test_a_retry_that_deletes_the_report_folder_clears_nothing_else(project):
    project.suite("""
        import shutil
        def test_bad(): assert False
        def test_dies(): segfault()
        def test_cleans(): shutil.rmtree("sentinel-reports")
    """)
    assert project.cli("run", "--retries=0").status != 0


def test_an_order_dependence_that_exitfirst_hid(project):
    project.suite(POLLUTED.replace("def test_b", FLAKY + "def test_b"))
    result = project.cli("run", "--", "-x")
    assert (result.ending, result.outcomes["test_b"]) == (("test-failure", 1), "failed")


def test_a_pass_with_another_backend_clears_nothing(project):
    project.conftest("def pytest_addoption(parser): parser.addoption('--backend')")
    project.suite("def test_a(pytestconfig): assert pytestconfig.option.backend != 'old'")
    project.run("--backend=old")
    assert project.run("--backend=new", "--lf").ending == ("test-failure", 1)
