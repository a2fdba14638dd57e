"""What the start of an attempt does to the files of the runs before it."""

import json
from xml.etree import ElementTree

import pytest
from formats import valid_junit, valid_report

from pytest_teardown_sentinel.finish.publish import amend, publish
from pytest_teardown_sentinel.folder import opening
from pytest_teardown_sentinel.journal.reader import read_facts
from pytest_teardown_sentinel.model.attempt import AttemptInfo
from pytest_teardown_sentinel.model.report import (
    Attempt,
    Case,
    Counts,
    Diagnosis,
    Execution,
    Finding,
    Report,
)

TOP_FILES = ("report.html", "summary.md", "merged.xml", "sentinel.xml")


class ReportFolder:
    def __init__(self, path):
        self.path = path
        self.alive = []

    def start(self, name, **fields):
        info = AttemptInfo(
            journal_version=1,
            run_id=opening.new_run_id(len(self.alive)),
            started=0.0,
            clock=0.0,
            folder=str(self.path),
            rootdir=str(self.path.parent),
            cwd=str(self.path.parent),
            args=[name],
            **fields,
        )
        self.alive.append(opening.open_attempt(info))
        return info

    def finish(self, info, *, red):
        attempt = Attempt("passed", run_id=info.run_id, args=info.args)
        report = Report(run_id=info.run_id, verdict="passed", exit_code=0, attempts=[attempt])
        if red:
            report.verdict = "test-failure"
            report.findings = [Finding("gate", "error", "It broke")]
            failure = Execution("failed", message="It broke")
            report.tests = [Case("t.py::a", "failed", attempts=[failure])]
            report.counts = Counts(failed=1)
        own_folder = self.path / "runs" / info.run_id
        publish(report, None, read_facts(own_folder), own_folder)
        return report

    def text(self, name):
        path = self.path / name
        return path.read_text("utf-8") if path.exists() else ""


@pytest.fixture
def folder(tmp_path):
    report_folder = ReportFolder(tmp_path / "reports")
    yield report_folder
    for attempt in report_folder.alive:
        opening.release(attempt)


@pytest.fixture
def red_run(folder):
    return folder.finish(folder.start("unit", job="7", role="first-attempt"), red=True)


@pytest.mark.usefixtures("red_run")
@pytest.mark.parametrize(
    "fields", [{"job": "7"}, {"role": "retry"}, {"last_failed": True}], ids=["job", "retry", "lf"]
)
def test_earlier_results_stay_below_the_unfinished_runs(folder, fields):
    folder.start("<second>", **fields)
    folder.start("third", **fields)
    for name in TOP_FILES:
        text = folder.text(name)
        assert text.count("has not finished") == 2
        assert text.index("incomplete") < text.index("It broke")
    assert "&lt;second>" in folder.text("report.html")
    assert valid_report(folder.text("report.json"))["verdict"] == "incomplete"

    names = [
        case.get("name") for case in valid_junit(folder.path / "sentinel.xml").iter("testcase")
    ]
    assert len(set(names)) == 3
    merged = ElementTree.fromstring(folder.text("merged.xml"))
    assert merged.get("failures") == merged.get("tests") == "3"
    assert len(merged.findall(".//failure")) == 3


@pytest.mark.parametrize("job", ["8", None])
def test_another_jobs_results_stay_only_in_their_own_folder(folder, red_run, job):
    folder.start("other", job=job)
    assert [name for name in TOP_FILES if "It broke" in folder.text(name)] == []
    assert "It broke" in folder.text(f"runs/{red_run.run_id}/report.html")


@pytest.mark.usefixtures("red_run")
def test_an_lf_that_retries_nothing_leaves_nothing_unfinished(folder):
    junit = str(folder.path / "out.xml")
    folder.finish(folder.start("other", last_failed=True, junit=junit), red=False)
    assert [name for name in TOP_FILES if "incomplete" in folder.text(name)] == []


def test_a_green_run_does_not_hide_one_that_is_still_going(folder):
    slow = folder.start("slow", job="7")
    folder.finish(folder.start("quick", job="7"), red=False)
    assert "<title>incomplete" in folder.text("report.html")
    assert valid_junit(folder.path / "sentinel.xml").get("failures") == "1"

    folder.finish(slow, red=False)
    assert [name for name in TOP_FILES if "incomplete" in folder.text(name)] == []


def test_a_diagnosis_reaches_the_page_while_a_later_run_is_unfinished(folder, red_run):
    folder.start("later", job="7")
    invocations = json.loads(folder.text("report.json"))["invocations"]
    assert [each["name"] for each in invocations] == ["pytest later", "pytest unit"]

    red_run.diagnoses = [Diagnosis("t.py::a", "clock", "Only on Sundays")]
    amend(red_run, folder.path / "runs" / red_run.run_id / "report.json")
    assert "<title>incomplete" in folder.text("report.html")
    assert "Only on Sundays" in folder.text("report.html")
