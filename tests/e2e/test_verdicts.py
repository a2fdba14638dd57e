"""Each verdict and exit-code rule, on real processes."""

import signal

import pytest
from harness import RERUNS, XDIST, blamed, both_ways

EXIT_CRASH = """
    def test_a(): pass
    def test_b(): crash_after_python()
"""
BROKEN_FIXTURE = """
    @pytest.fixture(scope="{scope}")
    def engine():
        yield
        raise RuntimeError("did not stop")
    class TestIt:
        def test_user(self, engine): pass
        {mark}
        def test_last(self): pass
"""


@both_ways
def test_a_clean_run_says_one_line(project, way):
    project.suite("def test_a(): pass\ndef test_b(): pytest.skip('no')")
    result = project.run(way=way)
    assert result.ending == ("passed", 0)
    assert result.report["supervised"]
    assert result.outcomes == {"test_a": "passed", "test_b": "skipped"}
    assert result.failure() is None
    *_, summary, ours = result.out.splitlines()
    assert "1 passed, 1 skipped" in summary
    assert ours == "teardown-sentinel: passed, clean exit"
    assert result.err == ""


def test_a_quiet_clean_run_says_nothing(project):
    project.suite("def test_a(): pass")
    assert "sentinel" not in project.run("-q").out


@both_ways
def test_a_crash_after_the_last_test(project, way):
    project.suite(EXIT_CRASH)
    result = project.run(way=way)
    assert result.ending == ("teardown-failure", -signal.SIGSEGV)
    assert result.report["exit_code"] == 139
    assert result.report["counts"]["passed"] == 2
    (attempt,) = result.report["attempts"]
    assert attempt["pytest_exit_code"] == 0
    assert [(p["name"], p["signal"]) for p in attempt["processes"]] == [("main", "SIGSEGV")]
    assert result.failure().get("type") == "teardown-failure"
    assert "SIGSEGV" in result.failure().text
    assert "teardown-sentinel: teardown-failure" in result.out


def test_an_ordinary_failure_leaves_the_sidecar_green(project):
    project.suite("def test_a(): assert 1 == 2")
    result = project.run()
    assert result.ending == ("test-failure", 1)
    assert result.failure() is None
    assert result.report["tests"][0]["attempts"][0]["message"] == "assert 1 == 2"


def test_a_failed_test_does_not_hide_an_exit_crash(project):
    project.suite(EXIT_CRASH + "    def test_c(): assert False")
    result = project.run()
    assert result.ending == ("test-failure", -signal.SIGSEGV)
    assert result.finding["kind"] == "crash"
    assert result.failure().get("type") == "test-failure"


@pytest.mark.parametrize(
    ("source", "conftest", "verdict", "phase"),
    [
        ("def test_a(): pass", "segfault()", "aborted", "startup"),
        ("segfault()", "", "aborted", "collection"),
        ("@pytest.fixture\ndef f(): segfault()\ndef test_a(f): pass", "", "aborted", "setup"),
        ("def test_a(): segfault()", "", "aborted", "call"),
        ("def test_a(request): request.addfinalizer(segfault)", "", "aborted", "teardown"),
        (
            "@pytest.fixture\ndef f(): yield; segfault()\ndef test_a(f): pass",
            "",
            "aborted",
            "fixture-teardown",
        ),
        (
            "@pytest.fixture(scope='session')\ndef f(): yield; segfault()\ndef test_a(f): pass",
            "",
            "teardown-failure",
            "fixture-teardown",
        ),
        (
            "def test_a(): pass",
            "def pytest_sessionfinish(): segfault()",
            "teardown-failure",
            "session-finish",
        ),
        (
            "def test_a(): pass",
            "def pytest_unconfigure(): segfault()",
            "teardown-failure",
            "unconfigure",
        ),
        (
            "def late(): threading.main_thread().join(); segfault()\n"
            "def test_a(): threading.Thread(target=late).start()",
            "",
            "teardown-failure",
            "thread-join",
        ),
        ("def test_a(): atexit.register(segfault)", "", "teardown-failure", "atexit"),
        (
            "class Late:\n def __del__(self, crash=ctypes.pythonapi.abort): crash()\n"
            "def test_a(): sys.late = Late()",
            "",
            "teardown-failure",
            "finalize",
        ),
    ],
)
def test_the_phase_of_a_crash(project, source, conftest, verdict, phase):
    project.suite(source)
    project.conftest(conftest)
    result = project.run()
    assert result.report["verdict"] == verdict
    assert (result.finding["kind"], result.finding["phase"]) == ("crash", phase)
    assert result.status < 0


def test_a_crash_in_a_fixture_keeps_the_result_that_reruns_held_back(project):
    project.suite("""
        @pytest.fixture(scope="session")
        def engine(): yield; segfault()
        def test_a(engine): pass
    """)
    result = project.run(*RERUNS, "1")
    assert result.report["verdict"] == "teardown-failure"
    assert result.outcomes == {"test_a": "passed"}
    assert result.finding["culprit"]["fixture"] == "engine"


