"""Finds the state through which earlier tests turn a test's outcome round.

One trial lists all that has changed by the time the test starts, which is mostly noise. Others then
put some of it back, until the fewest items are left that give the test its own outcome again. Only
those are reported. A last trial finds the line that changes each.

If the test can be repeated, it also runs first, and changes count from then on. That leaves out
whatever it sets up for itself: its imports, its shared fixtures, the framework's test database.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...model import state
from ...model.codec import decode, parse_json
from ...model.command import TrialSpec
from ...model.forks import ForkRequest
from ...model.paths import relative
from ...model.state import StateItem, StateOrigin, StateRequest
from ...model.structs import fields_of
from ...system.secrets import scrub
from ..trial import Trial
from . import libraries
from .study import FoundState, Study

_MOST_CANDIDATES = 1_000
_MOST_TRIED_SINGLY = 20
_MOST_NEEDED = 8
_PROXIED = "._wrapped"
#: Imports are at first left out, since much breaks if a module is imported a second time.
_RANK_OF_IMPORTS = 6
#: How often the test must turn round with the items and not without, after the search has found so.
_CONFIRMATIONS = 2


def state_behind(study: Study, turning: TrialSpec) -> list[FoundState]:
    """Return what the earlier tests of a spec leave that decides the outcome, if that is found."""
    if study.sign_alone == "void":
        return []
    study.announce("looking for the state that is left behind")
    earlier = turning.tests[:-1]
    searches = [_StateSearch(study, turning, (*(earlier or turning.tests), study.test), start=0)]
    if earlier and _is_repeatable(study, turning):
        searches.insert(0, _StateSearch(study, turning, (study.test, *turning.tests), start=1))
    for search in searches:
        if items := search.find():
            return search.with_origins(items)
    return []


def _is_repeatable(study: Study, turning: TrialSpec) -> bool:
    request = ForkRequest(tests=[study.test, study.test])
    with_its_imports = replace(turning, variations=study.alone.variations)
    _, signs = study.pursuit.run_request(with_its_imports, request)
    return signs == [study.sign_alone, study.sign_alone]


@dataclass
class _StateSearch:
    """A search in one order of `tests`, in which changes count once `start` of them have run."""

    study: Study
    turning: TrialSpec
    tests: tuple[str, ...]
    start: int
    _changed: list[StateItem] = field(default_factory=list)

    def find(self) -> list[StateItem]:
        """Return the fewest items that must be put back, or none."""
        trial, is_turned = self._run(StateRequest(action="watch"), wants_own_outcome=False)
        if not is_turned:
            return []
        self._changed = _changed_in(trial)
        candidates = self._candidates(trial)
        for group in _groups(candidates):
            if not self._restores(group):
                continue
            needed = fewest_needed(group, self._restores)
            if needed and self._is_confirmed(needed):
                return needed
        return []

    def with_origins(self, items: list[StateItem]) -> list[FoundState]:
        """Return the items, each with the place that changes it if that can be seen."""
        trial, _ = self._run(StateRequest(action="locate", items=items), wants_own_outcome=False)
        origins = [decode(StateOrigin, parse_json(text)) for (text,) in trial.said(state.ORIGIN)]
        by_address = {tuple(origin.address): origin for origin in origins}
        found = [FoundState(item, by_address.get(item.address)) for item in self._as_shown(items)]
        for found_state in found:
            show_values_behind_proxy(found_state.item, self._changed)
            libraries.put_in_plain_words(found_state.item)
        return _without_proxies(found)

    def _as_shown(self, items: list[StateItem]) -> list[StateItem]:
        """Give items their values from the failing order, in which the test comes only last."""
        if self.start == 0:
            return items
        plain_order = replace(self, tests=self.tests[self.start :], start=0)
        request = StateRequest(action="watch", items=items)
        trial, _ = plain_order._run(request, wants_own_outcome=False)
        seen = {item.address: item for item in _changed_in(trial) if item.kind != "file"}
        for item in items:
            if item.address in seen:
                item.old = seen[item.address].old
                item.new = seen[item.address].new
        return items

    def _candidates(self, watched: Trial) -> list[StateItem]:
        """Return what has changed, the likeliest first, except what the test changes anyway."""
        items = _changed_in(watched)
        items += _files_outside(watched, self.study)
        if self.start == 0:
            alone = replace(self, tests=(self.study.test,))
            trial, _ = alone._run(StateRequest(action="watch-fixtures"), wants_own_outcome=True)
            its_own = {(item.address, item.new) for item in _changed_in(trial)}
            items = [item for item in items if (item.address, item.new) not in its_own]
        unique = {item.address: item for item in items}
        return sorted(unique.values(), key=_rank)[:_MOST_CANDIDATES]

    def _restores(self, items: Sequence[StateItem]) -> bool:
        """Return True if the test does what it does alone, once these items are put back."""
        request = StateRequest(action="put-back", items=list(items))
        _, is_restored = self._run(request, wants_own_outcome=True)
        return is_restored

    def _is_confirmed(self, items: list[StateItem]) -> bool:
        for _ in range(_CONFIRMATIONS):
            # This looks at the same items as putting them back does, but leaves them as they are.
            request = StateRequest(action="watch", items=items)
            _, is_turned = self._run(request, wants_own_outcome=False)
            if not is_turned or not self._restores(items):
                return False
        return True

    def _run(self, request: StateRequest, *, wants_own_outcome: bool) -> tuple[Trial, bool]:
        """Run the tests. Return the trial, and whether the last test had the outcome wanted.

        That is the one it has alone if `wants_own_outcome`, and else the opposite.
        """
        study = self.study
        request.start = self.start
        spec = replace(self.turning, variations=study.alone.variations)
        spec = spec.varied(state.VARIATION, json.dumps(request, default=fields_of))
        trial, signs = study.pursuit.run_request(spec, ForkRequest(tests=list(self.tests)))
        if len(signs) < self.tests.count(study.test) or signs[-1] == "void":
            return trial, False
        return trial, (signs[-1] == study.sign_alone) == wants_own_outcome


def show_values_behind_proxy(item: StateItem, changed: list[StateItem]) -> None:
    """Give an item of a lazy proxy the values that the proxy passes on.

    Django's `settings` keeps a copy of each value that is read, and drops it when that is set. So
    the copy may be unset on either side. The value behind it is unset while a default applies.
    """
    proxy = [step for step in item.path if step != _PROXIED]
    by_path = {tuple(other.path): other for other in changed if other.key == item.key}
    behind = by_path.get((*proxy, _PROXIED))
    copy = by_path.get(tuple(proxy))
    if behind is None or copy is None:
        return
    item.old = copy.old if behind.old == state.UNSET else behind.old
    item.new = behind.new


def _without_proxies(found: list[FoundState]) -> list[FoundState]:
    """Name what a lazy proxy such as Django's `settings` passes on by the proxy, and only once."""
    by_address: dict[tuple[str, ...], FoundState] = {}
    proxied_first = sorted(found, key=lambda found_state: _PROXIED not in found_state.item.path)
    for found_state in proxied_first:
        item = found_state.item
        item.path = [step for step in item.path if step != _PROXIED]
        item.name = item.name.replace(f"{_PROXIED}.", ".")
        by_address.setdefault(item.address, found_state)
    return list(by_address.values())


