"""report.json holds the whole report, although its tests are written in batches."""

import json

import pytest

from pytest_teardown_sentinel.folder import report_file
from pytest_teardown_sentinel.model.report import Case, Report


@pytest.mark.parametrize("count", [0, 1, 1_000, 2_001])
def test_a_report_is_stored_whole(count):
    tests = [Case(str(number), "passed") for number in range(count)]
    report = Report(run_id="", verdict="passed", tests=tests)
    stored = report_file.dumps(report)
    assert report_file.from_data(json.loads(stored)) == report


def test_an_unfinished_test_stays_one():
    tests = [Case("a", "not_run", unfinished="deadline")]
    stored = report_file.dumps(Report(run_id="", verdict="interrupted", tests=tests))
    assert report_file.from_data(json.loads(stored)).tests == tests
