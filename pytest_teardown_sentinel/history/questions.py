"""The history's answers for the commands that are about something else."""

from __future__ import annotations

from . import flakiness, timeline
from .flakiness import Flakiness
from .store import open_store


def flaky_in(location: str) -> Flakiness:
    with open_store(location) as store, store.transaction():
        return flakiness.rank(timeline.in_order(store.runs()), store.test_sets())