def test_os_exit_zero_mid_run(project):
    project.suite("""
        def test_a(): pass
        def test_b(): os._exit(0)
        def test_c(): assert False
    """)
    result = project.run()
    assert result.ending == ("aborted", 70)
    assert result.outcomes == {"test_a": "passed", "test_b": "failed", "test_c": "not_run"}
    assert (result.finding["kind"], blamed(result.finding)) == (
        "early-exit",
        ("test_b", "observed"),
    )
    assert result.finding["culprit"]["location"] == project.line_of("os._exit")
    assert "Never ran (1): test_it.py::test_c" in result.said


def test_os_exit_from_another_thread_does_not_accuse_the_running_test(project):
    project.suite("""
        go = threading.Event()
        def test_a(): threading.Thread(target=lambda: (go.wait(), os._exit(3))).start()
        def test_innocent(): go.set(); forever()
    """)
    result = project.run()
    assert result.ending == ("aborted", 3)
    assert blamed(result.finding)[0] != "test_innocent"


def test_os_exit_with_the_same_status_is_only_a_note(project):
    project.suite("def test_a(): pass")
    project.conftest("def pytest_sessionfinish(exitstatus): os._exit(exitstatus)")
    result = project.run()
    assert result.ending == ("passed", 0)
    assert [note["kind"] for note in result.notes] == ["early-exit"]


def test_atexit_cannot_turn_failed_tests_green(project):
    project.suite("def test_a(): atexit.register(os._exit, 0)\ndef test_b(): assert False")
    result = project.run()
    assert result.ending == ("test-failure", 1)
    assert result.finding["kind"] == "status-changed"


def test_a_failed_flush_at_exit(project):
    project.suite("""
        class Stream:
            def write(self, text): pass
        def test_a(): sys.stderr = Stream()
    """)
    result = project.run("-s")
    assert result.ending == ("teardown-failure", 120)
    assert "flush" in result.finding["summary"]


@pytest.mark.parametrize(
    "hook",
    [
        "def pytest_sessionfinish(session): session.exitstatus = 9",
        "def pytest_sessionfinish(): pytest.exit('policy', returncode=9)",
        "@pytest.hookimpl(wrapper=True)\ndef pytest_sessionfinish(session):\n"
        "    yield\n    session.exitstatus = 9",
        "def pytest_terminal_summary(terminalreporter): terminalreporter._session.exitstatus = 9",
    ],
)
def test_a_hook_that_sets_the_status_is_named(project, hook):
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


@pytest.mark.parametrize("hook", ["sessionfinish", "terminal_summary", "unconfigure"])
def test_a_hook_that_raises_is_named(project, hook):
    project.suite("def test_a(): pass")
    project.write("uploader.py", f"def pytest_{hook}():\n    raise OSError('no route')")
    result = project.run("-p", "uploader")
    assert result.ending == ("teardown-failure", 1)
    assert result.finding["summary"] == f"pytest_{hook} of uploader raised OSError: no route"
    assert result.finding["culprit"]["location"] == "uploader.py:2"


@pytest.mark.parametrize("hook", ["sessionstart", "runtest_logfinish"])
def test_an_internal_error_aborts(project, hook):
    project.suite("def test_a(): pass")
    project.conftest(f"def pytest_{hook}(): raise KeyError('x')")
    result = project.run()
    assert result.ending == ("aborted", 3)
    assert f"pytest_{hook} of conftest.py" in result.finding["summary"]


@pytest.mark.parametrize("scope", ["class", "module", "session"])
@pytest.mark.parametrize(
    ("mark", "args", "status"),
    [("", (), 1), ("@pytest.mark.xfail", (), 70), ("", (*RERUNS, "1"), None)],
    ids=["plain", "xfail", "reruns"],
)
def test_a_wide_fixtures_error_is_its_own(project, scope, mark, args, status):
    project.suite(BROKEN_FIXTURE.format(scope=scope, mark=mark))
    result = project.run(*args)
    assert result.report["verdict"] == "teardown-failure"
    assert result.status in ((status,) if status else (1, 70))  # by rerunfailures' version
    assert set(result.outcomes.values()) == {"passed"}
    assert blamed(result.finding) == ("engine", "observed")
    assert result.finding["culprit"]["location"] == project.line_of("raise")
    assert result.finding["tests"] == ["test_it.py::TestIt::test_user"]


def test_a_function_fixtures_error_is_the_tests_even_beside_a_wide_one(project):
    project.suite("""
        @pytest.fixture(scope="session")
        def wide(): yield; raise OSError("wide")
        @pytest.fixture
        def narrow(wide): yield; raise OSError("narrow")
        def test_a(narrow): pass
    """)
    result = project.run()
    assert result.ending == ("test-failure", 1)
    assert result.finding["culprit"]["fixture"] == "wide"


