import signal

import pytest
from harness import RERUNS, XDIST, both_ways

TESTS = "".join(f"def test_{n}(): pass\n" for n in range(6))


@both_ways
def test_a_clean_run(project, way):
    project.suite(TESTS)
    result = project.run(*XDIST, way=way)
    assert result.ending == ("passed", 0)
    assert result.report["counts"]["passed"] == 6
    processes = result.report["attempts"][0]["processes"]
    assert {p["name"]: p["exit_code"] for p in processes} == {"main": 0, "gw0": 0, "gw1": 0}


def test_a_workers_exit_crash_fails_the_run(project):
    project.suite(TESTS + "def test_arm(): crash_after_python()")
    result = project.run(*XDIST)
    assert result.ending == ("teardown-failure", 70)
    assert result.finding["process"] in ("gw0", "gw1")
    assert f"worker {result.finding['process']}" in result.finding["summary"]


def test_a_workers_exit_crash_is_seen_without_a_supervisor(project):
    project.suite("def test_arm(): crash_after_python()")
    assert project.run(*XDIST, "--sentinel-supervise=off").ending == ("teardown-failure", 70)


def test_the_controllers_exit_crash_is_told_apart(project):
    project.suite(TESTS)
    project.conftest("if 'PYTEST_XDIST_WORKER' not in os.environ: crash_after_python()")
    result = project.run(*XDIST)
    assert result.ending == ("teardown-failure", -signal.SIGSEGV)
    assert result.finding["processes"] == ["main"]
    assert "controller" in result.finding["summary"]


def test_workers_that_die_alike_make_one_finding(project):
    project.suite("crash_after_python()\n" + TESTS)
    assert sorted(project.run(*XDIST).finding["processes"]) == ["gw0", "gw1"]


def test_a_replaced_worker(project):
    project.suite("def test_bad(): segfault()\n" + TESTS)
    result = project.run(*XDIST)
    assert result.ending == ("aborted", 1)
    assert result.report["counts"] == {
        "passed": 6,
        "failed": 1,
        "flaky": 0,
        "skipped": 0,
        "not_run": 0,
    }
    assert result.finding["culprit"]["nodeid"] == "test_it.py::test_bad"


def test_a_worker_that_dies_in_a_session_fixture_fails_no_test(project):
    project.suite("""
        @pytest.fixture(scope="session")
        def engine(): yield; segfault()
        def test_a(engine): pass
    """)
    result = project.run(*XDIST)
    assert result.ending == ("teardown-failure", 1)
    assert result.outcomes == {"test_a": "passed"}


def test_a_crash_that_a_rerun_survives_is_flaky(project):
    # The worker sends its rerun count without waiting, so a crash can overtake it. Read it back.
    project.suite(
        "def test_a(request):\n"
        "    assert request.config.failures_db.get_test_reruns(request.node.nodeid) == 1\n"
        "    if first_time(): segfault()\n" + TESTS
    )
    result = project.run(*XDIST, *RERUNS, "1")
    assert result.ending == ("flaky", 0)
    assert [(f["kind"], f["retry"]) for f in result.findings] == [("crash", "not-reproduced")]


def test_a_workers_late_status(project):
    project.suite("def test_a(): atexit.register(os._exit, 5)")
    result = project.run(*XDIST)
    assert result.ending == ("teardown-failure", 70)
    assert result.finding["kind"] == "status-changed"


def test_a_workers_hook_error(project):
    project.suite(TESTS)
    project.conftest("""
        def pytest_unconfigure(config):
            assert not hasattr(config, "workerinput")
    """)
    result = project.run(*XDIST)
    assert result.ending == ("teardown-failure", 70)
    assert (result.finding["kind"], result.finding["count"]) == ("hook-error", 2)


def test_a_remote_worker_reports_through_the_controller(project):
    project.suite(TESTS + "def test_bad(): assert False")
    result = project.run("-p", "xdist", "-d", "--px", "id=hub//popen", "--tx", "popen//via=hub")
    if "--px" in result.err:
        pytest.skip("this xdist has no proxy gateways")
    assert result.ending == ("test-failure", 1)
    assert result.report["counts"]["passed"] == 6
    assert "remote" in result.report["notes"][0]
