"""One verdict across attempts: --lf, pytest-rerunfailures and `run`."""

import json
import os
import signal
import sys
import textwrap
from dataclasses import dataclass

import pytest
from checkouts import git
from formats import valid_junit
from harness import RERUNS, XDIST
from in_process import run_command

FOUR_PASSING = "".join(f"def test_{number}(): pass\n" for number in range(4))
FLAKY = "def test_flaky(): assert not first_time(), 'the first go'\n"
ALWAYS_CRASHES_AT_EXIT = "def test_arm(): crash_after_python()\n"
CRASHES_AT_EXIT_ONCE = "def test_arm():\n    if first_time(): crash_after_python()\n"
ON_GITHUB = {"GITHUB_ACTIONS": "true", "GITHUB_JOB": "linux"}


@dataclass(kw_only=True)
class Fault:
    """A way for `pytest -n2 || pytest --lf` to go wrong although every test passes."""

    tests: str = ""
    conftest: str = ""
    options: tuple[str, ...] = ()
    #: The status of each of the two runs without the plugin.
    plain_statuses: list[int]
    #: The kind of the finding, and what the retry shows of it.
    kind: str
    retry: str

    def plant(self, project):
        project.suite(textwrap.dedent(self.tests) + FOUR_PASSING)
        project.conftest(self.conftest)


FAULTS = {
    "a test arms a crash": Fault(
        tests=ALWAYS_CRASHES_AT_EXIT,
        plain_statuses=[0, 139],
        kind="crash",
        retry="reproduced",
    ),
    "an import arms a crash": Fault(
        conftest="atexit.register(os.abort)",
        plain_statuses=[134, 134],
        kind="crash",
        retry="reproduced",
    ),
    "a session fixture raises": Fault(
        tests="""
            @pytest.fixture(scope="session")
            def engine():
                yield
                raise OSError("stuck")
            def test_user(engine): pass
        """,
        plain_statuses=[1, 0],
        kind="fixture-error",
        retry="not-exercised",
    ),
    "the threadleak gate": Fault(
        tests="def test_leak(): threading.Thread(target=forever, daemon=True).start()\n",
        options=("-p", "threadleak", "--threadleak"),
        plain_statuses=[1, 1],
        kind="thread-leak",
        retry="reproduced",
    ),
}


def shell_status(result):
    """Return the status that a shell would see, which is 128 + N after signal N."""
    if result.status < 0:
        return 128 - result.status
    return result.status


def junit_children(path):
    """Return the tags inside each testcase of a JUnit file, by the case's name."""
    return {
        case.get("name"): [child.tag for child in case]
        for case in valid_junit(path).iter("testcase")
    }


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_a_fault_outside_the_tests_survives_lf(project, fault):
    fault.plant(project)
    assert project.run(*fault.options, *XDIST).status != 0
    result = project.run(*fault.options, "--lf")
    assert result.report["verdict"] == "teardown-failure"
    assert result.status != 0
    assert len(result.report["attempts"]) == 2
    (finding,) = result.findings
    assert finding["kind"] == fault.kind
    assert finding["severity"] == "error"
    assert finding["retry"] == fault.retry
    assert result.failure() is not None


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_reconcile_finds_such_a_fault_from_junit_alone(project, fault):
    fault.plant(project)
    first = project.run(*fault.options, *XDIST, "--junitxml=1.xml", way=())
    second = project.run(*fault.options, "--lf", "--junitxml=2.xml", way=())
    assert [shell_status(first), shell_status(second)] == fault.plain_statuses

    exit_codes = [f"--exit-code={status}" for status in fault.plain_statuses]
    args = ("1.xml", "2.xml", *exit_codes, "-o", "all.xml", "--json")
    result = run_command(project.path, "reconcile", *args)
    assert result.json["verdict"] == "teardown-failure"
    assert result.status == (shell_status(second) or 70)
    assert [finding["kind"] for finding in result.json["findings"]] == [fault.kind]
    assert junit_children(project.path / "all.xml")["session"] == ["failure"]


def test_a_failure_that_passes_is_flaky_with_both_outcomes(project):
    writes_output = "def test_writes(): pathlib.Path('out.txt').write_text(str(time.time()))"
    project.suite(FLAKY + FOUR_PASSING + writes_output)
    project.run("--junitxml=first.xml")
    # Neither of these is an edit, which would make the next run a new one.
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
    first, second = result.report["tests"][0]["attempts"]
    assert first["attempt"] == 1
    assert first["outcome"] == "failed"
    assert "the first go" in first["message"]
    assert second["attempt"] == 2
    assert second["outcome"] == "passed"
    assert result.failure() is None

    after_a_green_run = project.run("--lf")
    assert len(after_a_green_run.report["attempts"]) == 1


@pytest.fixture
def failed_once(project):
    """Return a project whose only test has failed in a CI job, and will pass from now on."""
    project.suite(FLAKY)
    project.write("data/input.txt", "1")
    project.run(env=ON_GITHUB)
    return project


def assert_is_a_new_run(result):
    assert result.ending == ("passed", 0)
    assert len(result.report["attempts"]) == 1


