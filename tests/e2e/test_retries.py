"""One verdict across attempts: --lf, pytest-rerunfailures and `run`."""

import json
import os
import signal
import subprocess
import sys

import pytest
from formats import valid_junit
from harness import ON, RERUNS, XDIST

OTHERS = "".join(f"def test_{n}(): pass\n" for n in range(4))
FLAKY = "def test_flaky(): assert not first_time(), 'the first go'\n"
#: cause: (suite, conftest, options, plain statuses, kind, retry)
PLANTED = {
    "a test arms a crash": (
        "def test_arm(): crash_after_python()\n", "", (), (0, 139), "crash", "reproduced"
    ),
    "an import arms it": (
        "", "atexit.register(os.abort)", (), (134, 134), "crash", "reproduced"
    ),
    "a session fixture raises": (
        "@pytest.fixture(scope='session')\ndef engine():\n    yield\n    raise OSError('stuck')\n"
        "def test_user(engine): pass\n",
        "", (), (1, 0), "fixture-error", "not-exercised",
    ),
    "the threadleak gate": (
        "def test_leak(): threading.Thread(target=forever, daemon=True).start()\n",
        "", ("-p", "threadleak", "--threadleak"), (1, 1), "thread-leak", "reproduced",
    ),
}  # fmt: skip


def shell_status(result):
    return 128 - result.status if result.status < 0 else result.status


def merged_cases(path):
    return {
        case.get("name"): [child.tag for child in case]
        for case in valid_junit(path).iter("testcase")
    }


def retries(result):
    return [(finding["kind"], finding["severity"], finding["retry"]) for finding in result.findings]


@pytest.mark.parametrize("cause", PLANTED)
def test_the_founding_table_with_the_plugin(project, cause):
    suite, conftest, options, _, kind, retry = PLANTED[cause]
    project.suite(suite + OTHERS)
    project.conftest(conftest)
    assert project.run(*options, *XDIST).status != 0
    result = project.run(*options, "--lf")
    assert result.report["verdict"] == "teardown-failure"
    assert result.status != 0
    assert retries(result) == [(kind, "error", retry)]
    assert result.failure() is not None
    assert len(result.report["attempts"]) == 2


@pytest.mark.parametrize("cause", PLANTED)
def test_the_founding_table_from_junit_alone(project, cause):
    suite, conftest, options, statuses, kind, _ = PLANTED[cause]
    project.suite(suite + OTHERS)
    project.conftest(conftest)
    first = project.run(*options, *XDIST, "--junitxml=1.xml", way=())
    second = project.run(*options, "--lf", "--junitxml=2.xml", way=())
    assert (shell_status(first), shell_status(second)) == statuses
    codes = [f"--exit-code={status}" for status in statuses]
    result = project.cli("reconcile", "1.xml", "2.xml", *codes, "-o", "all.xml", "--json")
    report = json.loads(result.out)
    assert (report["verdict"], result.status) == ("teardown-failure", statuses[1] or 70)
    assert [finding["kind"] for finding in report["findings"]] == [kind]
    assert merged_cases(project.path / "all.xml")["session"] == ["failure"]


def test_a_failure_that_passes_is_flaky_with_both_outcomes(project):
    project.suite(
        FLAKY + OTHERS + "def test_writes(): pathlib.Path('out.txt').write_text(str(time.time()))"
    )
    project.run("--junitxml=first.xml")
    project.write("saved.log", "what a CI script kept")
    os.utime(project.path / "test_it.py")
    result = project.run("--lf")
    assert result.ending == ("flaky", 0)
    assert result.report["counts"] == {
        "passed": 5,
        "failed": 0,
        "flaky": 1,
        "skipped": 0,
        "not_run": 0,
    }
    attempts = result.report["tests"][0]["attempts"]
    assert [(one["attempt"], one["outcome"]) for one in attempts] == [(1, "failed"), (2, "passed")]
    assert "the first go" in attempts[0]["message"]
    assert result.failure() is None
    assert len(project.run("--lf").report["attempts"]) == 1


@pytest.mark.parametrize("change", ["code", "data", "new module", "ci job", "no --lf"])
def test_after_a_change_it_is_a_new_run(project, change):
    project.suite(FLAKY)
    project.write("data/input.txt", "1")
    ci = {"GITHUB_ACTIONS": "true", "GITHUB_JOB": "linux"}
    project.run(env=ci)
    edits = {"code": "test_it.py", "data": "data/input.txt", "new module": "helper.py"}
    if change in edits:
        with open(project.path / edits[change], "a") as file:
            file.write("\n# fixed")
    ci |= {"GITHUB_JOB": "other"} if change == "ci job" else {}
    result = project.run(*["--lf"] * (change != "no --lf"), env=ci)
    assert (result.ending, len(result.report["attempts"])) == (("passed", 0), 1)


