"""The sections of a report, and what every format does with them."""

from xml.etree import ElementTree

import pytest

from pytest_teardown_sentinel.model.attempt import QuarantineEntry
from pytest_teardown_sentinel.model.report import (
    Attempt,
    Case,
    Diagnosis,
    Execution,
    Finding,
    Precedent,
    Report,
)
from pytest_teardown_sentinel.render import junit, markdown, terminal, words
from pytest_teardown_sentinel.render.html import report_page
from pytest_teardown_sentinel.render.sections import sections_of
from pytest_teardown_sentinel.render.style import Style

FORMATS = {
    "terminal": lambda report: terminal.section(report, Style(), None),
    "markdown": markdown.summary,
    "html": lambda report: report_page.render_all([("", report)]),
}


def report_with(verdict="test-failure", **fields):
    return Report(run_id="r", verdict=verdict, **fields)


def entry(**fields):
    return QuarantineEntry("t.py::a", "KeyError", "me", "2030-01-31", "Races.", **fields)


def test_an_empty_report_has_no_sections():
    assert sections_of(report_with()) == []


def test_tests_are_ordered_by_outcome():
    tests = [Case("a", "not_run"), Case("b", "passed"), Case("c", "flaky"), Case("d", "failed")]
    (section,) = sections_of(report_with(tests=tests))
    assert [test.nodeid for test in section.tests] == ["d", "c", "a"]


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(
    ("fields", "shown"),
    [
        ({"history": [Precedent("t.py::a", "new", "first time")]}, "first time"),
        ({"findings": [Finding("crash", "error", "It crashed")]}, "It crashed"),
        ({"tests": [Case("lonely", "not_run")]}, "lonely"),
        ({"quarantine": [entry(days_left=30)]}, "Races."),
        ({"diagnoses": [Diagnosis("t.py::a", summary="The clock")]}, "The clock"),
        ({"notes": ["A remark"]}, "A remark"),
    ],
)
def test_every_format_shows_the_section(name, fields, shown):
    assert shown in FORMATS[name](report_with(**fields))


def test_the_page_has_the_diagnoses_above_the_timeline():
    page = report_page.render_all(
        [("", report_with(attempts=[Attempt("flaky")], diagnoses=[Diagnosis("a")]))]
    )
    assert page.index("<h2>Diagnoses") < page.index("<h2>Timeline")


@pytest.mark.parametrize(
    ("days_left", "warning"), [(7, ""), (6, ", which is in 6 days"), (0, ", today")]
)
def test_an_entry_gives_a_weeks_notice(days_left, warning):
    report = report_with(quarantine=[entry(days_left=days_left)])
    assert words.quarantine(report) == [f"t.py::a: me, until 2030-01-31{warning}. Races."]


def test_junit_keeps_a_carriage_return():
    test = Case("t.py::a", "failed", attempts=[Execution("failed", text="10%\r20%")])
    root = ElementTree.fromstring(junit.render(report_with(tests=[test])))
    assert root.findtext(".//failure") == "10%\r20%"


@pytest.mark.parametrize(("alone", "names"), [(False, ["a"]), (True, ["a", "session"])])
def test_junit_without_a_sidecar_shows_a_crash_at_exit(alone, names):
    report = report_with(
        "teardown-failure",
        tests=[Case("t.py::a", "passed")],
        findings=[Finding("crash", "error", "It crashed")],
    )
    root = ElementTree.fromstring(junit.render(report, alone=alone))
    assert [case.get("name") for case in root.iter("testcase")] == names
