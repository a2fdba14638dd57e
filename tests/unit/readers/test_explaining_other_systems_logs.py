"""What `explain` makes of Buildkite's logs, of other systems' crashes, and of our own lines."""

import io
import textwrap
from typing import get_args

import pytest

from pytest_teardown_sentinel.model.verdicts import GREEN as GREEN_VERDICTS
from pytest_teardown_sentinel.model.verdicts import Verdict
from pytest_teardown_sentinel.readers import log_text
from pytest_teardown_sentinel.readers.log_rules import verdict_of_line
from pytest_teardown_sentinel.readers.logs import explain

START = "== test session starts =="
GREEN = "== 3 passed in 0.1s =="
FAILED = "FAILED t.py::test_a - assert 0"
RED = [START, "== FAILURES ==", "== short test summary info ==", FAILED, "== 1 failed in 0.1s =="]
STAMP = "\x1b_bk;t=1767225600000\x07"


@pytest.fixture(params=[2**18, 1], ids=["in one chunk", "a byte at a time"], autouse=True)
def chunk_size(request, monkeypatch):
    monkeypatch.setattr(log_text, "_CHUNK_BYTES", request.param)


def explain_lines(*lines, before="", after="\n"):
    text = "".join(f"{before}{line}{after}" for line in lines)
    return explain(io.BytesIO(text.encode()))


def exited(code):
    return f"##[error]Process completed with exit code {code}."


# Buildkite


def buildkite(*lines, prompt="$"):
    opening = ["~~~ Running commands", f"\x1b[90m{prompt}\x1b[0m pytest -v"]
    return explain_lines(*opening, *lines, before=STAMP, after="\r\r\n")


def agent_error(text):
    return f"\x1b[31m\N{POLICE CARS REVOLVING LIGHT} Error: {text}\x1b[0m"


def agent_status(code):
    return agent_error(f"The command exited with status {code}")


def agent_signal(description):
    return agent_error(f"The command was interrupted by a signal: signal: {description}")


HOOK = ["~~~ Running global pre-exit hook", "$ /etc/hooks/pre-exit"]


@pytest.mark.parametrize(
    ("verdict", "lines"),
    [
        ("passed", [START, GREEN, *HOOK]),
        ("test-failure", [*RED, "^^^ +++", agent_status(1), *HOOK]),
        ("teardown-failure", [START, GREEN, "^^^ +++", agent_status(139), "^^^ +++", *HOOK]),
        ("teardown-failure", [GREEN, "--- Logging error ---", agent_status(134)]),
        ("teardown-failure", [GREEN, agent_signal("segmentation fault (core dumped)")]),
        ("teardown-failure", [GREEN, agent_signal("abort trap")]),
        ("teardown-failure", [GREEN, "+++ :warning: Failed to run command, exited with 139"]),
        ("aborted", [GREEN, "--- :package: Upload", agent_status(139)]),
        ("aborted", [START, "t.py::test_a ", agent_signal("killed")]),
        ("interrupted", [START, agent_signal("terminated")]),
        ("interrupted", [START, agent_error("The command was interrupted by a signal")]),
        ("interrupted", [GREEN, "# Received cancellation signal, interrupting", agent_status(-1)]),
        ("infra", ["One or more containers never connected to the agent."]),
        ("incomplete", [START, "t.py::test_a "]),
        ("unknown", [GREEN, agent_status(1)]),
        ("unknown", [GREEN, *HOOK, agent_error("uploading artifacts: no such bucket")]),
    ],
)
def test_buildkite_verdicts(verdict, lines):
    assert buildkite(*lines).verdict == verdict


@pytest.mark.parametrize("prompt", ["$", ">"], ids=["posix", "windows"])
def test_buildkites_headers_are_no_commands_and_its_stamps_are_no_text(prompt):
    failed = f"FAILED t.py::te{STAMP}st_a"
    result = buildkite("+++ Run tests", "+ cd src", "> quoted", failed, prompt=prompt)
    assert result.failure_lines == ["FAILED t.py::test_a"]
    assert result.failure_context == ["+ cd src", f"{prompt} pytest -v"]