def test_after_an_edit_to_an_editable_dependency_lf_is_a_new_run(project, tmp_path_factory):
    checkout = tmp_path_factory.mktemp("dependency")
    (checkout / "prices.py").write_text("TAX = 0")
    project.ini(f"pythonpath = {checkout.as_posix()}")
    project.suite("import prices\ndef test_a(): assert prices.TAX")
    assert project.run().verdict == "test-failure"
    (checkout / "prices.py").write_text("TAX = 20")
    assert project.run("--lf").ending == ("passed", 0)


@pytest.mark.parametrize("edited", ["test_it.py", "data/input.txt", "new_module.py"])
def test_after_an_edit_lf_is_a_new_run(failed_once, edited):
    with open(failed_once.path / edited, "a") as file:
        file.write("\n# fixed")
    assert_is_a_new_run(failed_once.run("--lf", env=ON_GITHUB))


def test_in_another_ci_job_lf_is_a_new_run(failed_once):
    assert_is_a_new_run(failed_once.run("--lf", env=ON_GITHUB | {"GITHUB_JOB": "other"}))


def test_without_lf_it_is_a_new_run(failed_once):
    assert_is_a_new_run(failed_once.run(env=ON_GITHUB))


def test_a_crash_that_does_not_return_is_flaky(project):
    project.suite(CRASHES_AT_EXIT_ONCE + FOUR_PASSING)
    project.run()
    result = project.run("--lf")
    assert result.ending == ("flaky", 0)
    (finding,) = result.findings
    assert finding["kind"] == "crash"
    assert finding["severity"] == "warning"
    assert finding["retry"] == "not-reproduced"
    assert "--lf reran every test" in result.said


def test_a_crash_that_the_retry_skipped_stands(project):
    project.suite(FLAKY + ALWAYS_CRASHES_AT_EXIT)
    project.run()
    result = project.run("--lf")
    assert result.ending == ("teardown-failure", 70)
    (finding,) = result.findings
    assert finding["kind"] == "crash"
    assert finding["severity"] == "error"
    assert finding["retry"] == "not-exercised"


def test_a_retry_with_nothing_to_run_clears_nothing(project):
    project.suite(ALWAYS_CRASHES_AT_EXIT)
    project.run()
    assert project.run("--lf", "--lfnf=none").ending == ("teardown-failure", 5)


def test_tests_that_never_ran_are_carried_over(project):
    project.suite(FLAKY + "def test_never(): assert False")
    project.run("-x")
    result = project.run("--lf")
    assert result.outcomes == {"test_flaky": "flaky", "test_never": "not_run"}
    assert "1 test never ran in any attempt" in result.said
    assert result.ending == ("interrupted", 70)
    assert result.failure() is not None


def test_a_failure_that_the_retry_left_out_stands(project):
    project.suite(FLAKY + "def test_bad(): assert False")
    project.run()
    result = project.run("--lf", "-k", "flaky")
    assert result.ending == ("test-failure", 1)
    assert "test_bad" in result.failure().text


def test_a_gate_is_not_cleared_by_a_retry_without_it(project):
    project.suite("def unused():\n    pass\n" + FOUR_PASSING)
    project.run("-p", "pytest_cov", "--cov=.", "--cov-fail-under=100")
    assert project.run("--lf").ending == ("gate-failure", 1)


