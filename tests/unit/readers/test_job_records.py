"""Salvaging JSON, and reading a CI job's record and its times."""

import pytest

from pytest_teardown_sentinel.model.errors import InputError
from pytest_teardown_sentinel.model.times import parse_time
from pytest_teardown_sentinel.readers.jobs import job_runs, whole_objects


def run_from(**fields):
    (run,) = job_runs([{"name": "unit", "conclusion": "failure"} | fields], default_time=0)
    return run


@pytest.mark.parametrize(
    ("text", "skipped"), [('[{"a": 1}]', 0), ('2}, {"a": 1}', 4), ('{"a": 1}\n{"b"', 4)]
)
def test_what_is_whole_is_kept(text, skipped):
    salvage = whole_objects(text)
    assert salvage.objects == [{"a": 1}]
    assert salvage.skipped == skipped


def test_endless_broken_objects_are_refused():
    with pytest.raises(InputError, match="over 200 broken"):
        whole_objects("{" * 201)


@pytest.mark.parametrize(("written", "attempt"), [(2, 2), ("2", 2), (2.0, 2), (True, 1), ("x", 1)])
def test_an_attempts_number(written, attempt):
    assert run_from(run_attempt=written).attempt == attempt


@pytest.mark.parametrize(
    ("fields", "verdict"),
    [
        ({}, None),
        ({"runner_name": None}, "infra"),
        ({"runner_name": None, "steps": [{}]}, None),
        ({"conclusion": "startup_failure"}, "infra"),
    ],
)
def test_a_job_that_never_began(fields, verdict):
    assert run_from(**fields).verdict == verdict


@pytest.mark.parametrize(
    ("written", "seconds"),
    [
        ("1970-01-02", 86_400),
        ("1970-01-01 00:01 UTC", 60),
        ("1970-01-01T00:00:01,5Z", 1.5),
        ("1970-01-01T01:00:00+01", 0),
        ("1970-01-01T00:00:00-0030", 1_800),
        (17, 17),
        ("0001-01-01T00:00:00Z", None),
        ("2026-13-01", None),
        ("nan", None),
        (None, None),
    ],
)
def test_times(written, seconds):
    assert parse_time(written) == seconds