def test_buildkites_stamps_alone_tell_its_headers():
    assert explain_lines("+++ Run tests", FAILED, before=STAMP).failure_context == []


# Crashes


@pytest.mark.parametrize(
    "lines",
    [
        ["a.sh: line 1:  42 Bus error: 10           pytest", exited(1)],
        ["a.sh: line 1:  42 Abort trap: 6           pytest", exited(1)],
        ["a.sh: line 1:  42 Trace/BPT trap: 5       pytest", exited(1)],
        ["a.sh: line 1:  42 Illegal instruction: 4  pytest", exited(1)],
        ["a.sh: line 1:  42 Aborted                 pytest", exited(1)],
        ["Aborted"],
        ["make: *** [test] Bus error: 10"],
        ["zsh: segmentation fault  pytest"],
        ["libc++abi: terminating due to uncaught exception of type std::system_error"],
        ["==7==ERROR: AddressSanitizer: heap-use-after-free", exited(1)],
        ["Windows fatal exception: access violation", exited(1)],
        ["Windows fatal exception: code 0xc0000374"],
        [exited(138)],
        ["py312: exit -10 (3.02 seconds) pytest"],
        ["##[error]Cmd.exe exited with code '-1073740791'."],
        ['The command "pytest" exited with 139.'],
        ["nox > Command pytest failed with exit code -11"],
        ["The command '/bin/sh -c pytest' returned a non-zero code: 139"],
    ],
    ids=lambda lines: lines[0],
)
def test_a_crash_is_known_in_each_systems_words(lines):
    assert explain_lines(START, GREEN, *lines).verdict == "teardown-failure"
    assert explain_lines(START, *lines).verdict == "aborted"


@pytest.mark.parametrize(
    "lines",
    [
        [START, "Windows fatal exception: code 0x8001010d", GREEN],
        [START, GREEN, "Windows fatal exception: access violation", "Post job cleanup."],
        [START, "D-Bus error", "Aborted!", "t.py::test_a[Segmentation fault] PASSED", GREEN],
        [START, "the child gave exit status 139", GREEN],
        [START, "== PASSES ==", "__ test_a __", "-- Captured stdout call --", GREEN],
        ["__ test_a __", "-- Captured stdout call --", "== short test summary info ==", GREEN],
    ],
)
def test_what_a_green_run_has_survived_is_no_failure(lines):
    assert explain_lines(*lines).verdict == "passed"


def test_status_138_is_no_crash_on_linux():
    lines = [START, "platform linux -- Python 3.12.1", GREEN, exited(138)]
    assert explain_lines(*lines).verdict == "unknown"


# Commands

QUOTED = {
    "git diff": """
        --- a/run.sh
        +++ b/run.sh
        @@ -1,3 +1,4 @@
         steps

        -old
        + python new.py
        + echo Segmentation fault
    """,
    "unittest": """
        ERROR: test_a (suite.Case.test_a)
        + make all
        Ran 1 test in 0.1s
    """,
    "difflib": """
        - total 10
        ?        ^
        + total 12
        ?        ^
        + tax 2
    """,
    "the end of a hunk": "-old\n+ new\n+newer\n+ newest",
    "a changed command": "- pytest -q\n+ pytest -x",
    "only added lines": "AssertionError: 'a' != 'a b'\n  a\n+ rm b\n+ c\n\nmore",
    "added to nothing": "AssertionError: [] != ['b']\n+ b",
    "values": "+ ['tea', 'jam']\n+ {'a': 1}\n+ x = 1\n+ f(x)\n+   indented\n+ six==1.16",
    "an exception group": "+ Exception Group Traceback (most recent call last):",
    "a message in a group": "Traceback\n    | ValueError: x\n+ y",
    "advice": "ImportError: install it with:\n$ pip install shop",
    "pytest-timeout": "++++++ Timeout ++++++",
    "a crash in a test's output": "== FAILURES ==\nSegmentation fault\n+ rm a\n1 failed in 1s",
    "an inner run": f"""
        == FAILURES ==
        -- Captured stdout call --
        {START}
        {GREEN}
        + rm a
        1 failed in 1s
    """,
}


