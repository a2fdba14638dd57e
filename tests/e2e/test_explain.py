import gzip
import io
import json

import pytest
from formats import SAMPLES, needs_samples

from pytest_teardown_sentinel.readers.logs import explain

GREEN = "\x1b[32m===== \x1b[1m953 passed\x1b[0m, 2 warnings in 97.31s (0:01:37) =====\x1b[0m"
EXIT = "##[error]Process completed with exit code {}."
FAILED = "\x1b[31mFAILED\x1b[0m [0.02s] tests/test_a.py::test_é[a b] - assert 0"


def log(*lines):
    return "\ufeff" + "".join(f"2026-01-02T03:04:05.0000000Z {line}\r\n" for line in lines)


@pytest.mark.parametrize(
    ("lines", "verdict"),
    [
        ([GREEN, EXIT.format(139)], "teardown-failure"),
        (
            [GREEN, "run.sh: line 3:   71 Aborted    (core dumped) pytest", EXIT.format(1)],
            "teardown-failure",
        ),
        ([FAILED, "1 failed in 2.0s", "1 passed in 0.1s", EXIT.format(134)], "teardown-failure"),
        ([GREEN, "== test session starts ==", "Fatal Python error: Segmentation fault"], "aborted"),
        ([FAILED, "== 1 failed, 5 passed in 2.0s ==", EXIT.format(139)], "test-failure"),
        (["##[error]The action 'Test' has timed out after 30 minutes."], "timeout"),
        (["Out of memory: Killed process 71 (python)", EXIT.format(137)], "out-of-memory"),
        (["curl: (6) Could not resolve host: example.invalid", EXIT.format(6)], "infra"),
        ([GREEN, EXIT.format(1)], "unknown"),
        ([GREEN], "passed"),
        (["WARNING: Retrying: Temporary failure in name resolution", GREEN], "passed"),
        (["FAILED t.py::a[x - y] - OSError: No space left on device"], "test-failure"),
        ([GREEN, "##[group]Run make docs", "Segmentation fault"], "aborted"),
        ([GREEN, "make: *** [Makefile:3: test] Error 139"], "teardown-failure"),
        ([GREEN, "py311: exit -11 (3.02 seconds) pytest"], "teardown-failure"),
        ([GREEN, "Finished: FAILURE"], "unknown"),
        ([], "unknown"),
        ([GREEN, "a: exit -11 (3 seconds) pytest", GREEN, "b: exit 0 (1 s)"], "teardown-failure"),
        ([GREEN, "a: exit 1 (3 seconds) mypy", GREEN, "b: exit 0 (1 s)"], "unknown"),
        ([GREEN, "Timeout has been exceeded", "Finished: ABORTED"], "timeout"),
        ([GREEN, "ERROR: Job failed: canceled"], "interrupted"),
        ([GREEN, "+ pytest -q b.py", "Fatal Python error: Aborted", EXIT.format(134)], "aborted"),
        (["!!!! _pytest.outcomes.Exit: db gone !!!!", GREEN], "interrupted"),
        ([GREEN, "##[error]Bash exited with code '139'."], "teardown-failure"),
        ([GREEN, "section_start:1:after_script", "Segmentation fault", "Job succeeded"], "passed"),
        (["##[group]Run pytest", GREEN], "incomplete"),
        (["##[group]Run pytest", GREEN, "Post job cleanup."], "passed"),
        (["== test session starts ==", "t.py::test_a "], "incomplete"),
        (["== test session starts ==", "t.py::test_a ", EXIT.format(137)], "aborted"),
    ],
)
def test_verdicts(lines, verdict):
    assert explain(io.BytesIO(log(*lines).encode())).verdict == verdict


@pytest.mark.parametrize(
    ("lines", "remarked"),
    [
        ([FAILED, "1 failed in 2.0s", "1 passed in 0.1s", EXIT.format(1)], True),
        ([GREEN, EXIT.format(1)], True),
        ([FAILED, "1 failed in 2.0s", "1 passed in 0.1s"], False),
        ([GREEN, FAILED, "1 failed in 2.0s", EXIT.format(1)], False),
        ([GREEN, "FAIL: test_a (suite.Case)", EXIT.format(1)], False),
        ([GREEN, "##[group]Run make docs", EXIT.format(1)], False),
    ],
)
def test_a_step_that_fails_after_a_green_run(lines, remarked):
    notes = explain(io.BytesIO(log(*lines).encode())).notes
    assert any("yet its step failed" in note for note in notes) == remarked


@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: text.encode("utf-16"),
        lambda text: text.replace(" ", "\xa0").encode(),
        lambda text: gzip.compress(text.encode()),
        lambda text: gzip.compress(text.encode())[:-9],
        lambda text: b"\xff\xc3 \x00\n" + text.encode(),
    ],
)
def test_line_captures_and_commands_across_chunks(save):
    noise = ["x" * 700_000, *["collecting ..."] * 20_000]
    text = log("+ cd src", "+----+ ", "++ pytest -q", *noise, FAILED, "+ cleanup", *noise[:99])
    result = explain(io.BytesIO(save(text)))
    assert result.failure_lines == ["FAILED [0.02s] tests/test_a.py::test_é[a b] - assert 0"]
    assert result.failure_captures == ["tests/test_a.py::test_é[a b]"]
    assert result.failure_context == ["++ pytest -q", "+ cd src"]


def test_standard_input_and_own_rules(project):
    project.write("rules", "# ours\ninfra ^GPU (\\d+) fell off the bus\n")
    text = log("GPU 3 fell off the bus", FAILED).encode()
    result = json.loads(project.cli("explain", "-", "--rules=rules", "--json", stdin=text).out)
    assert (result["verdict"], result["failure_captures"]) == ("infra", ["3"])
    project.write("rules", "infra (")
    assert "line 1: not a valid regex" in project.cli("explain", "-", "--rules=rules").err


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


def test_a_diff_is_no_command_and_a_cut_log_names_its_test():
    diff = log("+ pytest", "=== short test summary info ===", FAILED, "+ total 12", FAILED)
    assert explain(io.BytesIO(diff.encode())).failure_context == ["+ pytest"]
    cut = "10:00:07  == test session starts ==\n10:00:07  t.py::test_a PASSED\n10:00:08  t.py::b"
    assert explain(io.BytesIO(cut.encode())).notes[0].endswith("begin was t.py::b.")
