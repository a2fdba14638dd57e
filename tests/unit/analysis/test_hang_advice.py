"""The advice for a hang names the option whose limit ran out."""

import pytest
from journals import Journal

from pytest_teardown_sentinel.journal import events
from pytest_teardown_sentinel.model.codec import decode

SESSION_FIXTURE = events.Step("fixture", "db", scope="session")

TEST_REMEDY = "--sentinel-test-timeout or mark the test with @pytest.mark.sentinel_timeout(SECONDS)"


def advice_for_last_teardown(journal, **hang_fields):
    journal.pass_test("test_a")
    journal.add(events.Closing(), SESSION_FIXTURE)
    journal.hang(**hang_fields)
    return journal.finding("hang").advice


@pytest.mark.parametrize("limit_name", ["test", "teardown", "exit"])
def test_the_hang_names_its_limit_even_if_all_are_equal(limit_name):
    journal = Journal(test_timeout=5.0, teardown_timeout=5.0, exit_timeout=5.0)
    advice = advice_for_last_teardown(journal, seconds=5.0, limit_name=limit_name)
    assert advice.endswith(f"raise --sentinel-{limit_name}-timeout.")


@pytest.mark.parametrize(
    ("limit_name", "remedy"),
    [
        ("test", TEST_REMEDY),
        ("teardown", "--sentinel-teardown-timeout"),
        ("", TEST_REMEDY),
    ],
)
def test_a_hang_in_mid_run(limit_name, remedy):
    journal = Journal(test_timeout=5.0, teardown_timeout=5.0)
    journal.begin_test("test_a")
    journal.hang(seconds=5.0, limit_name=limit_name)
    assert journal.finding("hang").advice.endswith(f"raise {remedy}.")


@pytest.mark.parametrize(("seconds", "limit_name"), [(5.0, "test"), (7.0, "teardown")])
def test_for_an_older_journal_the_limit_is_told_by_its_length(seconds, limit_name):
    journal = Journal(test_timeout=5.0, teardown_timeout=7.0)
    advice = advice_for_last_teardown(journal, seconds=seconds)
    assert advice.endswith(f"raise --sentinel-{limit_name}-timeout.")


def test_a_stored_hang_without_the_name_still_reads():
    stored = {
        "e": "hang",
        "process": "main",
        "seconds": 60.0,
        "alive": [],
        "ended": True,
        "phase": "thread-join",
        "steps": [],
    }
    assert decode(events.Hang, stored).limit_name == ""
