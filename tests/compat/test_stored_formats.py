"""What a release stored must open in every later one. Add samples, and never edit them."""

import json
import shutil
from pathlib import Path

import pytest
from formats import valid_report

from pytest_teardown_sentinel import Finding, InputError, Report, load_report
from pytest_teardown_sentinel.cli.main import main

STORED = Path(__file__).parent / "stored"


@pytest.fixture(params=sorted(path.name for path in STORED.iterdir()))
def stored(request, tmp_path):
    return shutil.copytree(STORED / request.param, tmp_path / "stored")


@pytest.mark.parametrize("name", ["report.json", "run"])
def test_a_report_and_a_journal(stored, name, capsys):
    assert main(["report", str(stored / name), "--json"]) == 0
    report, original = (
        valid_report(capsys.readouterr().out),
        json.loads((stored / "report.json").read_text()),
    )
    assert (report["verdict"], report["counts"]) == ("test-failure", original["counts"])
    assert report["notes"] == original["notes"]
    for key in ("kind", "signature", "culprit"):
        assert [f[key] for f in report["findings"]] == [f[key] for f in original["findings"]]


@pytest.mark.parametrize("name", [".", "report.json", "run"])
def test_the_python_interface(stored, name):
    before = sorted(stored.rglob("*"))
    report = load_report(str(stored / name))
    assert (type(report), report.verdict) == (Report, "test-failure")
    assert {type(finding) for finding in report.findings} == {Finding}
    assert sorted(stored.rglob("*")) == before
    for missing in ("missing", "x" * 5000):
        with pytest.raises(InputError, match="there is no report"):
            load_report(stored / missing)


@pytest.mark.parametrize(("stored", "runs"), [("v1", 1), ("v2", 2)], indirect=["stored"])
def test_a_history(stored, runs, capsys):
    assert main(["history", "flaky", "--db", str(stored / "history.db"), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert {one["nodeid"]: one["runs"] for one in found["tests"]}["test_it.py::test_bad"] == runs
    assert {one["kind"] for one in found["teardown"]} == {"crash", "fixture-error"}


def test_a_quarantine_file(capsys):
    file = STORED / "v2/sentinel-quarantine.toml"
    assert main(["quarantine", "list", "--file", str(file), "--json"]) == 0
    (entry,) = json.loads(capsys.readouterr().out)["entries"]
    assert (entry["test"], entry["owner"]) == ("test_it.py::test_known", "@shop")
