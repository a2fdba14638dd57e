"""Runs a test so that it can be run again, as if it had been collected afresh.

pytest makes an item to be run once. Without care its second run would fail by our own doing: a
doctest has lost its globals by then, and a method finds what it has set on `self`.
"""

from __future__ import annotations

from typing import cast

import pytest


def run_repeatably(item: pytest.Item, following: pytest.Item | None) -> None:
    """Run a test, and then put back what pytest itself keeps of that run."""
    doctest = getattr(item, "dtest", None)
    doctest_globals = dict(doctest.globs) if doctest else {}
    if following is item:  # with its parent next, pytest ends just the test's own fixtures
        following = cast(pytest.Item, item.parent)

    item.ihook.pytest_runtest_protocol(item=item, nextitem=following)

    if doctest:
        doctest.globs.clear()
        doctest.globs.update(doctest_globals)
    if _has_plain_instance(item):
        # It stays the same object, since Hypothesis refuses a method that is called on a second.
        vars(item.instance).clear()  # type: ignore[attr-defined]


def _has_plain_instance(item: pytest.Item) -> bool:
    """Return True for a method whose instance pytest keeps. A unittest case gets a new one."""
    if not isinstance(item, pytest.Function) or item.cls is None:
        return False
    return item.cls.__init__ is object.__init__ and hasattr(item.instance, "__dict__")
