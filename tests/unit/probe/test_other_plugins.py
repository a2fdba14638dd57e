"""What we read from other plugins, in each form that their releases give it."""

from types import SimpleNamespace

import pytest

from pytest_teardown_sentinel.probe import private


@pytest.mark.parametrize("settings", [3, SimpleNamespace(timeout=3)], ids=["2.1", "2.2"])
def test_pytest_timeouts_limit(settings):
    assert private.timeout_seconds(settings) == 3.0
