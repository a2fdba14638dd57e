"""What `explain` makes of a CI job's log."""

import gzip
import io
import sys

import pytest
from formats import SAMPLES, needs_samples
from in_process import check_command, run_command

from pytest_teardown_sentinel.readers.logs import explain

START = "== test session starts =="
GREEN = "\x1b[32m===== \x1b[1m953 passed\x1b[0m, 2 warnings in 97.31s (0:01:37) =====\x1b[0m"
FAILED = "\x1b[31mFAILED\x1b[0m [0.02s] tests/test_a.py::test_é[a b] - assert 0"
GREEN_ON_RETRY = [FAILED, "1 failed in 2.0s", "1 passed in 0.1s"]


def exited(code):
    return f"##[error]Process completed with exit code {code}."


def github_log(*lines):
    """Return the lines as GitHub Actions saves them."""
    stamped = [f"2026-01-02T03:04:05.0000000Z {line}\r\n" for line in lines]
    return "\ufeff" + "".join(stamped)


def explain_text(text):
    return explain(io.BytesIO(text.encode()))


@pytest.mark.parametrize(
    ("verdict", "lines"),
    [
        ("passed", [GREEN]),
        ("passed", ["WARNING: Retrying: Temporary failure in name resolution", GREEN]),
        ("passed", [GREEN, "section_start:1:after_script", "Segmentation fault", "Job succeeded"]),
        ("passed", ["##[group]Run pytest", GREEN, "Post job cleanup."]),
        ("teardown-failure", [GREEN, exited(139)]),
        (
            "teardown-failure",
            [GREEN, "run.sh: line 3:   71 Aborted    (core dumped) pytest", exited(1)],
        ),
        ("teardown-failure", [*GREEN_ON_RETRY, exited(134)]),
        ("teardown-failure", [GREEN, "make: *** [Makefile:3: test] Error 139"]),
        ("teardown-failure", [GREEN, "py311: exit -11 (3.02 seconds) pytest"]),
        ("teardown-failure", [GREEN, "a: exit -11 (3 seconds) pytest", GREEN, "b: exit 0 (1 s)"]),
        ("teardown-failure", [GREEN, "##[error]Bash exited with code '139'."]),
        ("test-failure", [FAILED, "== 1 failed, 5 passed in 2.0s ==", exited(139)]),
        ("test-failure", ["FAILED t.py::a[x - y] - OSError: No space left on device"]),
        ("aborted", [GREEN, START, "Fatal Python error: Segmentation fault"]),
        ("aborted", [GREEN, "##[group]Run make docs", "Segmentation fault"]),
        ("aborted", [GREEN, "+ pytest -q b.py", "Fatal Python error: Aborted", exited(134)]),
        ("aborted", [START, "t.py::test_a ", exited(137)]),
        ("timeout", ["##[error]The action 'Test' has timed out after 30 minutes."]),
        ("timeout", [GREEN, "Timeout has been exceeded", "Finished: ABORTED"]),
        ("out-of-memory", ["Out of memory: Killed process 71 (python)", exited(137)]),
        ("infra", ["curl: (6) Could not resolve host: example.invalid", exited(6)]),
        ("interrupted", [GREEN, "ERROR: Job failed: canceled"]),
        ("interrupted", ["!!!! _pytest.outcomes.Exit: db gone !!!!", GREEN]),
        ("incomplete", ["##[group]Run pytest", GREEN]),
        ("incomplete", [START, "t.py::test_a "]),
        ("unknown", []),
        ("unknown", [GREEN, exited(1)]),
        ("unknown", [GREEN, "Finished: FAILURE"]),
        ("unknown", [GREEN, "a: exit 1 (3 seconds) mypy", GREEN, "b: exit 0 (1 s)"]),
    ],
)
def test_verdicts(verdict, lines):
    assert explain_text(github_log(*lines)).verdict == verdict


