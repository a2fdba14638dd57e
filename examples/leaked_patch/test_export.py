"""This test passes, but it never stops its patch."""

from unittest import mock

import shop


def test_no_tax():
    mock.patch("shop.tax_rate", return_value=0).start()
    assert shop.total(10) == 10
