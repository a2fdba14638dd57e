"""Only one of 500 years shows this bug, so some runs pass."""

import calendar

from hypothesis import given, strategies


def is_leap(year):
    return year % 4 == 0 and year % 100 != 0


@given(strategies.sampled_from(range(1900, 2400)))
def test_leap(year):
    assert is_leap(year) == calendar.isleap(year)