def test_a_crash_that_does_not_return_is_flaky(project):
    project.suite("def test_arm(): first_time() and crash_after_python()\n" + OTHERS)
    project.run()
    result = project.run("--lf")
    assert result.ending == ("flaky", 0)
    assert retries(result) == [("crash", "warning", "not-reproduced")]
    assert "--lf reran every test" in result.said


def test_a_crash_that_the_retry_skipped_stands(project):
    project.suite(FLAKY + "def test_arm(): crash_after_python()")
    project.run()
    result = project.run("--lf")
    assert result.ending == ("teardown-failure", 70)
    assert retries(result) == [("crash", "error", "not-exercised")]


def test_a_retry_with_nothing_to_run_clears_nothing(project):
    project.suite("def test_arm(): crash_after_python()")
    project.run()
    assert project.run("--lf", "--lfnf=none").ending == ("teardown-failure", 5)


def test_tests_that_never_ran_are_carried_over(project):
    project.suite(FLAKY + "def test_never(): assert False")
    project.run("-x")
    result = project.run("--lf")
    assert result.outcomes == {"test_flaky": "flaky", "test_never": "not_run"}
    assert "1 test never ran in any attempt" in result.said
    assert (result.ending, result.failure() is None) == (("interrupted", 70), False)


def test_a_failure_that_the_retry_left_out_stands(project):
    project.suite(FLAKY + "def test_bad(): assert False")
    project.run()
    result = project.run("--lf", "-k", "flaky")
    assert result.ending == ("test-failure", 1)
    assert "test_bad" in result.failure().text


def test_a_gate_is_not_cleared_by_a_retry_without_it(project):
    project.suite("def unused():\n    pass\n" + OTHERS)
    project.run("-p", "pytest_cov", "--cov=.", "--cov-fail-under=100")
    assert project.run("--lf").ending == ("gate-failure", 1)


@pytest.mark.parametrize("args", [(), XDIST], ids=["serial", "xdist"])
def test_rerunfailures_keeps_every_failure(project, args):
    project.suite("""
        import unittest
        goes = iter(range(9))
        def test_third_time(): go = next(goes); assert go == 2, f"go {go}"
        def test_never(): assert False
        class TestCase(unittest.TestCase):
            def test_flaky(self): self.assertFalse(first_time())
    """)
    result = project.run(*RERUNS, "2", *args)
    assert result.outcomes == {
        "test_third_time": "flaky",
        "test_never": "failed",
        "TestCase::test_flaky": "flaky",
    }
    third, never, _ = (test["attempts"] for test in result.report["tests"])
    assert [one["message"][:20] for one in third] == [
        "AssertionError: go 0",
        "AssertionError: go 1",
        "",
    ]
    assert len(never) == 3


def test_subtests_count_as_their_test(project):
    project.suite("""
        import unittest
        class TestCase(unittest.TestCase):
            def check(self, values):
                for value in values:
                    with self.subTest(value=value): self.assertTrue(value)
            def test_good(self): self.check([1, 2, 3])
            def test_bad(self): self.check([1, 0, 0, 1])
    """)
    result = project.run()
    assert result.outcomes == {"TestCase::test_bad": "failed", "TestCase::test_good": "passed"}


def test_run_retries_resumes_and_merges(project):
    project.suite(
        FLAKY
        + "def test_bad(): assert False\ndef test_dies(): segfault()\n"
        + "def test_exits(): os._exit(0)\n"
        + "def test_once():\n    if first_time('once'): segfault()\n"
        + OTHERS
    )
    result = project.cli("run", "--retries", "2", "--", "--junitxml=own.xml")
    assert result.report["verdict"] == "aborted"
    assert result.status != 0
    died = ["failure", "rerunFailure", "rerunFailure"]
    assert merged_cases(project.reports / "merged.xml") == {
        "test_flaky": ["flakyFailure"],
        "test_once": ["flakyFailure"],
        "test_bad": [*died, "rerunFailure"],  # it ran before test_once, and so is in its replay
        **dict.fromkeys(("test_dies", "test_exits"), died),
        **{f"test_{n}": [] for n in range(4)},
    }
    assert "attempt 2: retrying 3 failed tests, resuming 6 tests that never ran" in result.out
    assert result.failure(project.path / "own.sentinel.xml") is not None
    assert merged_cases(project.path / "own.xml")["test_0"] == ["skipped"]


