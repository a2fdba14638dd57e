"""Several invocations of pytest that share one report folder."""

import os
import signal
from xml.etree import ElementTree

import pytest
from harness import KEPT_RUNS, NO_NATIVE_STACKS

JOBS = {"ci": {"GITHUB_ACTIONS": "true", "GITHUB_RUN_ID": "7"}, "tox": {"TOX_ENV_NAME": "py"}}


@pytest.fixture
def two_suites(project):
    """Write `smoke`, which passes, and `unit`, which crashes at exit and has a flaky test.

    So `--lf` passes the one test that it runs. It is red only if it is linked to the crash.
    """
    unit = """
        def test_arm(): crash_after_python()
        def test_flaky(): assert not first_time()
    """
    project.suite(unit, "unit/test_unit.py")
    project.suite("def test_smoke(): pass", "smoke/test_smoke.py")
    project.ini(f"addopts = {NO_NATIVE_STACKS}")


@pytest.mark.usefixtures("two_suites")
@pytest.mark.parametrize("env", JOBS.values(), ids=JOBS)
def test_the_top_of_the_folder_shows_each_with_the_worst_first(project, env):
    project.run("unit", env=env)
    result = project.cli("run", "--", "smoke", env=env)
    assert result.ending == ("passed", 0)
    verdicts = [invocation["verdict"] for invocation in result.report["invocations"]]
    assert verdicts == ["test-failure", "passed"]

    for name in ("summary.md", "report.html"):
        text = (project.reports / name).read_text()
        assert text.index("pytest unit") < text.index("SIGSEGV") < text.index("pytest smoke")

    unit_case, smoke_case = ElementTree.parse(project.reports / "sentinel.xml").iter("testcase")
    assert [child.tag for child in unit_case] == ["failure"]
    assert [child.tag for child in smoke_case] == []
    merged = ElementTree.parse(project.reports / "merged.xml")
    assert [suite.get("tests") for suite in merged.iter("testsuite")] == ["2", "1"]


@pytest.mark.usefixtures("two_suites")
@pytest.mark.parametrize("paths", [["unit"], []], ids=["same paths", "none"])
def test_lf_finds_its_first_attempt_among_many(project, paths):
    project.run("unit")
    smoke_run = project.reports / "runs" / project.run("smoke").report["run_id"]
    for number in range(KEPT_RUNS):
        copy = smoke_run.with_name(f"{smoke_run.name[:-6]}{number:06}")
        copy.mkdir()
        os.link(smoke_run / "run.json", copy / "run.json")
    project.run("smoke")  # which prunes the folder
    assert project.run(*paths, "--lf").ending == ("teardown-failure", 70)


@pytest.mark.usefixtures("two_suites")
def test_a_new_file_that_git_ignores_does_not_make_lf_a_new_run(project):
    project.write(".gitignore", "generated.py\n")
    project.launch("git", "init", "-q").finish()
    project.run("unit")
    project.write("generated.py", "")
    assert project.run("unit", "--lf").ending == ("teardown-failure", 70)


def test_lf_after_a_run_that_was_killed_outright(project):
    project.suite("""
        def test_flaky():
            assert not first_time()
        def test_kill():
            if not first_time("kill"):
                os.killpg(0, signal.SIGKILL)
        def test_bad():
            assert False
    """)
    assert project.run("-k", "flaky or kill").ending == ("test-failure", 1)
    assert project.run().ending == ("incomplete", -signal.SIGKILL)

    # pytest remembers only the first run's failure, but the second left `test_bad` unrun.
    result = project.run("--lf")
    assert result.ending == ("aborted", 70)
    assert result.outcomes["test_bad"] == "not_run"


@pytest.mark.usefixtures("two_suites")
def test_a_sidecar_that_a_conftest_has_placed_outlasts_a_killed_invocation(project):
    project.conftest("def pytest_configure(config): config.option.xmlpath = 'late.xml'")
    project.suite("def test_kill(): os.killpg(0, signal.SIGKILL)", "last/test_last.py")
    project.run("unit", env=JOBS["ci"])
    assert project.run("last", env=JOBS["ci"]).verdict == "incomplete"

    sidecar = ElementTree.parse(project.path / "late.sentinel.xml")
    verdicts = [failure.get("type") for failure in sidecar.iter("failure")]
    assert verdicts == ["incomplete", "test-failure"]
