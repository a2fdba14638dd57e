"""Takes one test through the steps of a diagnosis, and words the answer."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Callable, Iterator

from ...model.report import Diagnosis
from . import examples, state, unknown
from .broken import AlwaysFails
from .clean_start import without_leftovers
from .fixing.patcher import Mending, Patcher
from .steps import steps_for
from .study import Cause, Proof, Study


class Inquiry:
    """One test's diagnosis. If the budget cuts it short, `go_on` can be called again later."""

    def __init__(
        self, study: Study, choose_steps: Callable[[Study], list[Cause]] = steps_for
    ) -> None:
        self.study = study
        self.proof: Proof | None = None
        self.is_over = False
        self.mending: Mending | None = None
        self._choose_steps = choose_steps
        self._steps: deque[Cause] | None = None
        self._tried: list[str] = []
        self._runs = 0

    def go_on(self) -> None:
        """Find the cause, and then the state behind it. Raise `OutOfBudget` if time is up."""
        self.find_proof()
        with self._at_work():
            if self.proof and self.proof.turning:
                self.proof.found_state = state.state_behind(self.study, self.proof.turning)
        self.is_over = True

    def find_proof(self) -> None:
        """Take steps until a cause is proved or none is left."""
        if self._steps is None:
            with self._at_work():
                self._steps = deque(self._first_look())
        with self._at_work():
            while self._steps and self.proof is None:
                if names := self._steps[0].names(self.study):
                    self.proof = self._steps[0].investigate(self.study)
                    self._tried += names
                self._steps.popleft()

    def mend(self, patcher: Patcher) -> None:
        """Have a remedy for the proved cause added to the patch, if there is one."""
        if self.proof:
            with self.study.runner.editing(self.study.edits):
                self.mending = patcher.mend(self.study, self.proof)

    @contextlib.contextmanager
    def _at_work(self) -> Iterator[None]:
        """Give the trials of a block this study's files, and count them."""
        runner = self.study.runner
        runs_before = runner.runs
        try:
            with runner.editing(self.study.edits):
                yield
        finally:
            self._runs += runner.runs - runs_before

    def _first_look(self) -> list[Cause]:
        """Run the test alone, and return the steps that are to follow."""
        self.study.run_alone()
        self.study = without_leftovers(self.study)
        study = self.study
        if study.sign_alone == "void" and not study.target.order:
            study.not_tried.append("every cause, since it skips here, or fails in another way")
            return []
        return self._choose_steps(study)

    def diagnosis(self, why_cut_short: str) -> tuple[Diagnosis, str | None]:
        """Return what is known, and its command with the secrets masked, for the report."""
        study = self.study
        proof = self.proof or self._proof_of_always_failing()
        answer = Diagnosis(study.test, runs=self._runs)
        answer.tried = list(dict.fromkeys(self._tried))
        answer.not_tried = list(dict.fromkeys(study.not_tried))
        if not self.is_over:
            answer.not_tried.append(f"{self._steps_left()}, since {why_cut_short}")
        masked_command = None
        if proof:
            self._put_proof(proof, answer)
            answer.command, masked_command = study.runner.shell_lines(proof.failing)
        else:
            answer.runs = len(study.signs) or self._runs  # as its summary counts them
            answer.summary = unknown.summary_of(study, is_over=self.is_over)
            answer.advice = unknown.next_step_for(study, is_over=self.is_over)
        if study.edits:
            answer.summary += (
                f" It was run without what earlier runs have left ({study.harmful_leftovers}). "
                "Until you delete that, the test fails alone too."
            )
        if answer.cause in ("random-seed", "always-fails", "unknown"):
            recorded = [study.target.failure] if study.target.failure else []
            failures = [*study.failures, *recorded]
            answer.example = examples.falsifying_example(failures)
            if answer.example:
                answer.advice = examples.advice_on(failures)
        return answer, masked_command

    def _put_proof(self, proof: Proof, answer: Diagnosis) -> None:
        answer.cause = proof.cause
        answer.tried = [name for name in answer.tried if name != proof.cause]
        answer.summary = proof.summary
        answer.advice = proof.advice
        answer.culprit = proof.culprit
        answer.location = proof.location
        answer.state = [*proof.state, *map(state.describe, proof.found_state)]
        answer.setting = proof.failing.as_setting()
        if proof.found_state and proof.cause != "needs-earlier-test":
            answer.advice = state.advice_on(proof.found_state) or proof.advice
        elif proof.cause == "order" and (leak := self.study.target.leak_of(proof.culprit)):
            answer.summary += f" The failed run also reported of that test: {leak.summary}."
            answer.advice = leak.advice
        elif proof.turning and self.is_over and not proof.found_state:
            answer.summary += (
                " The state behind that was not found. It may be in native code, a thread, "
                "or another process."
            )

    def _proof_of_always_failing(self) -> Proof | None:
        """Return the proof that it always fails, if the steps so far are enough for that."""
        step = AlwaysFails(if_alike=True)
        if not self.is_over and step.names(self.study):
            return step.investigate(self.study)
        return None

    def _steps_left(self) -> str:
        if self.proof:
            return "the state that is left behind"
        if self._steps is None:
            return "every cause"
        names = [name for step in self._steps for name in step.names(self.study)]
        untouched = [name for name in dict.fromkeys(names) if name not in self._tried]
        untouched = [name for name in untouched if name != "always-fails"]
        return ", ".join(untouched) or "the slower experiments"
