"""The hooks that a conftest or a plugin may implement. They exist whether or not we are on."""

from __future__ import annotations

from collections.abc import Iterable

import pytest


@pytest.hookspec
def pytest_sentinel_resources() -> Iterable[str] | None:
    """Return the names of what the project holds open now, such as process groups or containers.

    It is called after every test and around wider fixtures, so keep it cheap. A name that outlives
    the test or fixture in which it appeared is a `resource-leak`.
    """
