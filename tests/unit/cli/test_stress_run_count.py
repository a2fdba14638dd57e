"""How often `stress` repeats a test."""

import json

import pytest

from pytest_teardown_sentinel.cli import stress
from pytest_teardown_sentinel.cli.main import main, parse

PASSED = '<testcase classname="test_it" name="test_a"/>'
FAILED = '<testcase classname="test_it" name="test_a"><failure message="no"/></testcase>'


@pytest.fixture
def flaky(tmp_path, monkeypatch, capsys):
    """Fill a history with a test that failed 4 of 10 runs, and return its record."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TEARDOWN_SENTINEL_DB", raising=False)
    for number, outcome in enumerate(".F..F.F..F"):
        case = FAILED if outcome == "F" else PASSED
        (tmp_path / "run.xml").write_text(f'<testsuite name="pytest">{case}</testsuite>')
        main(["history", "ingest", "run.xml", f"--commit=c{number}", f"--time={1e9 + number}"])
    capsys.readouterr()
    main(["history", "flaky", "--json"])
    (record,) = json.loads(capsys.readouterr().out)["tests"]
    return record


def runs_for(test, *options):
    arguments = parse(["stress", *options])
    return stress._number_of_runs(arguments)(test)


def test_it_asks_for_the_clean_runs_that_the_history_does(flaky):
    assert flaky["clean_runs_needed"] == 10
    assert runs_for(flaky["nodeid"]) == 10


def test_a_test_that_never_failed_gets_the_default(flaky):
    assert runs_for("test_it.py::test_other") == 20


@pytest.mark.parametrize(("option", "runs"), [("--runs=3", 3), ("--was=5%", 59)])
def test_an_option_overrules_the_history(flaky, option, runs):
    assert runs_for(flaky["nodeid"], option) == runs