def _changed_in(trial: Trial) -> list[StateItem]:
    return [decode(StateItem, parse_json(text)) for (text,) in trial.said(state.CHANGED)]


def _files_outside(trial: Trial, study: Study) -> Iterator[StateItem]:
    """Yield the files that a trial's view has seen change outside the rootdir, as in the home."""
    rootdir = Path(study.runner.command.rootdir).resolve()
    home = Path(os.path.expanduser("~")).resolve()
    for change in sorted(trial.changes or []):
        path = Path(change.path)
        if path.is_relative_to(rootdir) or ".git" in path.parts:
            continue
        how = "created" if change.path in study.edits else change.how
        if path.is_relative_to(home):
            name = path.relative_to(home).as_posix()
            yield state.file_item("home", name, how, is_folder=change.is_folder)
        else:
            name = relative(path, rootdir)
            yield state.file_item("rootdir", name, how, is_folder=change.is_folder)


def _rank(item: StateItem) -> int:
    """Return how unlikely a kind of item is. Of two that would both do, the likelier is named."""
    if item.is_import:
        return _RANK_OF_IMPORTS
    if item.kind == "table":  # rather than the file that it is in
        return 0
    if item.source or item.is_patch:
        return 1
    if item.kind in ("environment", "logger", "setting"):
        return 2
    if item.kind == "file" or item.fixture:
        return 3
    return 5 if item.kind == "cache" else 4


