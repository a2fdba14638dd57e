"""No real fault ends green, in real processes. tests/unit/verdict simulates many more runs."""

import pytest
from harness import RERUNS, XDIST
from ledger_model import check_real

FLAKY = "def test_flaky(): assert not first_time()\n"
#: A conftest that makes a suite look long.
TEN_MINUTES_EACH = """
    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(call):
        report = yield
        if call.when == "call": report.duration = 600.0
        return report
"""
POLLUTED = """
    DIRT = []
    def test_a(): DIRT.append(1)
    def test_b(): assert not DIRT
"""


@pytest.mark.parametrize("seed", range(8))
def test_a_random_suite_ends_green_only_without_a_steady_fault(project, seed):
    check_real(project, seed)


def test_a_test_that_breaks_a_later_one_whenever_it_passes(project):
    project.suite("""
        USERS = []
        def test_before(): pass
        def test_login():
            assert not first_time()
            USERS.append("ada")
        def test_nobody_is_logged_in(): assert not USERS
    """)
    result = project.cli("run")
    assert result.ending == ("test-failure", 1)
    assert result.outcomes["test_login"] == "flaky"
    assert result.finding["victim"] == "test_it.py::test_nobody_is_logged_in"


def test_a_long_suite_is_replayed_and_says_for_how_long(project):
    project.conftest(TEN_MINUTES_EACH)
    project.suite(POLLUTED)
    result = project.cli("run")
    assert result.ending == ("test-failure", 1)
    assert "rerunning 2 tests to check the order, which should take about 20 min" in result.said
    assert "--replay-budget 0" in result.said


def test_a_budget_that_reaches_only_the_failure_still_checks_its_order(project):
    project.conftest(TEN_MINUTES_EACH)
    project.suite("""
        def test_before(): pass
        def test_flaky(): assert not first_time()
        def test_after(): pass
    """)
    result = project.cli("run", "--replay-budget=1500")
    assert result.ending == ("flaky", 0)
    debt = result.report["debts"][0]
    assert debt["kind"] == "failed-test"
    assert debt["state"] == "cleared"
    assert debt["replay"] == "passed"


def test_later_tests_that_do_not_fit_the_budget_are_said_to_be_unchecked(project):
    project.suite(FLAKY + "def test_after(): pass")
    result = project.cli("run", "--replay-budget=0")
    assert result.ending == ("flaky", 0)
    assert "not checked whether test_it.py::test_flaky breaks a later test" in result.said


def test_a_test_that_crashed_and_then_passed_alone_is_only_the_victim(project):
    project.suite("""
        def test_a():
            if first_time(): os.abort()
    """)
    crash = project.cli("run", "--", "--sentinel-native-stacks=off").findings[0]
    assert crash["victim"] == "test_it.py::test_a"
    assert crash["culprit"] is None


@pytest.mark.parametrize("args", [(), ("--sentinel-supervise=off",)], ids=["watched", "unwatched"])
def test_stopping_with_status_zero_excuses_no_failure(project, args):
    project.suite("""
        def test_a(): assert False
        def test_b(): pytest.exit("no GPU", returncode=0)
    """)
    result = project.run(*args)
    assert result.ending == ("interrupted", 1)
    assert result.failure() is not None


def test_stopping_with_status_zero_is_green_if_nothing_failed(project):
    project.suite("""
        def test_a(): pass
        def test_b(): pytest.exit("no GPU", returncode=0)
    """)
    assert project.run().ending == ("interrupted", 0)


@pytest.mark.parametrize(
    "source",
    [
        FLAKY,
        FLAKY + "@pytest.mark.flaky(reruns=0)\ndef test_b(): assert not first_time('b')",
        "def test_twice(): assert not (first_time('a') or first_time('b'))",
    ],
    ids=["alone", "beside another failure", "passes only in our retry"],
)
def test_the_gate_of_a_rerun_plugin_survives_our_retries(project, source):
    project.suite(source)
    result = project.cli("run", "--", *RERUNS, "1", "--fail-on-flaky")
    assert result.report["verdict"] == "gate-failure"
    assert result.status != 0


def test_a_fixture_that_fails_the_session_is_not_hidden_by_a_chance_failure(project):
    project.conftest("""
        @pytest.fixture(scope="session", autouse=True)
        def query_budget(request):
            yield
            request.session.testsfailed += 1
    """)
    project.suite(FLAKY)
    first = project.run()
    assert first.finding["culprit"]["location"] == project.line_of("+= 1", "conftest.py")


def test_an_order_dependence_stays_red_and_no_lone_pass_clears_it(project):
    project.suite(POLLUTED)
    result = project.cli("run")
    assert result.ending == ("test-failure", 1)
    assert result.finding["kind"] == "order-dependence"
    assert result.finding["culprit"]["nodeid"] == "test_it.py::test_a"
    assert project.run("--lf").ending == ("test-failure", 1)


