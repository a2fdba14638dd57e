"""`reconcile` on the files of real runs. tests/unit/cli has other producers' files."""

from importlib.metadata import version

import pytest
from formats import valid_report
from harness import RERUNS
from in_process import run_command


@pytest.mark.skipif(version("pytest-rerunfailures") < "16", reason="its XML hides reruns")
def test_pytests_repeated_testcases(project):
    project.suite("""
        @pytest.fixture
        def broken():
            yield
            raise OSError
        @pytest.mark.flaky(reruns=0)
        def test_twice(broken): assert False
        def test_flaky(): assert not first_time()
        def test_ok(): pass
    """)
    project.run(*RERUNS, "1", "--junitxml=out.xml", way=())
    result = run_command(project.path, "reconcile", "out.xml", "--exit-code=1", "--json")
    outcomes = [test["outcome"] for test in valid_report(result.out)["tests"]]
    assert outcomes == ["failed", "flaky", "passed"]


def test_a_wide_fixtures_error_on_a_test_that_failed_too(project):
    project.suite("""
        @pytest.fixture(scope="session")
        def engine():
            yield
            raise OSError
        def test_a(engine): pass
        def test_z(): assert not first_time()
    """)
    project.run("--junitxml=1.xml", way=())
    project.run("--junitxml=2.xml", "--lf", way=())
    result = project.cli("reconcile", "1.xml", "2.xml", "--exit-code=1", "--exit-code=0")
    assert result.status == 70
    assert "fixture 'engine'" in result.out


def test_joining_our_reports_of_shards(project):
    project.suite("""
        def test_a(): pass
        def test_b(): crash_after_python()
    """)
    for shard in ("test_b", "test_a", "nothing"):
        project.run("-k", shard, f"--sentinel-dir={shard}")

    shards = ("test_b/report.json", "test_a", "nothing")
    result = run_command(project.path, "reconcile", *shards, "--json")
    report = valid_report(result.out)
    assert result.status == 139
    assert report["verdict"] == "teardown-failure"
    assert report["counts"]["passed"] == 2

    one_lost = run_command(project.path, "reconcile", "test_a", "lost.json")
    assert one_lost.status != 0
    assert "lost.json is missing" in one_lost.said
