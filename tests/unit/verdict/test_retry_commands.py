"""The command that the report gives for an attempt whose tests `run` has chosen."""

import pytest

from pytest_teardown_sentinel.folder.assignments import read_assignment
from pytest_teardown_sentinel.model.options import Option
from pytest_teardown_sentinel.model.plan import Plan
from pytest_teardown_sentinel.model.report import Attempt, Case, Report
from pytest_teardown_sentinel.retry.assignments import record_assignment
from pytest_teardown_sentinel.retry.planner import NextAttempt

START = "pytest -p teardown_sentinel "
OPTIONS = [
    Option("numprocesses", ["-n4"]),
    Option("reruns", ["--reruns=2"]),
    Option("maxfail", ["-x"]),
    Option("xmlpath", ["--junitxml=out.xml"]),
]


@pytest.fixture
def command_for(tmp_path):
    def command(tests, **plan):
        report = Report(
            run_id="r",
            verdict="test-failure",
            rootdir=str(tmp_path),
            cwd=str(tmp_path),
            folder=str(tmp_path / "out"),
            attempts=[Attempt("test-failure", options=OPTIONS, program="pytest")],
            tests=[Case("u.py::b", "passed"), Case("t.py::a", "failed")],
        )
        folder = tmp_path / "out/runs/r"
        following = NextAttempt("retry", "", Plan(args=[], tests=tests, **plan))
        record_assignment(following, report, folder)
        return read_assignment(folder).command

    return command


def test_a_retry_is_serial_and_imports_every_file(command_for):
    expected = "--sentinel-dir=out/again --sentinel-order=args u.py t.py::a --reruns=2 -x"
    assert command_for(["t.py::a"]) == START + expected


def test_a_replay_is_in_a_worker_and_goes_to_the_end(command_for):
    assert command_for(["t.py::a"], worker="gw1", to_the_end=True).endswith("--reruns=2 -n1")


@pytest.mark.parametrize("tests", [[f"t.py::a[{n}]" for n in range(13)], ["t.py::a[***]"]])
def test_tests_that_cannot_be_named_are_in_a_file(command_for, tmp_path, tests):
    assert command_for(tests).startswith(START + "--sentinel-order=out/runs/r/next-attempt.txt")
    assert (tmp_path / "out/runs/r/next-attempt.txt").read_text().splitlines() == tests


def test_the_whole_command_again_needs_no_other(command_for):
    assert command_for(None) is None
