"""Finds one test that always causes a failure, at about the cost of running all of them once.

A *scan* replays the tests and runs the victim again at the end of each file, until it fails. A
second scan does the same within that file, test by test. It also finds a polluter that a later test
cleans up after. But it takes a victim that can be repeated, and it is blind to a polluter that only
acts if it comes before the victim's first run, as by filling a cache.

*Halving* needs no victim. Of 1,000 tests it runs the first 500. If they are clean, it takes the
others to be guilty without running them, and goes on with 250 of those. So it runs 1,000 tests in
all, wherever the culprit is.

Either gives only a candidate, which may be wrong if the failure comes and goes or takes two tests.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from ...model import nodeids
from .trials import Observer, Selection


def by_scanning(observer: Observer, selection: Selection, *, after_each: bool) -> str | None:
    """Return the test after which the victim first shows the failure, if that alone causes it."""
    result = observer.trials.scan(selection, after_each=after_each)
    if result is None:
        return None
    observer.cleared.update(selection.tests[: result.clean])
    if result.shown is None:
        return None
    stretch = replace(selection, tests=selection.tests[result.clean : result.shown])
    if len(stretch.tests) > 1 and not after_each:
        if culprit := by_scanning(observer, stretch, after_each=True):
            return culprit
    elif culprit := by_halving(observer, stretch):
        return culprit
    # It takes several tests. Give the next search the fewest that are known to be enough.
    if not after_each and observer.quick(stretch) == "shown":
        return None
    if result.clean > 0:
        observer.quick(replace(selection, tests=selection.tests[: result.shown]))
    return None


def by_halving(observer: Observer, selection: Selection) -> str | None:
    """Return one of the selection's tests that shows the failure without the others."""

    def shows(tests: Sequence[str]) -> bool:
        return observer.quick(replace(selection, tests=tuple(tests))) == "shown"

    return halve(selection.tests, shows)


def halve(items: Sequence[str], shows: Callable[[Sequence[str]], bool]) -> str | None:
    """Return an item that `shows` holds for alone, or None if halving does not lead to one."""
    is_known_to_show = False
    while len(items) > 1:
        middle = len(items) // 2
        is_known_to_show = shows(items[:middle])
        items = items[:middle] if is_known_to_show else items[middle:]
    if items and (is_known_to_show or shows(items)):
        return items[0]
    return None


def in_file_of(victim: str, tests: Sequence[str]) -> tuple[str, ...]:
    """Return those of the tests that share the victim's file. Most polluters do."""
    file = nodeids.file_of(victim)
    return tuple(test for test in tests if nodeids.file_of(test) == file)