@pytest.mark.parametrize("text", QUOTED.values(), ids=QUOTED)
@pytest.mark.parametrize("before", ["", "2026-01-02T03:04:05.0000000Z ", "10:00:07  ", STAMP])
def test_no_line_of_a_diff_or_a_traceback_is_a_command(text, before):
    quoted = textwrap.dedent(text).strip().splitlines()
    last = "teardown-sentinel: teardown-failure"
    result = explain_lines("+ ./check", *quoted, "+ exit 1", last, before=before, after="\r\n")
    assert result.failure_context == ["+ exit 1", "+ ./check"]


@pytest.mark.parametrize(
    "lines",
    [
        ["Traceback (most recent call last):", "ValueError: no", "+ clean_up now"],
        ["AssertionError: no", "+ ./clean_up"],
        ["-rw-r--r-- 1 me me 0 a.txt", "+ clean_up"],
        ["AssertionError: 'a' != 'b'", "- a", "+ b", "", "+ clean_up"],
        ["@@ -1 +1 @@", "-a", "+b", "+ clean_up"],
        ["- generated xml file: a.xml -", "+ clean_up"],
        ["  Downloading shop", "+ clean_up"],
        ["+++ dirname a.sh"],
        ["+ '[' -n a ']'"],
        ["+ [[ a == b ]]"],
        ["+ (( n = 1 ))"],
        ["+ test a = b"],
        ["+ FLAGS+=(-x)"],
        ["+ . env/bin/activate"],
        ["+ g++ a.cpp"],
        ["+ $HOME/bin/check"],
    ],
    ids=lambda lines: lines[-1],
)
def test_a_traced_command_is_one(lines):
    assert explain_lines(*lines, FAILED).failure_context == [lines[-1]]


# Logs that are cut

FAILING_SESSION = [
    START,
    "t.py::test_a FAILED [3.0s] [100%]",
    "=== FAILURES ===",
    "___ test_a ___",
    "Traceback (most recent call last):",
    "RuntimeError: Process 0 timed out after 3 seconds",
    "--- Captured stdout call ---",
    "Got exit code 1",
    "=== short test summary info ===",
    FAILED,
    "!!! stopping after 1 failures !!!",
    "=== 1 failed in 3.0s ===",
]


def test_any_part_of_a_log_that_has_the_failures_heading_is_a_test_failure():
    for start in range(3):
        for end in range(3, len(FAILING_SESSION) + 1):
            assert explain_lines(*FAILING_SESSION[start:end]).verdict == "test-failure"


@pytest.mark.parametrize(
    ("start", "end", "name"), [(0, 2, "t.py::test_a"), (0, 6, "t.py::test_a"), (2, 6, "test_a")]
)
def test_a_cut_log_names_the_failed_test_as_well_as_it_can(start, end, name):
    result = explain_lines(*FAILING_SESSION[start:end])
    assert (result.verdict, result.failure_captures) == ("test-failure", [name])


def test_a_log_that_begins_inside_a_failure_is_a_test_failure():
    assert explain_lines(*FAILING_SESSION[4:8]).verdict == "test-failure"


def test_the_right_half_of_a_summary_is_not_green():
    assert explain_lines(" 11 passed in 3.0s =====").verdict == "unknown"


def test_a_crash_after_a_failed_test_is_still_a_crash():
    assert explain_lines(*FAILING_SESSION[:2], "t.py::test_b ", exited(137)).verdict == "aborted"


# Our own lines

