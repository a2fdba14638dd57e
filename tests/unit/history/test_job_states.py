"""When a CI job is failing or flapping, and when a cancelled one has timed out."""

import pytest

from pytest_teardown_sentinel.history.job_states import state_of
from pytest_teardown_sentinel.history.time_limits import mark_timeouts
from pytest_teardown_sentinel.model.history import HistoryRun


@pytest.mark.parametrize(
    ("course", "state"),
    [
        ("", "unknown"),
        (".....F", "ok"),
        (".....FF", "failing"),
        (".F.F.FF", "flapping"),
        (".f.f", "flapping"),
        (".F.F." + "F" * 8, "failing"),
        (".F.F" + "." * 11, "flapping"),
        (".F.F" + "." * 12, "ok"),
    ],
)
def test_state(course, state):
    assert state_of([(mark == "F", mark == "f") for mark in course]).name == state


@pytest.mark.parametrize(
    ("passes", "cancellations", "verdict"),
    [
        ([10], [7], "cancelled"),
        ([10], [30], "timeout"),
        ([10, 10, 40], [30], "cancelled"),
        ([10], [12, 12], "cancelled"),
        ([10], [12, 12, 12], "timeout"),
        ([], [300], "cancelled"),
        ([], [360], "timeout"),
    ],
)
def test_a_cancellation_after_so_many_minutes(passes, cancellations, verdict):
    runs = [HistoryRun("", "job", "", "success", 0, duration=60 * minutes) for minutes in passes]
    for minutes in cancellations:
        run = HistoryRun("", "job", "", "pending", 0, verdict="cancelled", duration=60 * minutes)
        runs.append(run)
    mark_timeouts(runs)
    assert runs[-1].verdict == verdict