def test_run_resumes_even_with_no_retries(project):
    project.suite("def test_dies(): segfault()\n" + OTHERS)
    result = project.cli("run", "--retries=0", "--json")
    assert json.loads(result.out)["counts"]["passed"] == 4
    assert result.ending == ("aborted", 70)


@pytest.mark.parametrize(
    ("arm", "ending"), [("first_time() and", ("flaky", 0)), ("", ("teardown-failure", 70))]
)
def test_run_reruns_what_a_workers_crash_needs(project, arm, ending):
    project.suite(f"def test_arm(): {arm} crash_after_python()\n" + OTHERS)
    result = project.cli("run", "--", *XDIST)
    assert result.ending == ending
    first, second = result.report["attempts"]
    crashed = next(process for process in first["processes"] if process["signal"])
    assert f"rerunning {len(crashed['tests'])} tests" in result.out
    assert [process["name"] for process in second["processes"]] == ["main", crashed["name"]]


def test_run_keeps_coverage_whole(project):
    project.suite(FLAKY + "def test_other():\n    pass")
    result = project.cli("run", "--", "-p", "pytest_cov", "--cov=.", "--cov-fail-under=100")
    assert result.ending == ("flaky", 0)


def test_run_does_not_resume_what_exitfirst_left_out(project):
    project.suite("def test_bad(): assert False\n" + OTHERS)
    result = project.cli("run", "--", "-x")
    assert (result.ending, result.report["counts"]["not_run"]) == (("test-failure", 1), 4)


def test_run_with_a_flaky_import(project):
    project.suite("assert not first_time()\n" + OTHERS)
    result = project.cli("run")
    assert (result.ending, result.report["counts"]["passed"]) == (("flaky", 0), 4)


def test_run_with_more_ids_than_a_command_line_holds(project):
    project.suite("""
        def test_dies(): first_time() and segfault()
        @pytest.mark.parametrize("n", [f"{n:01500}" for n in range(1500)])
        def test_many(n): pass
    """)
    result = project.cli("run", "--", "-q")
    assert (result.ending, result.report["counts"]["passed"]) == (("flaky", 0), 1500)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_run_stops_on_ctrl_c(project, send):
    project.suite("def test_bad(): assert False\ndef test_waits(): ready(); time.sleep(999)")
    running = project.launch(sys.executable, "-m", "pytest_teardown_sentinel", "run")
    running.wait_ready()
    send(running.pid, signal.SIGINT)
    result = running.finish()
    assert (result.ending, result.err) == (("interrupted", 2), "")
    assert merged_cases(project.reports / "merged.xml")["test_bad"] == ["failure"]


def test_the_commit_comes_from_git_where_there_is_no_ci(project):
    def git(*args):
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
        return subprocess.check_output(["git", *identity, *args], cwd=project.path, text=True)

    git("init", "-qb", "topic/x")
    git("commit", "--allow-empty", "-qmone")
    git("pack-refs", "--all")
    build = project.run(way=ON).report["build"]
    assert (build["commit"], build["branch"]) == (git("rev-parse", "HEAD").strip(), "topic/x")


def test_run_when_ids_vary_between_processes(project):
    project.suite("@pytest.mark.parametrize('n', [os.getpid()])\ndef test_a(n): assert False")
    result = project.cli("run")
    assert (result.ending, "ids vary" in result.said) == (("test-failure", 1), True)


def test_run_accepts_an_empty_selection_that_a_hook_accepts(project):
    project.suite("def test_a(): pass")
    project.conftest("def pytest_sessionfinish(session): session.exitstatus = 0")
    assert project.cli("run", "--", "-k", "nothing").ending == ("no-tests", 0)


@pytest.mark.skipif(not hasattr(pytest, "Subtests"), reason="needs pytest 9")
@pytest.mark.parametrize(("skips", "verdict"), [("db", "test-failure"), ("cache", "flaky")])
def test_a_failed_subtest_that_then_skips_is_not_cleared(project, skips, verdict):
    project.suite(f"""
        def test_a(subtests):
            for name in ("db", "cache"):
                with subtests.test(name):
                    assert name != "db" or not first_time()
                    if name == {skips!r}: pytest.skip()
    """)
    assert project.cli("run").report["verdict"] == verdict
