"""Which test `explain` names in a red job's log, and what it says went wrong beside it."""

import io

import pytest

from pytest_teardown_sentinel.readers import log_text
from pytest_teardown_sentinel.readers.logs import explain

START = "== test session starts =="
VICTIM = "t.py::test_victim[a - b c]"
CHANCE = "t.py::test_chance"
FLAKY_LIST = ["Flaky (1):", f"  {CHANCE} - assert 0", ""]
CRASH = ["ERROR crash: SIGSEGV ended pytest in", "  atexit handler close", "  culprit: t.py::a", ""]


@pytest.fixture(params=[2**18, 1], ids=["in one chunk", "a byte at a time"], autouse=True)
def chunk_size(request, monkeypatch):
    monkeypatch.setattr(log_text, "_CHUNK_BYTES", request.param)


def explain_lines(*lines):
    text = "".join(f"2026-01-02T03:04:05.0000000Z {line}\n" for line in lines)
    return explain(io.BytesIO(text.encode()))


def exited(code):
    return f"##[error]Process completed with exit code {code}."


def session(*failed):
    lines = [f"FAILED {test} - assert 0" for test in failed]
    return [START, "== short test summary info ==", *lines, f"== {len(failed)} failed in 0.1s =="]


def report(*body, tally="1 failed, 1 flaky; 2 attempts; exit status 1"):
    banner = "==== teardown-sentinel: test-failure ===="
    return [banner, f"Tests failed. ({tally})", "", *body, "Full report: report.html"]


def run(*body, first_attempt=()):
    return [
        "teardown-sentinel: attempt 1: running pytest",
        *session(VICTIM),
        *first_attempt,
        "teardown-sentinel: attempt 2: rerunning 2 tests",
        *session(VICTIM, CHANCE),
        *report(*body),
        "teardown-sentinel: test-failure (1 failed, 1 flaky; 2 attempts; exit status 1)",
    ]


WAYS_TO_NAME = {
    "listed": ["Failed (1):", f"  {VICTIM} - assert 0"],
    "wrapped": ["Failed (1):", "  t.py::test_victim[a - b", "    c] - assert 0"],
    "with a remark": ["Failed (1):", f"  {VICTIM}. It failed again."],
    "one victim": [f"ERROR order-dependence: {VICTIM} passes", "  alone, but failed again"],
    "two victims": [
        "ERROR order-dependence: 2 tests pass alone, but fail after an earlier test",
        "  culprit: t.py::test_polluter",
        f"  victims: {VICTIM},",
        "           t.py::test_other",
    ],
}


@pytest.mark.parametrize("lines", WAYS_TO_NAME.values(), ids=WAYS_TO_NAME)
def test_the_test_that_stayed_failed_is_captured(lines):
    answer = explain_lines(*run(*lines, "", *FLAKY_LIST), exited(1))
    assert (answer.verdict, answer.failure_captures) == ("test-failure", [VICTIM])
    assert answer.notes == []


def test_a_log_may_end_with_the_list():
    lines = [*session(VICTIM, CHANCE), *report(*WAYS_TO_NAME["listed"])[:-1]]
    assert explain_lines(*lines).failure_captures == [VICTIM]


def test_pytests_line_is_kept_if_the_report_agrees():
    answer = explain_lines(*run("Failed (2):", f"  {VICTIM}", f"  {CHANCE}"))
    assert answer.failure_lines == [f"FAILED {CHANCE} - assert 0"]


def test_no_test_is_captured_if_any_may_be_the_flaky_one():
    stale = report("Failed (1):", f"  {CHANCE}", tally="1 failed")
    answer = explain_lines(*run(f"Why {CHANCE} fails: order (9 runs)", first_attempt=stale))
    assert answer.failure_captures == ["test-failure"]


def test_a_rerun_within_pytest_puts_no_failure_in_doubt():
    lines = [*session(VICTIM), *report(*FLAKY_LIST, tally="1 failed, 1 flaky; exit status 1")]
    assert explain_lines(*lines).failure_captures == [VICTIM]


def test_a_later_pytests_failure_stands():
    lines = [*run(*WAYS_TO_NAME["listed"]), *session("u.py::test_u")]
    assert explain_lines(*lines).failure_captures == ["u.py::test_u"]


@pytest.mark.parametrize(
    ("lines", "note"),
    [
        (run(*CRASH, *WAYS_TO_NAME["listed"]), "SIGSEGV ended pytest in atexit handler close"),
        ([*session(VICTIM), *report("ERROR hang: stuck", tally="1 failed")], "(hang): stuck"),
        ([*session(VICTIM), exited(139)], f"also crashed: {exited(139)}"),
        ([*session(VICTIM), "Segmentation fault", exited(1)], "also crashed: Segmentation fault"),
        ([*session(VICTIM), "py: exit -11 (1 s)", exited(1)], "also crashed: py: exit -11 (1 s)"),
        ([*session(VICTIM), exited(124)], f"timed out: {exited(124)}"),
    ],
)
def test_a_failed_test_hides_no_bad_exit(lines, note):
    answer = explain_lines(*lines)
    assert answer.failure_captures == [VICTIM]
    (actual,) = answer.notes
    assert actual.endswith(note)


@pytest.mark.parametrize(
    "lines",
    [
        [START, "== FAILURES ==", "Segmentation fault", *session(VICTIM)[1:], exited(1)],
        [*session(VICTIM), "section_start:1:after_script", "Segmentation fault"],
        run(
            *WAYS_TO_NAME["listed"], first_attempt=["Fatal Python error: Aborted", *report(*CRASH)]
        ),
    ],
    ids=["a test's output", "after the job", "cleared by a retry"],
)
def test_other_crashes_get_no_note(lines):
    assert explain_lines(*lines).notes == []


DIFFERENT = "Different tests were collected between gw0 and gw1. The difference is:"
ERRORS = ["== ERRORS ==", "____ ERROR collecting gw1 ____", DIFFERENT]
ONE_ERROR = "== 1 error in 0.1s =="


@pytest.mark.parametrize(
    "lines",
    [
        [*ERRORS, ONE_ERROR],
        ["== short test summary info ==", f"ERROR gw1 - {DIFFERENT}", ONE_ERROR],
        [*ERRORS, ONE_ERROR, *report("Failed (1):", "  gw1 - To see why", tally="1 failed")],
    ],
)
def test_a_worker_is_no_test(lines):
    answer = explain_lines(START, *lines, exited(1))
    assert (answer.verdict, answer.failure_captures) == ("test-failure", [])
    assert "workers collected different tests" in answer.notes[0]
