"""What the history knows of one project's tests, for `stress` and `quarantine suggest`."""

from __future__ import annotations

from . import flakiness, timeline
from .flakiness import Flakiness
from .store import open_store


def flaky_in(location: str, path: str) -> Flakiness:
    """For the project at that path within the repository."""
    with open_store(location) as store, store.transaction():
        runs = [run for run in store.runs() if run.path == path or not run.environment]
        return flakiness.rank(timeline.in_order(runs), store.test_sets())