def assert_order_was_not_checked(result):
    assert result.ending == ("flaky", 0)
    (debt,) = result.report["debts"]
    assert debt["kind"] == "failed-test"
    assert debt["state"] == "cleared"
    assert debt["replay"] == "not-checked"
    assert "Order was not checked for test_it.py::test_b" in result.said


def test_run_with_no_budget_says_that_the_order_was_not_checked(project):
    project.suite(POLLUTED)
    assert_order_was_not_checked(project.cli("run", "--replay-budget=0"))


def test_lf_says_that_the_order_was_not_checked(project):
    project.suite(POLLUTED)
    project.run()
    assert_order_was_not_checked(project.run("--lf"))


@pytest.mark.slow
def test_a_test_that_always_fails_in_a_worker(project):
    project.suite("def test_a(worker_id): assert worker_id == 'master'")
    assert project.cli("run", "--", *XDIST).ending == ("test-failure", 1)


def test_a_pass_on_other_workers_clears_nothing(project):
    project.suite("def test_a(): assert 'OLD' not in os.environ")
    on_each_worker = ("-p", "xdist", "--dist=each", "--tx=popen//env:OLD=1", "--tx=popen")
    assert project.cli("run", "--", *on_each_worker).ending == ("test-failure", 1)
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
    project.suite("""
        import warnings
        def test_flaky(): assert not first_time()
        def test_loud(): warnings.warn("old")
    """)
    project.run("--max-warnings=0")
    assert project.run("--max-warnings=0", "--lf").ending == ("gate-failure", 1)


def test_lost_coverage_is_named(project):
    project.suite("""
        def test_a():
            pass
        def test_dies(): segfault()
        def test_b(): pass
    """)
    result = project.cli("run", "--", "-p", "pytest_cov", "--cov=.", "--cov-fail-under=100")
    assert "A crash lost coverage data" in result.said


def test_a_rerun_plugins_status_stands_and_what_it_left_is_listed(project):
    project.suite("""
        def test_a():
            if first_time(): segfault()
    """)
    result = project.run(*RERUNS, "1", *XDIST)
    assert result.ending == ("flaky", 0)
    debts = {debt["kind"]: debt for debt in result.report["debts"]}
    assert debts["unseen-exit"]["state"] == "tolerated"
    assert debts["unseen-exit"]["replay"] is None
    assert "No retry has settled this" in result.said


def test_fail_on_flaky(project):
    project.suite(FLAKY)
    result = project.cli("run", "--fail-on-flaky")
    assert result.ending == ("gate-failure", 1)
    assert result.outcomes == {"test_flaky": "flaky"}
    assert result.failure() is not None


def test_run_gives_up_on_a_fixture_that_always_dies(project):
    project.suite("""
        @pytest.fixture(scope="session")
        def device(): segfault()
        @pytest.mark.parametrize("n", range(50))
        def test_a(device, n): pass
    """)
    result = project.cli("run", "--", "--sentinel-exit-code=keep")
    assert result.status == 139
    assert len(result.report["attempts"]) == 3
    assert "gave up" in result.said


def test_each_attempt_keeps_its_log(project):
    project.ini("log_file = tests.log")
    project.suite("""
        import logging
        def test_a():
            which = "first" if first_time() else "second"
            logging.error(which)
            assert which == "second"
    """)
    project.cli("run")
    assert (project.path / "tests.log").read_text().endswith(" first\n")
    assert (project.path / "tests.attempt-2.log").read_text().endswith(" second\n")


def test_a_retry_that_deletes_the_report_folder_clears_nothing_else(project):
    project.suite("""
        import shutil
        def test_bad(): assert False
        def test_dies(): segfault()
        def test_cleans(): shutil.rmtree("sentinel-reports")
    """)
    assert project.cli("run", "--retries=0").status != 0


@pytest.mark.slow
def test_an_order_dependence_that_exitfirst_hid(project):
    project.suite("""
        DIRT = []
        def test_a(): DIRT.append(1)
        def test_flaky(): assert not first_time()
        def test_b(): assert not DIRT
    """)
    result = project.cli("run", "--", "-x")
    assert result.ending == ("test-failure", 1)
    assert result.outcomes["test_b"] == "failed"


def test_a_pass_with_another_backend_clears_nothing(project):
    project.conftest("def pytest_addoption(parser): parser.addoption('--backend')")
    project.suite("def test_a(pytestconfig): assert pytestconfig.option.backend != 'old'")
    project.run("--backend=old")
    assert project.run("--backend=new", "--lf").ending == ("test-failure", 1)
