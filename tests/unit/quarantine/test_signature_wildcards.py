"""The wildcards in the signature of a quarantine entry."""

import pytest

from pytest_teardown_sentinel.quarantine.matching import generalised, signature_covers

FAILURE = "E raised: got 97 of 100"


@pytest.mark.parametrize("written", ["got # of 100", "got <any>"])
def test_a_wildcard_covers_what_stands_in_its_place(written):
    assert signature_covers(f"E raised: {written}", FAILURE)


@pytest.mark.parametrize("written", ["got 96 of 100", "got #"])
def test_the_rest_must_be_the_same(written):
    assert not signature_covers(f"E raised: {written}", FAILURE)


def test_a_number_with_many_values_in_the_history_becomes_a_wildcard():
    signatures = [f"got {number} of 100" for number in range(90, 95)]
    assert generalised(signatures) == ["got # of 100"]


def test_a_number_with_two_values_stays():
    assert generalised(["got 429", "got 500"]) == ["got 429", "got 500"]
