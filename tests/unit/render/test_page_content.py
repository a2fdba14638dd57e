"""What report.html says, as far as that needs no browser."""

import html
import re
import subprocess

import pytest

from pytest_teardown_sentinel.experiments.diagnose.undiagnosed import explain_no_diagnosis
from pytest_teardown_sentinel.model.attempt import Build, QuarantineEntry
from pytest_teardown_sentinel.model.options import Option
from pytest_teardown_sentinel.model.report import (
    Attempt,
    Case,
    Debt,
    Diagnosis,
    Execution,
    Finding,
    MarkerAdvice,
    MarkerEdits,
    Precedent,
    Process,
    Report,
)
from pytest_teardown_sentinel.render import words
from pytest_teardown_sentinel.render.html import report_page
from pytest_teardown_sentinel.render.html.run_page import pasteable

MANY = [f"t.py::test_{number}" for number in range(250)]


def report_with(**fields):
    return Report(run_id="r", verdict="test-failure", **fields)


def text_of(report):
    page = report_page.render_all([("", report)])
    main = page.partition("<main>")[2].partition("</main>")[0]
    return html.unescape(re.sub("<script.*?</script>|<[^>]*>", "", main))


def failed(nodeid, outcome="failed", **fields):
    return Case(nodeid, outcome, attempts=[Execution("failed", message="No.", **fields)])


def order_dependence(victim):
    return Finding(
        "order-dependence", "error", "", advice="Find it.", command="go bisect", victim=victim
    )


@pytest.mark.parametrize(
    ("outcome", "cause", "result"),
    [
        ("failed", "clock", "failed"),
        ("flaky", "clock", "flaky"),
        ("failed", "order", "order-dependent"),
        ("flaky", "needs-earlier-test", "order-dependent"),
        ("quarantined", "order", "quarantined"),
        ("not_run", "unknown", "never ran"),
    ],
)
def test_what_a_test_is_in_the_end(outcome, cause, result):
    report = report_with(diagnoses=[Diagnosis("t.py::a", cause)])
    test = Case("t.py::a@group", outcome)
    assert words.final_result(test, report.order_dependent_tests()) == result


def test_one_lf_after_two_shards():
    shard = Attempt("test-failure")
    retry = Attempt("passed", options=[Option("lf", ["--lf"])])
    labels = words.attempt_labels(report_with(attempts=[shard, shard, retry]))
    assert labels == ["first run", "first run", "retry alone (--lf)"]


@pytest.mark.parametrize(("cause", "keeps_advice"), [("hash-seed", False), ("unknown", True)])
def test_a_cause_replaces_the_advice_to_find_one(cause, keeps_advice):
    report = report_with(
        findings=[order_dependence("t.py::a")],
        diagnoses=[Diagnosis("t.py::a", cause, "It depends on it.")],
        tests=[failed("t.py::a")],
    )
    text = text_of(report)
    assert ("Find it." in text) == keeps_advice
    assert ("go bisect" in text) == keeps_advice
    assert "Not diagnosed" not in text


def test_each_test_without_a_diagnosis_says_why():
    tests = [
        failed("t.py::a"),
        failed("t.py::b"),
        failed("t.py::c"),
        failed("u.py", phase="collect"),
    ]
    report = report_with(tests=tests, diagnoses=[Diagnosis("t.py::a", "clock")])
    explain_no_diagnosis(report, ["t.py::a", "t.py::b"], "it has not finished")
    explain_no_diagnosis(report, ["t.py::a", "t.py::b"], "time was up")
    assert re.findall(r"Not diagnosed, because (.*?)\.", text_of(report)) == [
        "time was up",
        "diagnose has not been run on it",
        "pytest could not collect it, so there is no test to run",
    ]


@pytest.mark.parametrize(
    ("fields", "left_out"),
    [
        ({"history": [Precedent(test, "new", "") for test in MANY]}, "50 more failures"),
        ({"findings": [Finding("crash", "error", test) for test in MANY]}, "150 more findings"),
        ({"diagnoses": [Diagnosis(test) for test in MANY]}, "150 more diagnoses"),
        ({"notes": MANY}, "50 more notes"),
        ({"markers": [MarkerAdvice("fix", "", test) for test in MANY]}, "150 more pieces"),
        ({"markers": [MarkerAdvice("marker", "", "", targets=MANY)]}, "50 more places"),
        (
            {"quarantine": [QuarantineEntry(test, "", "", "", "") for test in MANY]},
            "50 more entries",
        ),
        ({"debts": [Debt("failed-test", test, state="tolerated") for test in MANY]}, "50 more"),
        ({"attempts": [Attempt("passed", processes=[*map(Process, MANY)])]}, "186 more processes"),
    ],
)
def test_a_list_that_is_cut_says_so(fields, left_out):
    assert f"Not shown here: {left_out}" in text_of(report_with(**fields))


def test_commands_of_a_run_in_a_subfolder():
    report = report_with(
        rootdir="/ci/repo/api",
        cwd="/ci/repo/api",
        folder="/ci/repo/out dir",
        build=Build(path="api"),
        markers=[MarkerAdvice("marker", "", "", targets=["t.py"])],
        marker_edits=MarkerEdits(patch="+x\n"),
    )
    text = text_of(report)
    assert "pytestmark = pytest.mark.threadleak(enabled=False)" in text
    assert "git -C .. apply 'out dir/runs/r/markers.patch'" in text
    assert "your checkout's folder api. " in text
    assert "put it there as ../out dir/." in text


@pytest.mark.parametrize(("patch", "buttons"), [("+x\n", 1), ("+x\r\n", 0), ("+\ufffd\n", 0)])
def test_only_an_exact_patch_can_be_copied(patch, buttons):
    page = report_page.render_all([("", report_with(diagnoses=[Diagnosis("a", patch=patch)]))])
    assert page.count("<button") == buttons


def test_a_command_within_advice_can_be_copied():
    advice = "Try `diagnose`, or `teardown-sentinel stress a --runs 100` there."
    page = report_page.render_all([("", report_with(diagnoses=[Diagnosis("a", advice=advice)]))])
    assert re.findall(">([^>]*)</pre><button", page) == ["teardown-sentinel stress a --runs 100"]


def test_a_command_with_control_characters_means_the_same():
    name = "a\tb\n\r\x1b[0m\x7f\u2028é"
    command = pasteable(f"printf %s '{name}'")
    assert command.replace("\t", "").replace("\n", "").isprintable()
    assert subprocess.check_output(["sh", "-c", command.encode()]) == name.encode()


@pytest.mark.parametrize(("xfail", "word"), [(True, "xfailed"), (False, "skipped")])
def test_an_xfail_is_not_called_skipped(xfail, word):
    test = failed("t.py::a")
    test.attempts.append(Execution("skipped", attempt=2, xfail=xfail))
    assert f"2.: ○ {word}" in text_of(report_with(tests=[test]))


def test_a_process_whose_end_nobody_saw():
    process = Process("main", phase="call", ended_by="killed")
    text = text_of(report_with(attempts=[Attempt("aborted", processes=[process])]))
    assert "ended without a recorded exit status, last seen in call" in text
