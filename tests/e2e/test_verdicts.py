"""Each verdict and exit-code rule, on real processes."""

import signal
from typing import NamedTuple

import pytest
from harness import NO_NATIVE_STACKS, ONE_WORKER, RERUNS, XDIST, blamed, both_ways, only

EXIT_CRASH = """
    def test_a(): pass
    def test_b(): crash_after_python()
"""


# Ordinary runs


@both_ways
def test_a_clean_run_says_one_line(project, way):
    project.suite("""
        def test_a(): pass
        def test_b(): pytest.skip("no")
    """)
    result = project.run(way=way)
    assert result.ending == ("passed", 0)
    assert result.report["supervised"]
    assert result.outcomes == {"test_a": "passed", "test_b": "skipped"}
    assert result.failure() is None
    *_, pytests_line, our_line = result.out.splitlines()
    assert "1 passed, 1 skipped" in pytests_line
    assert our_line == "teardown-sentinel: passed, clean exit"
    assert result.err == ""


def test_a_quiet_clean_run_says_nothing(project):
    project.suite("def test_a(): pass")
    result = project.run("-q")
    assert result.ending == ("passed", 0)
    assert "sentinel" not in result.out


def test_an_ordinary_failure_leaves_the_sidecar_green(project):
    project.suite("def test_a(): assert 1 == 2")
    result = project.run()
    assert result.ending == ("test-failure", 1)
    assert result.failure() is None
    assert result.report["tests"][0]["attempts"][0]["message"] == "assert 1 == 2"


class PlainRun(NamedTuple):
    """A suite, pytest's arguments, and how the run must end."""

    source: str
    verdict: str
    status: int
    args: tuple[str, ...] = ()


FAILS_THEN_PASSES = """
    def test_a(): assert False
    def test_b(): pass
"""
FAILS_ONCE = "def test_a(): assert not first_time()"
FAILS_ONCE_THEN_SKIPS = """
    def test_a():
        assert not first_time()
        pytest.skip()
"""
XFAILS_IN_A_WIDE_TEARDOWN = """
    @pytest.fixture(scope="module")
    def resource():
        yield
        pytest.xfail()
    def test_a(resource): pass
"""
OUTLASTS_THE_SESSION = """
    def test_a(): time.sleep(0.1)
    def test_b(): pass
"""
PLAIN_RUNS = {
    "no tests": PlainRun("", "no-tests", 5),
    "unknown option": PlainRun("", "usage-error", 4, args=("--no-such-option",)),
    "missing file": PlainRun("", "usage-error", 4, args=("missing.py",)),
    "failed import": PlainRun("import missing", "test-failure", 2),
    "failed import in workers": PlainRun("import missing", "test-failure", 1, args=XDIST),
    "pytest.exit": PlainRun("def test_a(): pytest.exit('enough')", "interrupted", 2),
    "pytest.exit with 0": PlainRun("def test_a(): pytest.exit('enough', 0)", "interrupted", 0),
    "exitfirst": PlainRun(FAILS_THEN_PASSES, "test-failure", 1, args=("-x",)),
    "exitfirst in workers": PlainRun(FAILS_THEN_PASSES, "test-failure", 2, args=("-x", *XDIST)),
    "stepwise": PlainRun(FAILS_THEN_PASSES, "test-failure", 2, args=("--sw",)),
    "a rerun passes": PlainRun(FAILS_ONCE, "flaky", 0, args=(*RERUNS, "1")),
    "a rerun skips": PlainRun(FAILS_ONCE_THEN_SKIPS, "passed", 0, args=(*RERUNS, "1")),
    "xfail in a teardown": PlainRun(XFAILS_IN_A_WIDE_TEARDOWN, "passed", 0),
    "a duplicate is no retry": PlainRun(
        FAILS_ONCE, "test-failure", 1, args=("--keep-duplicates", "test_it.py", "test_it.py")
    ),
    "session timeout": PlainRun(
        OUTLASTS_THE_SESSION, "interrupted", 1, args=("-p", "timeout", "--session-timeout=0.01")
    ),
}


@pytest.mark.parametrize("run", PLAIN_RUNS.values(), ids=PLAIN_RUNS)
def test_endings_that_need_no_finding(project, run):
    project.suite(run.source)
    result = project.run(*run.args)
    assert result.ending == (run.verdict, run.status)
    assert result.findings == []


def test_a_plugin_that_cannot_import_the_settings_is_a_fault_in_the_set_up(project):
    plugin = """
        import importlib
        def pytest_configure(): importlib.import_module("shop.settings")
    """
    project.install("framework_plugin.py", plugin)
    result = project.run("-p", "framework_plugin")
    assert "fault in the set-up" in result.said
    assert "authors" not in result.said