def test_the_fixture_that_raised_is_blamed_and_not_the_one_it_depends_on(project):
    project.suite("""
        @pytest.fixture(scope="session", params=[1, 2])
        def base(): yield
        @pytest.fixture(scope="session")
        def derived(base): yield; raise OSError
        def test_a(derived): pass
    """)
    assert project.run().finding["culprit"]["fixture"] == "derived"


def test_pytest_timeout_ends_the_process(project):
    project.suite("def test_a(): forever()\ndef test_b(): pass")
    result = project.run("-p", "timeout", "--timeout=0.2", "--timeout-method=thread")
    assert result.ending == ("aborted", 1)
    assert (result.finding["kind"], result.finding["victim"]) == ("timeout", "test_it.py::test_a")


def test_sigkill_is_not_called_out_of_memory_without_evidence(project):
    project.suite("def test_a(): os.kill(os.getpid(), signal.SIGKILL)")
    result = project.run()
    assert result.ending == ("aborted", -signal.SIGKILL)
    assert result.finding["kind"] == "killed"
    assert "memory" not in result.said


@pytest.mark.parametrize(
    ("source", "args", "ending"),
    [
        ("", (), ("no-tests", 5)),
        ("", ("--no-such-option",), ("usage-error", 4)),
        ("", ("missing.py",), ("usage-error", 4)),
        ("import missing", (), ("test-failure", 2)),
        ("import missing", XDIST, ("test-failure", 1)),
        ("def test_a(): pytest.exit('enough')", (), ("interrupted", 2)),
        ("def test_a(): pytest.exit('enough', 0)", (), ("interrupted", 0)),
        ("def test_a(): assert 0\ndef test_b(): pass", ("-x",), ("test-failure", 1)),
        ("def test_a(): assert 0\ndef test_b(): pass", ("--sw",), ("test-failure", 2)),
        ("def test_a(): assert 0\ndef test_b(): pass", ("-x", *XDIST), ("test-failure", 2)),
        ("def test_a(): assert not first_time()", (*RERUNS, "1"), ("flaky", 0)),
        ("def test_a(): assert not first_time(); pytest.skip()", (*RERUNS, "1"), ("passed", 0)),
        (
            "@pytest.fixture(scope='module')\ndef f(): yield; pytest.xfail()\ndef test_a(f): pass",
            (),
            ("passed", 0),
        ),
        (
            "def test_a(): assert not first_time()",
            ("--keep-duplicates", "test_it.py", "test_it.py"),
            ("test-failure", 1),
        ),
        (
            "def test_a(): time.sleep(0.1)\ndef test_b(): pass",
            ("-p", "timeout", "--session-timeout=0.01"),
            ("interrupted", 1),
        ),
    ],
)
def test_endings_that_need_no_finding(project, source, args, ending):
    project.suite(source)
    result = project.run(*args)
    assert result.ending == ending
    assert result.findings == []


def test_a_broken_conftest_is_a_usage_error(project):
    project.conftest("import missing")
    assert project.run().ending == ("usage-error", 4)


@pytest.mark.parametrize(
    ("args", "status", "words"),
    [
        (("-p", "pytest_cov", "--cov=.", "--cov-fail-under=100"), 1, "Coverage"),
        ((*RERUNS, "1", "--fail-on-flaky"), 7, "rerun"),
        (("--max-warnings=0",), 6, "warnings"),
    ],
)
def test_gates(project, args, status, words):
    project.suite(f"""
        import warnings
        def unused():
            return 1
        def test_a():
            warnings.warn("old")
            assert {status} != 7 or not first_time()
    """)
    result = project.run(*args, "--sentinel-exit-code=0")
    if "unrecognized arguments" in result.err:
        pytest.skip("this version does not have that gate")
    assert result.ending == ("gate-failure", status)
    assert result.finding["kind"] == "gate"
    assert words in result.finding["summary"]


@pytest.mark.parametrize(
    ("policy", "args", "status"),
    [("keep", XDIST, 0), ("keep", (), -signal.SIGSEGV), ("42", (), 42), ("0", (), 0)],
)
def test_exit_code_policies(project, policy, args, status):
    project.suite(EXIT_CRASH)
    result = project.run(f"--sentinel-exit-code={policy}", *args)
    assert result.ending == ("teardown-failure", status)
    assert result.failure() is not None


def test_tolerating_teardown_failures_does_not_tolerate_a_lost_test(project):
    project.suite("def test_a(): os._exit(0)")
    assert project.run("--sentinel-exit-code=0").ending == ("aborted", 70)


def test_fixtures_of_one_name_are_different_faults(project):
    one = "@pytest.fixture(scope='class')\n def db(self): yield; 1 / 0\n def test(self, db): pass\n"
    project.suite(f"class TestA:\n {one}class TestB:\n {one}")
    assert len(project.run("-Wignore").findings) == 2
