"""What the history knows of one project's tests, for `stress` and `quarantine suggest`."""

from __future__ import annotations

from . import flakiness, timeline
from .flakiness import Flakiness
from .store import open_store


def flaky_in(location: str, path: str) -> Flakiness:
    """Return the records of the project whose rootdir is at `path` within the repository.

    A run that does not say its environment could be of any project, so it counts too.
    """
    with open_store(location) as store, store.transaction():
        runs = [run for run in store.runs() if run.path == path or not run.environment]
        return flakiness.rank(timeline.in_order(runs), store.test_sets(runs))
