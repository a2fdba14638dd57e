"""What `teardown-sentinel report` accepts as a report, and what it says of anything else."""

import json

import pytest
from replay_cases import CASES_FOLDER

from pytest_teardown_sentinel.cli.main import main

#: The content of a report.json, by what the error must say of it.
WRONG_REPORTS = {
    "not valid JSON": "",
    "nested too deeply": "[" * 100_000,
    "not a teardown-sentinel report": "{}",
    "upgrade": '{"schema_version": 2}',
    "verdict: expected": '{"schema_version": 1, "run_id": "x", "verdict": 3}',
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_refused(capsys, cause):
    assert main(["report"]) == 2
    error = capsys.readouterr().err
    assert cause in error
    assert len(error.splitlines()) == 1


def test_a_missing_report(capsys):
    assert_refused(capsys, "there is no report")


@pytest.mark.parametrize("cause", WRONG_REPORTS)
def test_the_error_names_what_is_wrong(tmp_path, capsys, cause):
    (tmp_path / "sentinel-reports").mkdir()
    (tmp_path / "sentinel-reports/report.json").write_text(WRONG_REPORTS[cause])
    assert_refused(capsys, cause)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_report_as_windows_saves_it(tmp_path, capsys, encoding):
    report = json.loads((CASES_FOLDER / "passed-cleanly/report.json").read_text("utf-8"))
    (tmp_path / "saved.json").write_text(json.dumps(report, indent=1), encoding, newline="\r\n")
    assert main(["report", "saved.json", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == report