def test_a_broken_conftest_is_a_usage_error(project):
    project.conftest("import missing")
    assert project.run().ending == ("usage-error", 4)


# The exit


@both_ways
def test_a_crash_after_the_last_test(project, way):
    project.suite(EXIT_CRASH)
    result = project.run(way=way)
    assert result.ending == ("teardown-failure", -signal.SIGSEGV)
    assert result.report["exit_code"] == 139
    assert result.counts == {"passed": 2}
    attempt = only(result.report["attempts"])
    assert attempt["pytest_exit_code"] == 0
    process = only(attempt["processes"])
    assert process["name"] == "main"
    assert process["signal"] == "SIGSEGV"
    assert result.failure().get("type") == "teardown-failure"
    assert "SIGSEGV" in result.failure().text
    assert "teardown-sentinel: teardown-failure" in result.out


def test_a_failed_test_does_not_hide_an_exit_crash(project):
    project.suite("""
        def test_a(): crash_after_python()
        def test_b(): assert False
    """)
    result = project.run(NO_NATIVE_STACKS)
    assert result.ending == ("test-failure", -signal.SIGSEGV)
    assert result.finding["kind"] == "crash"
    assert result.failure().get("type") == "test-failure"


def test_os_exit_with_the_same_status_is_only_a_note(project):
    project.suite("def test_a(): pass")
    project.conftest("def pytest_sessionfinish(exitstatus): os._exit(exitstatus)")
    result = project.run()
    assert result.ending == ("passed", 0)
    assert only(result.notes)["kind"] == "early-exit"


def test_atexit_cannot_turn_failed_tests_green(project):
    project.suite("""
        def test_a(): atexit.register(os._exit, 0)
        def test_b(): assert False
    """)
    result = project.run()
    assert result.ending == ("test-failure", 1)
    assert result.finding["kind"] == "status-changed"


# Hooks

HOOKS_THAT_SET_STATUS_9 = {
    "assignment": "def pytest_sessionfinish(session): session.exitstatus = 9",
    "pytest.exit": "def pytest_sessionfinish(): pytest.exit('policy', returncode=9)",
    "wrapper": """
        @pytest.hookimpl(wrapper=True)
        def pytest_sessionfinish(session):
            yield
            session.exitstatus = 9
    """,
    "terminal summary": """
        def pytest_terminal_summary(terminalreporter):
            terminalreporter._session.exitstatus = 9
    """,
}


@pytest.mark.parametrize("hook", HOOKS_THAT_SET_STATUS_9.values(), ids=HOOKS_THAT_SET_STATUS_9)
def test_a_hook_that_sets_the_status_is_named_and_never_tolerated(project, hook):
    project.suite("def test_a(): pass")
    project.conftest(hook)
    result = project.run("--sentinel-exit-code=0")
    assert result.ending == ("teardown-failure", 9)
    assert result.finding["kind"] == "status-changed"
    assert "of conftest.py" in result.finding["summary"]
    assert result.finding["culprit"]["location"] == "conftest.py:2"


def test_a_hook_may_forgive_an_empty_selection(project):
    project.conftest("def pytest_sessionfinish(session): session.exitstatus = 0")
    result = project.run()
    assert result.ending == ("no-tests", 0)
    assert result.failure() is None


def test_a_status_that_nothing_explains_is_never_passed(project):
    project.suite("def test_a(request): request.session.testsfailed += 1")
    assert project.run().ending == ("teardown-failure", 1)


@pytest.mark.parametrize(
    "hook", ["pytest_sessionfinish", "pytest_terminal_summary", "pytest_unconfigure"]
)
def test_a_hook_that_raises_after_the_tests_is_named(project, hook):
    project.suite("def test_a(): pass")
    plugin = f"""
        def {hook}():
            raise OSError("no route")
    """
    project.write("uploader.py", plugin)
    result = project.run("-p", "uploader")
    assert result.ending == ("teardown-failure", 1)
    assert result.finding["summary"] == f"{hook} of uploader raised OSError: no route"
    assert result.finding["culprit"]["location"] == project.line_of("raise", "uploader.py")


@pytest.mark.parametrize("hook", ["pytest_sessionstart", "pytest_runtest_logfinish"])
def test_a_hook_that_raises_earlier_aborts_the_run(project, hook):
    project.suite("def test_a(): pass")
    project.conftest(f"def {hook}(): raise KeyError('x')")
    result = project.run()
    assert result.ending == ("aborted", 3)
    assert f"{hook} of conftest.py" in result.finding["summary"]


# Fixtures