@pytest.mark.parametrize("args", [(), XDIST], ids=["serial", "xdist"])
def test_rerunfailures_keeps_every_failure(project, args):
    project.suite("""
        import unittest
        goes = iter(range(9))
        def test_third_time():
            go = next(goes)
            assert go == 2, f"go {go}"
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
    third_time, never, _ = result.report["tests"]
    first, second, third = third_time["attempts"]
    assert first["message"].startswith("AssertionError: go 0")
    assert second["message"].startswith("AssertionError: go 1")
    assert third["message"] == ""
    assert len(never["attempts"]) == 3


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
    going_wrong = """
        def test_flaky(): assert not first_time()
        def test_bad(): assert False
        def test_dies(): segfault()
        def test_exits(): os._exit(0)
        def test_dies_once():
            if first_time("once"): segfault()
    """
    project.suite(textwrap.dedent(going_wrong) + FOUR_PASSING)
    result = project.cli("run", "--retries", "2", "--", "--junitxml=own.xml")
    assert result.report["verdict"] == "aborted"
    assert result.status != 0
    assert junit_children(project.reports / "merged.xml") == {
        "test_flaky": ["flakyFailure"],
        # It ran before test_dies_once, and so runs a fourth time in the replay of that test.
        "test_bad": ["failure", "rerunFailure", "rerunFailure", "rerunFailure"],
        "test_dies": ["failure", "rerunFailure", "rerunFailure"],
        "test_exits": ["failure", "rerunFailure", "rerunFailure"],
        "test_dies_once": ["flakyFailure"],
        "test_0": [],
        "test_1": [],
        "test_2": [],
        "test_3": [],
    }
    assert "attempt 2: retrying 3 failed tests, resuming 6 tests that never ran" in result.out
    assert result.failure(project.path / "own.sentinel.xml") is not None
    assert junit_children(project.path / "own.xml")["test_0"] == ["skipped"]


def test_run_resumes_even_with_no_retries(project):
    project.suite("def test_dies(): segfault()\n" + FOUR_PASSING)
    result = project.cli("run", "--retries=0", "--json")
    assert json.loads(result.out)["counts"]["passed"] == 4
    assert result.ending == ("aborted", 70)


@pytest.mark.parametrize(
    ("crash", "ending"),
    [(CRASHES_AT_EXIT_ONCE, ("flaky", 0)), (ALWAYS_CRASHES_AT_EXIT, ("teardown-failure", 70))],
    ids=["once", "always"],
)
def test_run_reruns_what_a_workers_crash_needs(project, crash, ending):
    project.suite(crash + FOUR_PASSING)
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
    project.suite("def test_bad(): assert False\n" + FOUR_PASSING)
    result = project.cli("run", "--", "-x")
    assert result.ending == ("test-failure", 1)
    assert result.report["counts"]["not_run"] == 4


def test_run_with_a_flaky_import(project):
    project.suite("assert not first_time()\n" + FOUR_PASSING)
    result = project.cli("run")
    assert result.ending == ("flaky", 0)
    assert result.report["counts"]["passed"] == 4


@pytest.mark.slow
def test_run_with_more_ids_than_a_command_line_holds(project):
    project.suite("""
        def test_dies():
            if first_time(): segfault()
        @pytest.mark.parametrize("n", [f"{n:01500}" for n in range(1500)])
        def test_many(n): pass
    """)
    result = project.cli("run", "--", "-q")
    assert result.ending == ("flaky", 0)
    assert result.report["counts"]["passed"] == 1500


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["command", "group"])
def test_run_stops_on_ctrl_c(project, send):
    project.suite("""
        def test_bad(): assert False
        def test_waits():
            ready()
            time.sleep(999)
    """)
    running = project.launch(sys.executable, "-m", "pytest_teardown_sentinel", "run")
    running.wait_ready()
    send(running.pid, signal.SIGINT)
    result = running.finish()
    assert result.ending == ("interrupted", 2)
    assert result.err == ""
    assert junit_children(project.reports / "merged.xml")["test_bad"] == ["failure"]


def test_the_commit_comes_from_git_where_there_is_no_ci(project):
    git(project, "init", "-qb", "topic/x")
    git(project, "commit", "--allow-empty", "-qm", "first")
    git(project, "pack-refs", "--all")
    build = project.run().report["build"]
    assert build["commit"] == git(project, "rev-parse", "HEAD").strip()
    assert build["branch"] == "topic/x"


def test_run_when_ids_vary_between_processes(project):
    project.suite("""
        @pytest.mark.parametrize("pid", [os.getpid()])
        def test_a(pid): assert False
    """)
    result = project.cli("run")
    assert result.ending == ("test-failure", 1)
    assert "ids vary" in result.said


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


@pytest.mark.parametrize(
    ("option", "outcomes", "note"),
    [
        ("--retry-on=^Timeout", {"test_a": "flaky", "test_b": "failed"}, "no --retry-on matches"),
        ("--max-retried=1", {"test_a": "failed", "test_b": "failed"}, "than --max-retried (1)"),
    ],
)
def test_run_retries_only_what_its_policy_allows(project, option, outcomes, note):
    project.suite("""
        def test_a():
            if first_time("a"): raise TimeoutError("no answer")
        def test_b(): assert not first_time("b")
    """)
    result = project.cli("run", "--replay-budget=0", option)
    assert result.ending == ("test-failure", 1)
    assert result.outcomes == outcomes
    assert note in result.said


def test_retry_on_must_match_every_failure_of_a_test(project):
    project.suite("""
        @pytest.fixture
        def table():
            yield
            assert not first_time("teardown")
        def test_a(table):
            if first_time("call"): raise TimeoutError("no answer")
    """)
    result = project.cli("run", "--retry-on=Timeout")
    assert result.ending == ("test-failure", 1)
    assert "no --retry-on matches" in result.said


def test_a_hypothesis_test_must_pass_on_the_input_that_failed(project):
    project.suite("""
        from hypothesis import given, settings, stateful, strategies
        IS_FIRST_ATTEMPT = first_time()
        forgetful = settings(database=None, derandomize=False, max_examples=3, deadline=None)

        @forgetful
        @given(strategies.booleans())
        def test_property(flag): assert not IS_FIRST_ATTEMPT

        def test_helper(): test_property()

        class Machine(stateful.RuleBasedStateMachine):
            @stateful.rule()
            def step(self): assert not IS_FIRST_ATTEMPT
        TestMachine = Machine.TestCase
        TestMachine.settings = forgetful

        @settings(forgetful, derandomize=True)
        @given(strategies.booleans())
        def test_same_inputs(flag): assert not IS_FIRST_ATTEMPT
    """)
    outcomes = project.cli("run").outcomes
    assert outcomes.pop("test_same_inputs") == "flaky"
    assert list(outcomes.values()) == ["failed", "failed", "failed"]
