"""Runs under pytest-xdist, whose workers' exits pytest itself does not look at."""

import signal

import pytest
from harness import (
    NO_NATIVE_STACKS,
    ONE_WORKER,
    RERUNS,
    XDIST,
    blamed,
    both_ways,
    only,
    paste,
)
from suites import LEAK


def write_passing_tests(project):
    """Write six tests, which give each worker some work. They come after those of test_it.py."""
    source = """
        @pytest.mark.parametrize("n", range(6))
        def test_passes(n): pass
    """
    project.suite(source, "test_others.py")


@both_ways
def test_a_clean_run(project, way):
    write_passing_tests(project)
    result = project.run(*XDIST, way=way)
    assert result.ending == ("passed", 0)
    assert result.counts == {"passed": 6}
    processes = only(result.report["attempts"])["processes"]
    exit_codes = {process["name"]: process["exit_code"] for process in processes}
    assert exit_codes == {"main": 0, "gw0": 0, "gw1": 0}


# Exits


def test_a_workers_exit_crash_fails_the_run(project):
    write_passing_tests(project)
    project.suite("def test_arms(): crash_after_python()")
    result = project.run(*XDIST)
    assert result.ending == ("teardown-failure", 70)
    worker = only(result.finding["processes"])
    assert worker in ("gw0", "gw1")
    assert result.finding["process"] == worker
    assert f"worker {worker}" in result.finding["summary"]


def test_a_workers_exit_crash_is_seen_without_a_supervisor(project):
    project.suite("def test_arms(): crash_after_python()")
    result = project.run(*ONE_WORKER, "--sentinel-supervise=off")
    assert result.ending == ("teardown-failure", 70)


def test_the_controllers_exit_crash_is_told_apart(project):
    write_passing_tests(project)
    project.conftest("""
        if "PYTEST_XDIST_WORKER" not in os.environ:
            crash_after_python()
    """)
    result = project.run(*ONE_WORKER)
    assert result.ending == ("teardown-failure", -signal.SIGSEGV)
    assert result.finding["processes"] == ["main"]
    assert "controller" in result.finding["summary"]


def test_workers_that_die_alike_make_one_finding(project):
    write_passing_tests(project)
    project.suite("crash_after_python()")
    assert sorted(project.run(*XDIST).finding["processes"]) == ["gw0", "gw1"]


def test_a_workers_late_status(project):
    project.suite("def test_a(): atexit.register(os._exit, 5)")
    result = project.run(*ONE_WORKER)
    assert result.ending == ("teardown-failure", 70)
    assert result.finding["kind"] == "status-changed"


def test_the_same_hook_error_in_each_worker_is_one_finding(project):
    write_passing_tests(project)
    project.conftest("""
        def pytest_unconfigure(config):
            assert not hasattr(config, "workerinput")
    """)
    result = project.run(*XDIST)
    assert result.ending == ("teardown-failure", 70)
    assert result.finding["kind"] == "hook-error"
    assert result.finding["count"] == 2


def test_a_usage_error_in_the_workers_is_not_a_lack_of_tests(project):
    write_passing_tests(project)
    project.conftest("""
        def pytest_configure(config):
            if hasattr(config, "workerinput"):
                raise pytest.UsageError("no database for this worker")
    """)
    result = project.run(*ONE_WORKER, "--max-worker-restart=0")
    assert result.ending == ("usage-error", 5)


# Workers that xdist replaces


def test_a_crash_in_a_test_loses_no_other_result(project):
    write_passing_tests(project)
    project.suite("def test_bad(): segfault()")
    result = project.run(*XDIST)
    assert result.ending == ("aborted", 1)
    assert result.counts == {"passed": 6, "failed": 1}
    assert blamed(result.finding) == ("test_bad", "observed")


def test_a_worker_that_dies_in_a_session_fixture_fails_no_test(project):
    project.suite("""
        @pytest.fixture(scope="session")
        def engine():
            yield
            segfault()
        def test_a(engine): pass
    """)
    result = project.run(*ONE_WORKER, NO_NATIVE_STACKS)
    assert result.ending == ("teardown-failure", 1)
    assert result.outcomes == {"test_a": "passed"}


def test_a_crash_that_a_rerun_survives_is_flaky(project):
    write_passing_tests(project)
    project.suite("""
        def test_a(request):
            # The worker sends its rerun count without waiting, so a crash could overtake it.
            assert request.config.failures_db.get_test_reruns(request.node.nodeid) == 1
            if first_time():
                segfault()
    """)
    result = project.run(*XDIST, *RERUNS, "1", NO_NATIVE_STACKS)
    assert result.ending == ("flaky", 0)
    crash = only(result.findings)
    assert crash["kind"] == "crash"
    assert crash["retry"] == "not-reproduced"


# Remote workers


