"""The second test passes alone, and fails after the first, which changes a setting for good."""

from django.conf import settings


def label(amount):
    return f"{amount} {settings.CURRENCY}"


def test_dollars():
    settings.CURRENCY = "USD"
    assert label(5) == "5 USD"


def test_label():
    assert label(5) == "5 EUR"
