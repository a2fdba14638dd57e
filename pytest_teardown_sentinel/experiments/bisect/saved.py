"""Keeps a bisection's trials in the report folder, so that it can be resumed.

The search always asks the same questions if it gets the same answers. So to resume it, we start it
from the beginning, and answer from the file for as long as that has the answer.
"""

from __future__ import annotations

import contextlib
import json
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import cast

from ...identity.fault import digest
from ...model.codec import decode, parse_json
from ...model.errors import InputError
from ...model.structs import Struct, fields_of
from ...system import files
from ..budget import OutOfBudget
from ..polluters.trials import ScanResult, Selection, Sighting
from ..proof import Sign
from ..pursuit import Pursuit


class _SavedTrial(Struct):
    question: str
    """A digest of what was asked."""
    answer: str
    """As JSON."""


class _SavedBisection(Struct):
    key: str
    can_fork: bool
    trials: list[_SavedTrial]


class SavedTrials:
    """The `Trials` of a bisection. After `most_runs` new ones, it raises `OutOfBudget`.

    They are saved at `path`, if there is one. Those saved under another `key` are ignored.
    """

    def __init__(self, pursuit: Pursuit, most_runs: int, path: Path | None, key: str) -> None:
        self.runs = 0
        """The trials that the search has had, saved ones included."""
        self._pursuit = pursuit
        self._runs_left = most_runs
        self._path = path
        self._key = key
        self._trials: list[_SavedTrial] = []
        self._unused: defaultdict[str, deque[str]] = defaultdict(deque)
        self._is_repeatable: bool | None = None
        self._next_step: tuple[str, Sequence[str]] | None = None

    def restore(self) -> int:
        """Read the trials that an earlier call has saved, and return how many there are."""
        if self._path is None:
            return 0
        with contextlib.suppress(OSError, InputError):
            saved = decode(_SavedBisection, parse_json(self._path.read_bytes()))
            if saved.key == self._key:
                self._trials = saved.trials
                if not saved.can_fork:
                    self._pursuit.stop_forking()
        for trial in self._trials:
            self._unused[trial.question].append(trial.answer)
        return len(self._trials)

    def discard(self) -> None:
        """Delete the file, since the bisection is over."""
        if self._path:
            with contextlib.suppress(OSError):
                files.remove(self._path)

    @property
    def jobs(self) -> int:
        return self._pursuit.jobs

    @property
    def can_fork(self) -> bool:
        return self._pursuit.can_fork

    def announce(self, step: str, tests: Sequence[str] = ()) -> None:
        self._next_step = (step, tests)  # it is said only if it takes a new trial

    def fresh(self, selections: Sequence[Selection]) -> list[Sighting]:
        sightings: list[Sighting] = []
        while len(sightings) < len(selections):
            waiting = selections[len(sightings) :]
            question = _question("fresh", waiting[0])
            if self._unused[question]:
                sightings.append(cast(Sighting, self._recall(question)))
                continue
            self._before_new_trial()
            batch = waiting[: self._runs_left]
            for selection, sighting in zip(batch, self._pursuit.fresh(batch), strict=True):
                self._save(_question("fresh", selection), sighting)
                sightings.append(sighting)
        return sightings

    def forked(self, selection: Selection) -> Sign:
        question = _question("forked", selection)
        return cast(Sign, self._answer(question, lambda: self._pursuit.forked(selection)))

    def victim_is_repeatable(self) -> bool:
        if self._pursuit.target.victim is None or self._pursuit.target.finding:
            return False
        if self._is_repeatable is None:
            answer = self._answer("repeatable", self._pursuit.victim_is_repeatable)
            self._is_repeatable = bool(answer)
        return self._is_repeatable

    def scan(self, selection: Selection, *, after_each: bool) -> ScanResult | None:
        if not self.victim_is_repeatable():
            return None

        def run() -> list[int | None] | None:
            result = self._pursuit.scan(selection, after_each=after_each)
            return [result.clean, result.shown] if result else None

        answer = self._answer(_question(f"scan {after_each}", selection), run)
        return ScanResult(*answer) if isinstance(answer, list) else None

    def _answer(self, question: str, run: Callable[[], object]) -> object:
        if self._unused[question]:
            return self._recall(question)
        self._before_new_trial()
        answer = run()
        self._save(question, answer)
        return answer

    def _recall(self, question: str) -> object:
        self.runs += 1
        return parse_json(self._unused[question].popleft())

    def _before_new_trial(self) -> None:
        if self._runs_left <= 0:
            raise OutOfBudget
        if self._next_step:
            self._pursuit.announce(*self._next_step)
            self._next_step = None

    def _save(self, question: str, answer: object) -> None:
        self.runs += 1
        self._runs_left -= 1
        self._trials.append(_SavedTrial(question, json.dumps(answer)))
        if self._path is None:
            return
        saved = _SavedBisection(self._key, self._pursuit.runner.can_fork, self._trials)
        with contextlib.suppress(OSError):  # a folder that was downloaded may be read-only
            files.write_atomically(self._path, json.dumps(saved, default=fields_of))


def _question(kind: str, selection: Selection) -> str:
    return digest(kind, selection.tests, selection.imports)
