"""The command after `next:` in a finding works when it is pasted."""

import json
import signal

import pytest
from harness import NO_NATIVE_STACKS, ONE_WORKER, blamed, paste
from suites import after_freeing_memory

#: A shell either becomes its last command, or reports that command's signal as a status.
SEGFAULT_STATUSES = (-signal.SIGSEGV, 128 + signal.SIGSEGV)


def test_it_repeats_the_crash_and_overwrites_nothing(project):
    """The option's value is also a test file's name, and must not be taken for a path."""
    project.ini("addopts = --junitxml=out.xml")
    project.conftest("def pytest_addoption(parser): parser.addoption('--backend')")
    project.suite("def test_a(): os.environ['ARMED'] = '1'", "test_a.py")
    project.suite("""
        def test_b(pytestconfig):
            if pytestconfig.option.backend == "test_a.py" and "ARMED" in os.environ:
                segfault()
    """)
    crash = project.run("--backend", "test_a.py", "--log-file", "log", NO_NATIVE_STACKS).finding
    outputs = [project.path / "out.xml", project.path / "log", project.reports / "report.json"]
    written_at = {path: path.stat().st_mtime_ns for path in outputs}

    assert paste(project, crash["command"]).status in SEGFAULT_STATUSES
    assert {path: path.stat().st_mtime_ns for path in outputs} == written_at


@pytest.mark.slow
def test_a_workers_crash_on_freed_memory_leads_to_the_test_that_freed_it(project):
    project.suite(after_freeing_memory("def test_reads(): read()"))
    result = project.run(*ONE_WORKER, NO_NATIVE_STACKS)
    crash = result.finding
    assert crash["victim"] == "test_it.py::test_reads"
    assert blamed(crash) == ("test_reads", "suspected")
    assert paste(project, crash["command"]).status in SEGFAULT_STATUSES

    assert result.said.endswith("teardown-sentinel bisect")
    answer = json.loads(project.cli("bisect", "--json").out)
    assert "test_it.py::test_frees" in answer["tests"]


@pytest.mark.slow
def test_bisect_finds_a_test_that_breaks_the_exit_through_a_file(project):
    """It could not if a trial saw the file as the trial before had left it."""
    project.write("settings.txt", "good")
    project.conftest("""
        def pytest_unconfigure():
            if pathlib.Path("settings.txt").read_text() != "good":
                atexit.register(os._exit, 9)
    """)
    project.suite("""
        def test_a(): pass
        def test_b(): pathlib.Path("settings.txt").write_text("")
    """)
    assert project.run().ending == ("teardown-failure", 9)
    project.write("settings.txt", "good")

    result = project.cli("bisect", "--json", env={"TMPDIR": str(project.scratch)})
    assert json.loads(result.out)["tests"] == ["test_it.py::test_b"]
    assert (project.path / "settings.txt").read_text() == "good"
