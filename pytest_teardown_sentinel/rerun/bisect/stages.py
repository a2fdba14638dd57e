"""The three questions of a bisection: which tests, which other imports, and is that all?"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ...model import nodeids
from .search import Observation, Search, members

Stage = Literal["tests", "files", "rest"]
#: The tests that were not found guilty are rerun until a second culprit would probably have shown.
_REST_DOUBT, _MOST_REST_RUNS = 0.2, 8


class Selection(NamedTuple):
    stage: Stage
    items: int
    tests: list[str]
    files: list[str] | None
    """What to collect. None for all that the recorded arguments select."""


@dataclass
class Answer:
    result: Literal["tests", "import", "not-reproduced"] = "not-reproduced"
    tests: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    """Test modules whose import is needed, other than those of `tests`."""
    victim: str | None = None
    confidence: float = 0.0
    reproduced: bool = False
    complete: bool = False
    rate: float | None = None
    rest_fails: bool | None = None
    candidates: list[str] = field(default_factory=list)
    runs: int = 0
    command: str | None = None


class Bisection:
    """`victim` is a test that the fault shows in. It ends every trial, and is not searched."""

    def __init__(
        self,
        sequence: Sequence[str],
        suspects: Sequence[str],
        files: Sequence[str],
        victim: str | None,
    ) -> None:
        self._sequence = list(sequence)
        self._all_files = files
        self._victim = victim
        suspected = set(suspects).intersection(sequence)
        self._ranked = sorted(sequence, key=lambda nodeid: nodeid not in suspected)
        self.tests = Search(
            len(sequence),
            len(suspected),
            none_needed=0.5 if victim else 0.1,  # most tests that fail do so on their own
            patience=10 if victim else 30,
        )
        self.log: list[tuple[Stage, int, bool]] = []
        self._guilty: list[str] | None = None
        self._other_files: list[str] = []
        self._files = Search(0)
        self._rest: list[bool] = []

    def record(self, stage: Stage, items: int, failed: bool) -> None:
        self.log.append((stage, items, failed))
        if stage == "rest":
            self._rest.append(failed)
            if failed:  # a second culprit is far less likely than an import
                self.tests.none_needed = 0.99
        if stage == "files":
            self._files.trials.append(Observation(items, failed))
        elif self._guilty is None and (stage == "tests" or not failed):
            self.tests.trials.append(Observation(items, failed))
            standing = self.tests.standing()
            if standing.next_trial is None and standing.confidence:
                self._begin_on_files(self.tests.smallest_failing() or 0)

    def _begin_on_files(self, guilty: int) -> None:
        self._guilty = self._in_order(guilty)
        own = self._own_files()
        self._other_files = [file for file in self._all_files if file not in own]
        self._files = Search(len(self._other_files), none_needed=0.9 if own else 0.5)
        failures, runs = self.tests.rate()  # all of which collected every file
        self._files.trials = [
            Observation(self._files.everything, n < failures) for n in range(runs)
        ]

    def _in_order(self, items: int) -> list[str]:
        chosen = {self._ranked[index] for index in members(items)}
        return [nodeid for nodeid in self._sequence if nodeid in chosen]

    def _with_victim(self, tests: list[str]) -> list[str]:
        return [*tests, self._victim] if self._victim else tests

    def _own_files(self) -> set[str]:
        return {nodeids.split(nodeid)[0] for nodeid in self._with_victim(self._guilty or [])}

    def next_selection(self, pending: Sequence[Selection] = ()) -> Selection | None:
        """None if there is nothing to try, or nothing until the pending trials are in."""
        if self._guilty is None:
            items = self.tests.standing([one.items for one in pending]).next_trial
            if items is None:
                return None
            # Clean runs of the other tests clear the imports just as runs of no test would.
            alone = self.tests.smallest_failing() or 0
            if (
                not items
                and alone.bit_count() == 1
                and not pending
                and (rest := self._rest_without(alone))
            ):
                return rest
            return Selection("tests", items, self._with_victim(self._in_order(items)), None)
        if pending:
            return None
        if (items := self._files.standing().next_trial) is not None:
            wanted = self._own_files() | {self._other_files[index] for index in members(items)}
            files = [file for file in self._all_files if file in wanted]
            return Selection("files", items, self._with_victim(self._guilty), files)
        return self._rest_without(self.tests.smallest_failing() or 0)

    def _rest_without(self, guilty: int) -> Selection | None:
        rest = self.tests.everything & ~guilty
        settled = any(self._rest) or self.tests.chance_to_miss(len(self._rest)) <= _REST_DOUBT
        if not guilty or not rest or settled or len(self._rest) >= _MOST_REST_RUNS:
            return None
        return Selection("rest", rest, self._with_victim(self._in_order(rest)), None)

    def answer(self) -> Answer:
        standing, (failures, runs) = self.tests.standing(), self.tests.rate()
        answer = Answer(victim=self._victim, runs=len(self.log), reproduced=failures > 0)
        answer.rate = round(failures / runs, 3) if failures else None
        answer.complete = self.next_selection() is None
        if self._guilty is None:
            likeliest = [*standing.needed, *(item for item, _ in standing.candidates)]
            answer.candidates = [self._ranked[item] for item in likeliest[:10]]
            return answer
        files = self._files.standing()
        settled = files.next_trial is None
        answer.files = [self._other_files[index] for index in files.needed] if settled else []
        answer.confidence = round(standing.confidence * (files.confidence if settled else 1), 4)
        answer.rest_fails = any(self._rest) if self._rest and self._guilty else None
        if self._guilty:
            answer.result, answer.tests = "tests", self._guilty
        elif self._victim and settled and not answer.files:
            answer.result, answer.tests = "tests", [self._victim]
        elif settled or not self._victim:
            answer.result = "import"
        return answer

    def candidates_left(self) -> int:
        failing = self.tests.smallest_failing()
        if failing is None:
            return len(self._sequence)
        standing = self.tests.standing()
        mass, count = sum(chance for _, chance in standing.candidates) * 0.95, 0
        for _, chance in standing.candidates:
            if mass <= 0:
                break
            mass, count = mass - chance, count + 1
        return count + len(standing.needed)
