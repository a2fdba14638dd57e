"""This test passes alone, and fails after test_export.py."""

import shop


def test_total():
    assert shop.total(10) == 12