@pytest.mark.parametrize("lines", [[GREEN], GREEN_ON_RETRY], ids=["green", "green on retry"])
def test_a_step_that_fails_after_a_green_run_gets_a_note(lines):
    notes = explain_text(github_log(*lines, exited(1))).notes
    assert "yet its step failed" in " ".join(notes)


@pytest.mark.parametrize(
    "lines",
    [
        GREEN_ON_RETRY,
        [GREEN, FAILED, "1 failed in 2.0s", exited(1)],
        [GREEN, "FAIL: test_a (suite.Case)", exited(1)],
        [GREEN, "##[group]Run make docs", exited(1)],
    ],
    ids=["the step passed", "a later run failed", "unittest failed", "another step failed"],
)
def test_any_other_step_gets_no_such_note(lines):
    notes = explain_text(github_log(*lines)).notes
    assert "yet its step failed" not in " ".join(notes)


WAYS_TO_SAVE = {
    "utf-8": str.encode,
    "utf-16": lambda text: text.encode("utf-16"),
    "copied from a browser": lambda text: text.replace(" ", "\xa0").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "gzip, cut off": lambda text: gzip.compress(text.encode())[:-9],
    "after binary noise": lambda text: b"\xff\xc3 \x00\n" + text.encode(),
}


@pytest.mark.parametrize("save", WAYS_TO_SAVE.values(), ids=WAYS_TO_SAVE)
def test_the_failing_line_and_its_commands_are_found_across_chunks(save):
    noise = ["x" * 700_000, *["collecting ..."] * 20_000]
    commands = ["+ cd src", "+----+ ", "++ pytest -q"]
    text = github_log(*commands, *noise, FAILED, "+ cleanup", *noise[:99])
    result = explain(io.BytesIO(save(text)))
    assert result.failure_lines == ["FAILED [0.02s] tests/test_a.py::test_é[a b] - assert 0"]
    assert result.failure_captures == ["tests/test_a.py::test_é[a b]"]
    assert result.failure_context == ["++ pytest -q", "+ cd src"]


def test_a_line_of_a_diff_is_no_command():
    text = github_log("+ pytest", "=== short test summary info ===", FAILED, "+ total 12", FAILED)
    assert explain_text(text).failure_context == ["+ pytest"]


def test_a_log_that_is_cut_off_names_the_last_test_to_begin():
    text = f"10:00:07  {START}\n10:00:07  t.py::test_a PASSED\n10:00:08  t.py::b"
    assert explain_text(text).notes[0].endswith("begin was t.py::b.")


def test_the_users_rules_come_first_and_the_log_may_be_standard_input(tmp_path, monkeypatch):
    (tmp_path / "rules").write_text("# ours\ninfra ^GPU (\\d+) fell off the bus\n")
    log = github_log("GPU 3 fell off the bus", FAILED)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(log.encode())))
    answer = check_command(tmp_path, "explain", "-", "--rules=rules", "--json").json
    assert answer["verdict"] == "infra"
    assert answer["failure_captures"] == ["3"]


def test_a_bad_rule_is_refused_with_its_line(tmp_path):
    (tmp_path / "rules").write_text("infra (")
    result = run_command(tmp_path, "explain", "-", "--rules=rules")
    assert result.status == 2
    assert "line 1: not a valid regex" in result.err


@needs_samples
@pytest.mark.parametrize(
    ("name", "verdict"),
    [
        ("pytest_failure", "test-failure"),
        ("unittest_failed_consistently", "test-failure"),
        ("gha_cancellation_shutdown", "infra"),
        ("test_file_timeout", "timeout"),
    ],
)
def test_public_samples(name, verdict):
    with open(SAMPLES / f"ci/pytorch-{name}.log", "rb") as stream:
        assert explain(stream).verdict == verdict


@pytest.mark.parametrize(("count", "is_cut"), [(5, False), (6, True)])
def test_a_list_of_commands_that_is_cut_says_so(tmp_path, count, is_cut):
    (tmp_path / "log").write_text(github_log(*["+ make"] * count, FAILED), encoding="utf-8")
    assert ("and earlier commands" in run_command(tmp_path, "explain", "log").out) is is_cut