def _groups(items: list[StateItem]) -> Iterator[list[StateItem]]:
    """Yield all of the items, and then smaller groups, since putting one back may do harm."""
    groups = [[item for item in items if _rank(item) < _RANK_OF_IMPORTS], items]
    for rank in sorted({_rank(item) for item in items}):
        groups.append([item for item in items if _rank(item) == rank])
    groups += [[item] for item in items[:_MOST_TRIED_SINGLY]]
    groups += [[item] for item in items if item.is_import][:_MOST_TRIED_SINGLY]
    for position, group in enumerate(groups):
        if group and group not in groups[:position]:
            yield group


def fewest_needed(
    items: Sequence[StateItem], is_enough: Callable[[Sequence[StateItem]], bool]
) -> list[StateItem]:
    """Reduce items that are enough to those that are needed. Return none if there are too many.

    The shortest start of the list that is enough ends with a needed item. That one is kept, and the
    search goes on among those before it.
    """
    needed: list[StateItem] = []
    while len(needed) < _MOST_NEEDED:
        too_few = 0
        enough = len(items)
        while enough - too_few > 1:
            middle = (too_few + enough) // 2
            if is_enough([*items[:middle], *needed]):
                enough = middle
            else:
                too_few = middle
        needed.insert(0, items[enough - 1])
        items = items[: enough - 1]
        if not items or is_enough(needed):
            return needed
    return []


def describe(found: FoundState) -> str:
    """Say in a line what has changed, how, and where."""
    item = found.item
    change = item.new if item.kind == "file" else f"{item.old} -> {item.new}"
    if item.old == item.new:
        change = f"{item.old}, changed"
    text = f"{item.name}: {change}"
    origin = found.origin
    if origin and origin.lines:
        text += f", at {origin.lines[-1]}"
        if origin.lines[0] != origin.lines[-1]:
            text += f" (called from {origin.lines[0]})"
    if origin and origin.fixture and not origin.fixture.name.startswith("_"):
        text += f", in fixture `{origin.fixture.name}`"
    return scrub(text)


def advice_on(found: Sequence[FoundState]) -> str | None:
    """Return how to mend a test that leaves this state, where there is more to say than usual."""
    item = found[0].item
    if item.is_patch:
        return "A patch is started there and never stopped. Use it in a `with`, or stop it."
    if advice := libraries.advice_on(item):
        return advice
    if item.fixture:
        return (
            f"The tests share fixture `{item.fixture.name}`, whose scope is {item.fixture.scope}. "
            "Give each test its own, or undo the change afterwards."
        )
    if item.is_import:
        return "Take that module out of sys.modules with monkeypatch, in the test that minds it."
    if item.is_inside_a_function:
        return (
            "The function keeps that from call to call, in a default argument or a closure. "
            "Make it create a new one for each call, or give it a way to start afresh."
        )
    if item.kind == "cache":
        return "Call its cache_clear() before each test that depends on it."
    if item.kind == "table":
        return "Roll that change back, or delete those rows afterwards."
    if item.kind == "file":
        return "Work in tmp_path instead, or undo that change afterwards."
    return None
