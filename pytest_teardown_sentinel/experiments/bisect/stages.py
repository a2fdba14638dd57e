"""A bisection's questions, in order: which tests, is it really those, and does the command work?

If it does not, another module's import is needed too, and that is searched for in the same way.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ...model import nodeids
from .control import Control, grows, stand_ins
from .search import Observation, Search, members

#: "rest" is a control. "void" could not have shown the fault, and counts only as a run.
Stage = Literal["tests", "rest", "command", "files", "void"]
#: The command is run until the fault would have shown but for this chance.
_COMMAND_DOUBT, _MOST_COMMAND_RUNS = 0.1, 20
_MOST_VOID_IN_A_ROW = 5


class Selection(NamedTuple):
    stage: Stage
    items: int
    tests: list[str]
    files: list[str] | None
    """What to collect. None for all that the recorded arguments select."""


class Entry(NamedTuple):
    stage: Stage
    items: int
    failed: bool
    variant: str = ""
    """For a crash with another stack than the recorded one, its signature."""


@dataclass
class Answer:
    result: Literal["tests", "import", "not-reproduced", "inconclusive"] = "inconclusive"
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
    grows: bool = False
    """It takes a number of tests, or a length of time, and any tests will do for that."""
    moved: bool = False
    """The crash came with other stacks than the recorded one."""
    other_failures: int = 0
    """Trials that went wrong in another way."""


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
        self._suspected = set(suspects).intersection(sequence)
        self._ranked = sorted(sequence, key=lambda nodeid: nodeid not in self._suspected)
        self.log: list[Entry] = []
        self.other_failures = 0
        self._separate: set[str] = set()
        """The variants that have turned out to be another crash."""
        self._start_over()

    def _start_over(self) -> None:
        self.tests = Search(
            len(self._sequence),
            len(self._suspected),
            none_needed=0.5 if self._victim else 0.1,  # most tests that fail do so on their own
            patience=10 if self._victim else 30,
        )
        self._rivals: list[Observation] = []
        """Controls that failed. The search cannot use them: it follows one set of tests down."""
        self._controls = 0
        self._accused: int | None = None
        self._files: Search | None = None
        self._other_files: list[str] = []
        self._commands: list[bool] = []

    @property
    def _observed(self) -> list[Observation]:
        return self.tests.trials + self._rivals

    def record(self, stage: Stage, items: int, failed: bool, variant: str = "") -> None:
        self.log.append(Entry(stage, items, failed, variant))
        if stage == "rest" and failed and self._tells_crashes_apart(variant):
            self._start_over()
            for entry in self.log:
                if entry.stage in ("tests", "rest"):
                    self._apply(entry._replace(stage="tests"))
        else:
            self._apply(self.log[-1])

    def _tells_crashes_apart(self, variant: str) -> bool:
        """A fault that moves follows one set of tests. Here two sets have a stack each."""
        smallest = self.tests.smallest_failing()
        own = {e.variant for e in self.log[:-1] if e.failed and e.items == smallest}
        if variant in own or variant in self._separate or "" not in {variant, *own}:
            return False
        self._separate |= {variant} if variant else own
        return True

    def _apply(self, entry: Entry) -> None:
        failed = entry.failed and entry.variant not in self._separate
        seen = Observation(entry.items, failed)
        self._controls += entry.stage == "rest"
        if entry.stage == "command":
            self._commands.append(failed)
        elif entry.stage == "files" and self._files:
            self._files.trials.append(seen)
        elif (
            entry.stage == "rest" and failed and (self.tests.smallest_failing() or 0) & ~seen.items
        ):
            self._rivals.append(seen)
            self.tests.none_needed = 0.99  # a second culprit is far less likely than an import
        elif entry.stage in ("tests", "rest"):
            self.tests.trials.append(seen)
            if self._accused is None or (failed and self._accused & ~seen.items):
                standing = self.tests.standing()
                done = standing.next_trial is None and standing.confidence
                self._accused = self.tests.smallest_failing() if done else None
        if self._files is None and self._needs_files():
            self._begin_on_files()

    def _needs_files(self) -> bool:
        if self._accused == 0 and not self._victim:
            return True
        return bool(self._commands) and self._command_gave_up()

    def _command_gave_up(self) -> bool:
        runs = len(self._commands)
        unlikely = self.tests.chance_to_miss(runs) <= _COMMAND_DOUBT or runs >= _MOST_COMMAND_RUNS
        return unlikely and not any(self._commands)

    def _begin_on_files(self) -> None:
        own = self._own_files()
        self._other_files = [file for file in self._all_files if file not in own]
        self._files, self._commands = Search(len(self._other_files), none_needed=0.5), []
        failures, runs = self.tests.rate()  # all of which collected every file
        self._files.trials = [
            Observation(self._files.everything, n < failures) for n in range(runs)
        ]

    def in_order(self, items: int) -> list[str]:
        """With the victim."""
        chosen = {self._ranked[index] for index in members(items)}
        tests = [nodeid for nodeid in self._sequence if nodeid in chosen]
        return [*tests, self._victim] if self._victim else tests

    @property
    def smallest_failing(self) -> list[str]:
        return self.in_order(self.tests.smallest_failing() or 0)

    def _own_files(self) -> set[str]:
        return {nodeids.split(nodeid)[0] for nodeid in self.in_order(self._accused or 0)}

    def _arms(self) -> dict[int, Control]:
        accused, size = self._accused or 0, self.tests.size
        suspects = self.tests.suspects
        return {
            item: Control(item, accused, size, 0.6 / (suspects if item < suspects else size), seen)
            for seen in [self._observed]
            for item in members(accused)
        }

    def _grows(self) -> bool:
        """Other tests, and no more of them, have failed as the fewest that we know of do."""
        smallest = (self.tests.smallest_failing() or 0).bit_count()
        rivalled = any(rival.items.bit_count() <= smallest for rival in self._rivals)
        return rivalled and grows(self.tests.size, smallest, self._observed)

    def next_selection(self, pending: Sequence[Selection] = ()) -> Selection | None:
        """None if there is nothing to try, or nothing until the pending trials are in."""
        latest = [entry.stage for entry in self.log[-_MOST_VOID_IN_A_ROW:]]
        if latest == ["void"] * _MOST_VOID_IN_A_ROW:
            return None
        if self._accused is None:
            return self._search(pending)
        if pending:
            return None
        arms = self._arms().values()
        judgements = [arm.judgement() for arm in arms]
        for arm, judgement in zip(arms, judgements, strict=True):
            if judgement is None:
                return Selection("rest", items := arm.next_trial(), self.in_order(items), None)
        if set(judgements) == {"replaceable"}:  # then perhaps it takes no test at all
            tried = sum(not trial.items for trial in self.tests.trials)
            if self.tests.chance_to_miss(tried) > _COMMAND_DOUBT / 4 and tried < _MOST_COMMAND_RUNS:
                return Selection("tests", 0, self.in_order(0), None)
        if "unsettled" in judgements or (judgements and "needed" not in judgements):
            return None
        tests = self.in_order(self._accused)
        if self._files and (wanted := self._files.standing().next_trial) is not None:
            names = self._own_files() | {self._other_files[index] for index in members(wanted)}
            return Selection("files", wanted, tests, [f for f in self._all_files if f in names])
        if any(self._commands) or (self._commands and self._command_gave_up()):
            return None
        return Selection("command", self._accused, tests, self._needed_files())

    def _search(self, pending: Sequence[Selection]) -> Selection | None:
        standing = self.tests.standing([one.items for one in pending])
        if standing.next_trial is None or self._grows():
            return None
        failing, stage, items = self.tests.smallest_failing() or 0, "tests", standing.next_trial
        rest = self.tests.everything & ~failing
        # A search that drags on may be one for a fault that any tests bring about.
        due = (len(standing.needed) > 2) + max(len(self.tests.trials) - 30, 0) // 6
        if pending or not rest or not failing:
            pass
        elif not items and failing.bit_count() == 1 and not self._rivals:
            stage, items = "rest", rest  # if clean, they clear the imports as no test would
        elif self._controls < due and (
            standing.needed[2:] or rest.bit_count() >= failing.bit_count()
        ):
            count, held = failing.bit_count(), sum(1 << item for item in standing.needed)
            others = stand_ins(count, rest, self._observed, self._controls)
            others |= stand_ins(count - others.bit_count(), failing & ~held, ())
            stage, items = "rest", others
        return Selection("rest" if stage == "rest" else "tests", items, self.in_order(items), None)

    def _needed_files(self) -> list[str]:
        needed = self._files.standing().needed if self._files else []
        return [self._other_files[index] for index in needed]

    @property
    def command_works(self) -> bool:
        return any(self._commands)

    def answer(self) -> Answer:
        standing, (failures, runs) = self.tests.standing(), self.tests.rate()
        answer = Answer(victim=self._victim, runs=len(self.log), reproduced=failures > 0)
        answer.rate = round(failures / runs, 3) if failures else None
        answer.complete, answer.other_failures = self.next_selection() is None, self.other_failures
        answer.moved = any(
            e.failed and e.variant and e.variant not in self._separate for e in self.log
        )
        arms = self._arms()
        judgements = {item: arm.judgement() for item, arm in arms.items()}
        answer.grows = "replaceable" in judgements.values() or self._grows()
        needed = sum(1 << item for item, judgement in judgements.items() if judgement == "needed")
        settled = "unsettled" not in judgements.values() and (needed or not judgements)
        if (
            self._accused is None
            or not answer.complete
            or not settled
            or self.log[-1].stage == "void"
        ):
            if answer.complete and not failures and not self.other_failures:
                answer.result = "not-reproduced"
            likeliest = [*standing.needed, *(item for item, _ in standing.candidates)]
            answer.candidates = [self._ranked[item] for item in likeliest[:10] if not answer.grows]
            return answer
        answer.files = self._needed_files()
        answer.tests = [nodeid for nodeid in self.in_order(needed) if nodeid != self._victim]
        answer.confidence = standing.confidence or 1.0
        for item in members(needed):
            answer.confidence *= 1 - arms[item].doubt() * (len(arms) < self.tests.size)
        files = self._files.standing().confidence if self._files else 1
        answer.confidence = round(answer.confidence * files, 4)
        answer.rest_fails = bool(self._rivals) and not answer.grows if needed else None
        if self._victim and not needed and not answer.files:
            answer.tests = [self._victim]
        answer.result = "tests" if answer.tests else "import"
        return answer

    def candidates_left(self) -> int:
        if self.tests.smallest_failing() is None:
            return len(self._sequence)
        standing = self.tests.standing()
        mass, count = sum(chance for _, chance in standing.candidates) * 0.95, 0
        for _, chance in standing.candidates:
            if mass <= 0:
                break
            mass, count = mass - chance, count + 1
        return count + len(standing.needed)
