"""Which parts of a failure's message vary by nature, and so are no part of its signature."""

import datetime

import pytest

from pytest_teardown_sentinel.identity.varying import mask_varying

YEAR = datetime.date.today().year


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("no answer from 127.0.0.1:40123", "no answer from 127.0.0.2:51877"),
        ("bind(('127.0.0.1', 40123))", "bind(('127.0.0.1', 5187))"),
        ("Pool(host='db', port=5432)", "Pool(host='db', port=40001)"),
        ("http://localhost:80/a", "http://localhost:8123/a"),
        ("gave up after 3 seconds", "gave up after 3.25 seconds"),
        ("<Cart object at 0x7f3a2b0>", "<Cart object at 0x55aa10>"),
        ("pid 12 in Thread-3 on gw0", "pid 977 in Thread-14 on gw11"),
        ("order_id=17", "order_id=4"),
        ("<Mock id='140455123456789'>", "<Mock id='139655123456000'>"),
        (f"at {YEAR}-01-31T09:15:59.123", f"at {YEAR}-02-01T10:16:00.9"),
        ("pid=12 parent=11", "pid=977 parent=40"),
        ("got 'c5161a...40c1-a305-ab'", "got '07fe33...99d0-b1c2-00'"),
        ("no /tmp/a1/out-17.txt", "no /tmp/b22/out-4.txt"),
        ("no /tmp/pytest-of-a/pytest-3/x", "no /tmp/pytest-of-b/pytest-44/x"),
        ("job 0f8fad5b-d9cb-469f-a165-70867728950e", "job 7c9e6679-7425-40de-944b-e07fc1f90ae7"),
    ],
)
def test_what_varies_by_nature_is_masked(first, second):
    assert mask_varying(first, "") == mask_varying(second, "")


@pytest.mark.parametrize(
    ("statement", "first", "second"),
    [
        ("assert elapsed < 0.5", "assert 0.7312 < 0.5", "assert 1.25094 < 0.5"),
        ("assert end - start < 0.5", "assert (12.7 - 11.9) < 0.5", "assert (99.1 - 98.2) < 0.5"),
        ("assert latencyMs < 500", "assert 731 < 500", "assert 1204 < 500"),
    ],
)
def test_a_number_is_masked_if_the_assertion_is_about_time(statement, first, second):
    assert mask_varying(first, statement) == mask_varying(second, statement)


@pytest.mark.parametrize(
    ("message", "statement"),
    [
        ("assert 429 == 200", "assert status == 200"),
        ("assert 19.99 == 20.0", "assert total(start, end) == 20.0"),
        ("assert 0.8312345 > 0.9", "assert accuracy > 0.9"),
        ("due on 2014-02-28, size 1234567890", ""),
        ("[Errno 111] Connection refused", ""),
        ("HTTP 504 gateway timeout <Response [504]>", ""),
        ("process exited with 3, flags 0x1F", ""),
        ("Expected 'send' to be called once. Called 3 times.", ""),
    ],
)
def test_any_other_number_stays(message, statement):
    assert mask_varying(message, statement) == message