@pytest.mark.parametrize("scope", ["class", "module", "session"])
@pytest.mark.parametrize(
    ("mark", "args", "statuses"),
    [
        pytest.param("", (), [1], id="plain"),
        pytest.param("@pytest.mark.xfail", (), [70], id="xfail"),
        # Some releases of pytest-rerunfailures swallow the error, and then the status is ours.
        pytest.param("", (*RERUNS, "1"), [1, 70], id="reruns"),
    ],
)
def test_a_wide_fixtures_error_is_its_own(project, scope, mark, args, statuses):
    project.suite(f"""
        @pytest.fixture(scope="{scope}")
        def engine():
            yield
            raise RuntimeError("did not stop")
        class TestIt:
            def test_user(self, engine): pass
            {mark}
            def test_last(self): pass
    """)
    result = project.run(*args)
    assert result.verdict == "teardown-failure"
    assert result.status in statuses
    assert result.counts == {"passed": 2}
    assert blamed(result.finding) == ("engine", "observed")
    assert result.finding["culprit"]["location"] == project.line_of("raise")
    assert result.finding["tests"] == ["test_it.py::TestIt::test_user"]


def test_a_function_fixtures_error_is_the_tests_even_beside_a_wide_one(project):
    project.suite("""
        @pytest.fixture(scope="session")
        def wide():
            yield
            raise OSError("wide")
        @pytest.fixture
        def narrow(wide):
            yield
            raise OSError("narrow")
        def test_a(narrow): pass
    """)
    result = project.run()
    assert result.ending == ("test-failure", 1)
    assert result.finding["culprit"]["fixture"] == "wide"


def test_the_fixture_that_raised_is_blamed_and_not_the_one_it_depends_on(project):
    project.suite("""
        @pytest.fixture(scope="session", params=[1, 2])
        def base():
            yield
        @pytest.fixture(scope="session")
        def derived(base):
            yield
            raise OSError
        def test_a(derived): pass
    """)
    assert project.run().finding["culprit"]["fixture"] == "derived"


def test_fixtures_of_one_name_are_different_faults(project):
    project.suite("""
        class TestA:
            @pytest.fixture(scope="class")
            def database(self):
                yield
                raise OSError
            def test(self, database): pass
        class TestB:
            @pytest.fixture(scope="class")
            def database(self):
                yield
                raise OSError
            def test(self, database): pass
    """)
    findings = project.run("-Wignore").findings
    assert [finding["kind"] for finding in findings] == ["fixture-error", "fixture-error"]


def test_a_crash_in_a_fixture_keeps_the_result_that_reruns_held_back(project):
    project.suite("""
        @pytest.fixture(scope="session")
        def engine():
            yield
            segfault()
        def test_a(engine): pass
    """)
    result = project.run(*RERUNS, "1", NO_NATIVE_STACKS)
    assert result.verdict == "teardown-failure"
    assert result.outcomes == {"test_a": "passed"}
    assert result.finding["culprit"]["fixture"] == "engine"


# Gates

LEAVES_A_LINE_UNCOVERED = """
    def unused():
        return 1
    def test_a(): pass
"""
WARNS = """
    import warnings
    def test_a(): warnings.warn("old")
"""


@pytest.mark.parametrize(
    ("source", "args", "status", "word"),
    [
        (
            LEAVES_A_LINE_UNCOVERED,
            ("-ppytest_cov", "--cov=.", "--cov-fail-under=100"),
            1,
            "Coverage",
        ),
        (FAILS_ONCE, (*RERUNS, "1", "--fail-on-flaky"), 7, "rerun"),
        (WARNS, ("--max-warnings=0",), 6, "warnings"),
    ],
    ids=["coverage", "flaky", "warnings"],
)
def test_a_gate_keeps_its_status_and_is_never_tolerated(project, source, args, status, word):
    project.suite(source)
    result = project.run(*args, "--sentinel-exit-code=0")
    if "unrecognized arguments" in result.err:
        pytest.skip("this version does not have that gate")
    assert result.ending == ("gate-failure", status)
    assert result.finding["kind"] == "gate"
    assert word in result.finding["summary"]


# --sentinel-exit-code


@pytest.mark.parametrize(
    ("policy", "args", "status"),
    [
        pytest.param("keep", (), -signal.SIGSEGV, id="keep"),
        pytest.param("keep", ONE_WORKER, 0, id="keep in a worker"),
        pytest.param("42", (), 42, id="42"),
        pytest.param("0", (), 0, id="0"),
    ],
)
def test_a_policy_sets_the_status_of_a_teardown_failure(project, policy, args, status):
    project.suite(EXIT_CRASH)
    result = project.run(f"--sentinel-exit-code={policy}", NO_NATIVE_STACKS, *args)
    assert result.ending == ("teardown-failure", status)
    assert result.failure() is not None


def test_tolerating_teardown_failures_does_not_tolerate_a_lost_test(project):
    project.suite("def test_a(): os._exit(0)")
    assert project.run("--sentinel-exit-code=0").ending == ("aborted", 70)