FIRST = "teardown-sentinel: attempt 1: running pytest"
RETRY = ["teardown-sentinel: attempt 2: retrying 1 failed test", START, GREEN]
FLAKY_REPORT = [
    "==== teardown-sentinel: flaky ====",
    "Something failed, and then passed on unchanged code. (1 flaky, 2 passed; 2",
    "attempts; exit status 0)",
    "WARNING crash: its process ended with",
    "  exit status 139",
    "Full report: sentinel-reports/report.html",
]
FLAKY = "teardown-sentinel: flaky (1 flaky; 2 attempts; exit status 0)"
FLAKY_RUN = [
    FIRST,
    *RED,
    "teardown-sentinel: test-failure, clean exit",
    *RETRY,
    *FLAKY_REPORT,
    FLAKY,
]
CRASH = ["Fatal Python error: Aborted", "==== teardown-sentinel: teardown-failure ===="]


@pytest.mark.parametrize("verdict", get_args(Verdict))
@pytest.mark.parametrize("form", ["==== {} ====", "{}", "{}, clean exit", "{} (no tests)", "## {}"])
def test_each_of_our_verdicts_is_known(verdict, form):
    line = form.format(f"teardown-sentinel: {verdict}")
    assert explain_lines(START, line).verdict == verdict
    assert verdict_of_line(line) == (None if verdict in GREEN_VERDICTS else verdict)


@pytest.mark.parametrize(
    ("verdict", "lines"),
    [
        ("flaky", FLAKY_RUN),
        ("flaky", [*FLAKY_RUN, "Job succeeded"]),
        ("flaky", [*FLAKY_RUN, "+ teardown-sentinel report", *FLAKY_REPORT[:3]]),
        ("flaky", [FIRST, START, GREEN, *CRASH, *RETRY, FLAKY]),
        ("flaky", [*RED, exited(1), "+ pytest --lf", START, GREEN, *FLAKY_REPORT]),
        ("quarantined", [*RED, "==== teardown-sentinel: quarantined ===="]),
        ("test-failure", [*RED, *FLAKY_RUN]),
        ("test-failure", [*FLAKY_RUN, *RED]),
        ("test-failure", [*RED, *RED, START, GREEN, *FLAKY_REPORT]),
        ("test-failure", [*RED, START, GREEN, "teardown-sentinel: passed, clean exit"]),
        ("test-failure", [*FLAKY_RUN, *RED, "+ teardown-sentinel report", *FLAKY_REPORT]),
        ("test-failure", [FIRST, *RED, *RETRY]),
        (
            "test-failure",
            [
                FIRST,
                START,
                "teardown-sentinel: aborted",
                *RED,
                "teardown-sentinel: test-failure (1 failed)",
            ],
        ),
        ("gate-failure", [FIRST, *RED, *RETRY, "teardown-sentinel: gate-failure (1 flaky)"]),
        ("aborted", [*RED, "==== teardown-sentinel: aborted ====", exited(70)]),
        ("aborted", ["teardown-sentinel: aborted", *FLAKY_RUN]),
        ("aborted", [START, GREEN, "teardown-sentinel: passed, clean exit", exited(139)]),
        ("teardown-failure", [GREEN, "teardown-sentinel: passed, exit not watched", exited(139)]),
        ("timeout", [START, "teardown-sentinel: interrupted", "Timeout has been exceeded"]),
        ("passed", [START, "teardown-sentinel: no-tests", START, GREEN]),
        ("unknown", [*FLAKY_RUN, "+ make docs", exited(2)]),
    ],
)
def test_our_verdict_stands_for_its_own_run_and_no_other(verdict, lines):
    assert explain_lines(*lines).verdict == verdict


def test_a_retried_run_is_flaky_wherever_its_start_is_cut_off():
    for start in range(len(FLAKY_RUN)):
        assert explain_lines(*FLAKY_RUN[start:]).verdict == "flaky"


def test_a_verdict_in_a_tests_captured_output_is_not_the_jobs():
    inner = ["-- Captured stdout call --", START, GREEN, "teardown-sentinel: aborted"]
    assert explain_lines(*RED[:2], *inner, *RED[2:]).verdict == "test-failure"
