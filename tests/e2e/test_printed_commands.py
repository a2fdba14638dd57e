"""The command that a report offers for checking a fix passes only once the fault has gone."""

import pytest
from harness import NO_NATIVE_STACKS, paste

CRASHES = "def test_crashes(): atexit.register(segfault)"


@pytest.fixture
def command_after(project):
    """Return a function that runs a suite beside another file, and returns its crash's command."""

    def run(source):
        project.suite("def test_other(): pass", "test_other.py")
        project.suite(source)
        return project.run(NO_NATIVE_STACKS).finding["command"]

    return run


def test_a_test_that_has_been_renamed_is_not_passed_over(project, command_after):
    command = command_after(CRASHES)
    project.suite(CRASHES.replace("test_crashes", "test_renamed"))
    result = paste(project, command)
    assert result.status == pytest.ExitCode.USAGE_ERROR
    assert "test_it.py::test_crashes" in result.err


def test_a_test_whose_id_varies_still_runs(project, command_after):
    command = command_after("""
        @pytest.mark.parametrize("key", [os.urandom(8).hex()])
        def test_crashes(key): atexit.register(segfault)
    """)
    assert "SIGSEGV" in paste(project, command).said


def test_a_repeat_of_a_repeat_makes_no_deeper_folder(project, command_after):
    said = paste(project, command_after(CRASHES)).said
    assert "--sentinel-dir=sentinel-reports/again" in said
    assert "again/again" not in said


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_list_of_tests_that_was_saved_on_windows_keeps_its_order(project, encoding):
    project.suite("""
        seen = []
        def test_second(): assert seen
        def test_unlisted(): assert False
        def test_first(): seen.append(1)
    """)
    listed = "test_it.py::test_first\r\n\r\ntest_it.py::test_second \r\n"
    (project.path / "order.txt").write_bytes(listed.encode(encoding))
    result = project.run("--sentinel-order=order.txt")
    assert result.outcomes == {"test_first": "passed", "test_second": "passed"}
