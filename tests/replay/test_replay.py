"""Each recorded run gives the report and the terminal section that are stored beside it."""

import json
from typing import get_args

import pytest
from formats import valid_report
from replay_cases import LOCAL_PATH, all_cases

from pytest_teardown_sentinel import load_report
from pytest_teardown_sentinel.model.kinds import FindingKind, Mechanism
from pytest_teardown_sentinel.model.verdicts import Verdict

CASES = all_cases()
every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


@pytest.fixture(scope="module")
def expected_reports():
    return [json.loads(case.expected().report_json) for case in CASES]


@pytest.fixture(scope="module")
def expected_findings(expected_reports):
    findings = []
    for report in expected_reports:
        findings.extend(report["findings"])
    return findings


@every_case
def test_the_report_command(case, tmp_path):
    expected = case.expected()
    outputs = case.replay(tmp_path)
    assert outputs.terminal == expected.terminal
    assert valid_report(outputs.report_json) == json.loads(expected.report_json)


@every_case
def test_load_report(case, tmp_path):
    expected = json.loads(case.expected().report_json)
    with case.unfinished_folder(tmp_path) as folder:
        report = load_report(folder)
    assert report.verdict == expected["verdict"]
    assert report.exit_code == expected["exit_code"]
    signatures = [finding.signature for finding in report.findings]
    assert signatures == [finding["signature"] for finding in expected["findings"]]


def test_every_verdict_has_a_case(expected_reports):
    assert {report["verdict"] for report in expected_reports} == set(get_args(Verdict))


def test_every_kind_of_finding_has_a_case(expected_findings):
    assert {finding["kind"] for finding in expected_findings} == set(get_args(FindingKind))


def test_every_mechanism_has_a_case(expected_findings):
    mechanisms = {finding["mechanism"] for finding in expected_findings}
    assert mechanisms - {None} == set(get_args(Mechanism))


def test_no_case_names_a_path_of_the_machine_that_recorded_it():
    for case in CASES:
        for file in case.path.rglob("*.*"):
            assert LOCAL_PATH.findall(file.read_text("utf-8")) == [], file