def test_a_remote_workers_results_and_leaks_come_through_the_controller(project):
    write_passing_tests(project)
    project.suite(f"""
        def test_bad(): assert False
        def test_leaks(): {LEAK}
    """)
    result = project.run("-p", "xdist", "-d", "--px", "id=hub//popen", "--tx", "popen//via=hub")
    if "--px" in result.err:
        pytest.skip("this xdist has no proxy gateways")
    assert result.ending == ("test-failure", 1)
    assert result.counts == {"passed": 7, "failed": 1}
    assert "remote" in result.report["notes"][0]
    leak = only(result.findings)
    assert leak["severity"] == "warning"
    assert blamed(leak) == ("test_leaks", "observed")


# --dist loadgroup

LOADGROUP = (*ONE_WORKER, "--dist=loadgroup")


@pytest.fixture
def group_in_ids(project):
    """Put every test in the group "db", and have its id end in "@db" under `--dist loadgroup`.

    xdist does that itself up to 3.8, so this is for later releases. A serial run has no such
    ending, and pytest accepts none on its command line.
    """
    project.conftest("""
        def pytest_itemcollected(item):
            item.add_marker(pytest.mark.xdist_group("db"))

        @pytest.hookimpl(trylast=True)
        def pytest_collection_modifyitems(config, items):
            if getattr(config.option, "loadgroup", False):
                for item in items:
                    if not item.nodeid.endswith("@db"):
                        rename(item, f"{item.nodeid}@db")

        def rename(item, nodeid):
            if hasattr(item, "_id"):  # since pytest 9.2
                item._id = item._id.parse(nodeid)
            else:
                item._nodeid = nodeid
    """)


@pytest.mark.usefixtures("group_in_ids")
class TestLoadgroup:
    def test_each_test_is_reported_once(self, project):
        project.suite(f"""
            def test_leaks(): {LEAK}
            @pytest.mark.parametrize("address", ["ann@host"])
            def test_fails(address): assert False
        """)
        result = project.run(*LOADGROUP)
        assert result.ending == ("test-failure", 1)
        assert result.outcomes == {"test_leaks@db": "passed", "test_fails[ann@host]@db": "failed"}
        assert blamed(only(result.findings)) == ("test_leaks@db", "observed")

    def test_the_next_command_repeats_a_crash_at_exit(self, project):
        project.suite("""
            def test_before(): pass
            @pytest.mark.parametrize("address", ["ann@host"])
            def test_arms(address): atexit.register(segfault)
        """)
        result = project.run(*LOADGROUP, NO_NATIVE_STACKS)
        assert result.ending == ("teardown-failure", 70)
        assert blamed(result.finding) == ("test_arms[ann@host]@db", "observed")
        assert "@db" not in result.finding["command"]

        project.reports /= "again"
        repeated = paste(project, result.finding["command"])
        assert repeated.outcomes == {"test_before": "passed", "test_arms[ann@host]": "passed"}
        assert repeated.finding["signature"] == result.finding["signature"]

    def test_the_next_command_finds_the_tests_that_it_lists_in_a_file(self, project):
        project.suite("def test_before(): pass", "test_first.py")
        project.suite("def test_arms(): atexit.register(segfault)")
        crash = project.run(*LOADGROUP, NO_NATIVE_STACKS).finding
        assert blamed(crash) == ("test_arms@db", "observed")
        assert "--sentinel-order=sentinel-reports/runs/" in crash["command"]

        project.reports /= "again"
        repeated = paste(project, crash["command"])
        assert repeated.outcomes == {"test_before": "passed", "test_arms": "passed"}
        assert repeated.finding["signature"] == crash["signature"]

    def test_run_clears_a_test_that_passes_on_a_retry(self, project):
        project.suite("""
            def test_flaky(): assert not first_time()
            def test_after(): pass
        """)
        result = project.cli("run", "--", *LOADGROUP)
        assert result.ending == ("flaky", 0)
        assert result.outcomes == {"test_flaky@db": "flaky", "test_after@db": "passed"}

    @pytest.mark.slow
    def test_run_keeps_a_test_red_that_fails_after_another(self, project):
        project.suite("""
            def test_pollutes(): os.environ["POLLUTED"] = "1"
            def test_victim(): assert "POLLUTED" not in os.environ
        """)
        result = project.cli("run", "--", *LOADGROUP)
        assert result.ending == ("test-failure", 1)
        assert result.outcomes == {"test_pollutes@db": "passed", "test_victim@db": "failed"}
        assert result.finding["kind"] == "order-dependence"
        assert result.finding["victim"] == "test_it.py::test_victim@db"

    def test_a_serial_lf_is_about_the_same_tests(self, project):
        project.suite("""
            def test_flaky(): assert not first_time()
            def test_after(): pass
        """)
        assert project.run(*LOADGROUP).ending == ("test-failure", 1)
        result = project.run("-p", "xdist", "--lf")
        assert result.ending == ("flaky", 0)
        assert result.outcomes == {"test_flaky@db": "flaky", "test_after@db": "passed"}
