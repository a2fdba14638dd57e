"""What a release stored must open in every later one. Add samples, and never edit them."""

import json
import shutil
from pathlib import Path

import pytest
from formats import valid_report
from in_process import check_command

from pytest_teardown_sentinel import Finding, InputError, Report, load_report

STORED = Path(__file__).parent / "stored"
VERSIONS = sorted(path.name for path in STORED.iterdir())


@pytest.fixture(params=VERSIONS)
def stored(request, tmp_path):
    """Return a copy of one version's samples, since opening a history migrates it."""
    return shutil.copytree(STORED / request.param, tmp_path / "stored")


@pytest.mark.parametrize("name", ["report.json", "run"])
def test_a_report_and_a_journal(stored, name):
    original = json.loads((stored / "report.json").read_text())
    report = valid_report(check_command(stored, "report", stored / name, "--json").out)
    assert report["verdict"] == "test-failure"
    assert report["counts"] == original["counts"]
    assert report["notes"] == original["notes"]
    for finding, as_stored in zip(report["findings"], original["findings"], strict=True):
        assert finding["kind"] == as_stored["kind"]
        assert finding["signature"] == as_stored["signature"]
        for fact in ("nodeid", "fixture", "location", "basis"):  # its reason is worded afresh
            assert finding["culprit"][fact] == as_stored["culprit"][fact]


@pytest.mark.parametrize("name", [".", "report.json", "run"])
def test_load_report_reads_it_and_writes_nothing(stored, name):
    files_before = sorted(stored.rglob("*"))
    report = load_report(str(stored / name))
    assert type(report) is Report
    assert report.verdict == "test-failure"
    assert {type(finding) for finding in report.findings} == {Finding}
    assert sorted(stored.rglob("*")) == files_before


@pytest.mark.parametrize("name", ["missing", "x" * 5000], ids=["missing", "too long"])
def test_load_report_refuses_what_is_not_there(tmp_path, name):
    with pytest.raises(InputError, match="there is no report"):
        load_report(tmp_path / name)


@pytest.mark.parametrize(("stored", "runs"), [("v1", 1), ("v2", 2), ("v3", 2)], indirect=["stored"])
def test_a_history(stored, runs):
    flaky = check_command(stored, "history", "flaky", "--db=history.db", "--json").json
    tests = {test["nodeid"]: test for test in flaky["tests"]}
    assert tests["test_it.py::test_bad"]["runs"] == runs
    assert {fault["kind"] for fault in flaky["teardown"]} == {"crash", "fixture-error"}


def assert_holds(value, part):
    """Assert that a JSON value has all of `part`. Its objects may have more keys."""
    if isinstance(part, dict):
        for key in part:
            assert_holds(value[key], part[key])
    elif isinstance(part, list):
        for item, item_part in zip(value, part, strict=True):
            assert_holds(item, item_part)
    else:
        assert value == part


@pytest.mark.parametrize("name", ["report.json", "retried.json"])
def test_no_field_of_a_diagnosis_or_a_retry_is_lost(tmp_path, name):
    path = STORED / "v3" / name
    report = valid_report(check_command(tmp_path, "report", path, "--json").out)
    assert_holds(report, json.loads(path.read_text()))


@pytest.mark.parametrize("stored", ["v3"], indirect=True)
def test_a_junit_file_with_its_sidecar_is_one_run_with_its_crash(stored):
    check_command(stored, "history", "ingest", "out.xml", "out.sentinel.xml", "--db=new.db")
    flaky = check_command(stored, "history", "flaky", "--db=new.db", "--json").json
    runs_by_kind = {fault["kind"]: fault["runs"] for fault in flaky["teardown"]}
    assert runs_by_kind["crash"] == 1


@pytest.mark.parametrize("version", ["v2", "v3"])
def test_a_quarantine_file(tmp_path, version):
    path = STORED / version / "sentinel-quarantine.toml"
    (entry,) = check_command(tmp_path, "quarantine", "list", "--file", path, "--json").json[
        "entries"
    ]
    assert entry["test"] == "test_it.py::test_known"
    assert entry["owner"] == "@shop"
