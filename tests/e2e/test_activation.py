"""When the plugin switches on, and when it supervises."""

import os
import shutil
import sys

import pytest
from harness import AUTOLOAD, NO_NATIVE_STACKS, ON, PYTEST, WAYS, needs_program, only


@pytest.fixture(autouse=True)
def one_test(project):
    project.suite("def test_a(): pass")


def assert_supervised_pass(result):
    assert result.ending == ("passed", 0)
    assert result.report["supervised"]


def assert_unsupervised_pass(result):
    assert result.verdict == "passed"
    assert not result.report["supervised"]


def test_installed_but_not_named_it_loads_little_and_writes_nothing(project):
    project.conftest("""
        def pytest_unconfigure():
            print(*sys.modules)
    """)
    result = project.run(way=(), env=AUTOLOAD)
    assert result.status == 0
    assert not project.reports.exists()
    assert "pytest_teardown_sentinel.plugin" in result.out
    assert "pytest_teardown_sentinel.probe" not in result.out


def test_named_in_addopts(project):
    project.ini("addopts = -p teardown_sentinel")
    assert_supervised_pass(project.run(way=(), env=AUTOLOAD))


@pytest.mark.parametrize(
    ("variable", "value"),
    [("PYTEST_ADDOPTS", "-p teardown_sentinel"), ("PYTEST_PLUGINS", "teardown_sentinel")],
)
def test_named_in_a_variable(project, variable, value):
    assert_supervised_pass(project.run(way=(), env=AUTOLOAD | {variable: value}))


def test_named_in_one_word(project):
    assert_supervised_pass(project.run(way=["-pteardown_sentinel"], env=AUTOLOAD))


def test_the_last_mention_wins(project):
    project.ini("addopts = -p teardown_sentinel")
    result = project.run(way=("-p", "no:teardown_sentinel"))
    assert result.status == 0
    assert not project.reports.exists()


def test_pytest_plugins_says_why_it_does_nothing(project):
    project.conftest("pytest_plugins = ['teardown_sentinel']")
    result = project.run(way=(), env=AUTOLOAD)
    assert "Add -p teardown_sentinel" in result.err


def test_an_option_alone_says_why_it_does_nothing(project):
    result = project.run("--sentinel-dir=out", way=(), env=AUTOLOAD)
    assert "--sentinel-dir does not switch it on" in result.err


@pytest.mark.parametrize("mode", ["--help", "--co", "--markers", "--fixtures", "--setup-plan"])
def test_modes_that_run_no_test_write_nothing(project, mode):
    assert project.run(mode).status == 0
    assert not project.reports.exists()


def test_a_run_that_is_slow_to_start_gets_a_fresh_supervisor(project):
    """A supervisor that has forked pytest has pytest's command line, until it replaces itself."""
    project.conftest("""
        def command_line(pid):
            return pathlib.Path(f"/proc/{pid}/cmdline").read_text()

        while command_line(os.getppid()) == command_line(os.getpid()):
            time.sleep(0.05)
        atexit.register(segfault)
    """)
    result = project.run(NO_NATIVE_STACKS)
    assert result.verdict == "teardown-failure"
    assert only(result.findings)["kind"] == "crash"


@pytest.mark.parametrize(("way", "starts"), [("fork", 1), ("spawn", 2)])
def test_python_starts_a_second_time_only_if_it_cannot_fork(project, way, starts):
    project.install("sitecustomize.py", "import os; os.write(2, b'start ')")
    result = project.run(way=WAYS[way])
    assert result.err.count("start") == starts


def test_the_console_script_is_supervised(project):
    script = shutil.which("pytest", path=os.path.dirname(sys.executable))
    assert_supervised_pass(project.launch(script, *ON).finish())


def test_pdb_as_the_launcher_is_unsupervised(project):
    result = project.python("-m", "pdb", "-c", "c", "-c", "q", "-m", "pytest", *ON)
    assert_unsupervised_pass(result)


@needs_program("strace")
def test_a_traced_process_is_unsupervised(project):
    strace = ("strace", "-o", "/dev/null", "-e", "trace=none")
    assert_unsupervised_pass(project.launch(*strace, *PYTEST, *ON).finish())
