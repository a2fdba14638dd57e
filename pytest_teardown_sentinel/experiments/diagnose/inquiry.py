"""Takes one test through the steps of a diagnosis, and words the answer."""

from __future__ import annotations

from collections import deque

from ...model.report import Diagnosis
from ...model.stats import STREAK_OF_A_CHANGE, upper_bound
from ...model.text import count_of, first_line
from .broken import AlwaysFails
from .steps import steps_for
from .study import Cause, Proof, Study


class Inquiry:
    """One test's diagnosis. If the budget cuts it short, `go_on` can be called again later."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.proof: Proof | None = None
        self.is_over = False
        self._steps: deque[Cause] | None = None
        self._tried: list[str] = []
        self._runs = 0

    def go_on(self) -> None:
        """Take steps until a cause is proved or none is left. Raise `OutOfBudget` meanwhile."""
        runs_before = self.study.runner.runs
        try:
            self._find_proof()
            if self.proof and self.proof.find_state:
                self.proof.state = self.proof.find_state()
            self.is_over = True
        finally:
            self._runs += self.study.runner.runs - runs_before

    def _find_proof(self) -> None:
        study = self.study
        if self._steps is None:
            study.run_alone()
            self._steps = deque(steps_for(study))
            if study.sign_alone == "void" and not study.target.order:
                self._steps.clear()
                study.not_tried.append("every cause, since it skips here, or fails in another way")
        while self._steps and self.proof is None:
            if names := self._steps[0].names(study):
                self.proof = self._steps[0].investigate(study)
                self._tried += names
            self._steps.popleft()

    def diagnosis(self, why_cut_short: str) -> tuple[Diagnosis, str | None]:
        """Return what is known, and its command with the secrets masked, for the report."""
        study = self.study
        proof = self.proof or self._is_broken()
        answer = Diagnosis(study.test, runs=self._runs)
        answer.tried = list(dict.fromkeys(self._tried))
        answer.not_tried = list(dict.fromkeys(study.not_tried))
        if self.proof is None and not self.is_over:
            answer.not_tried.append(f"{self._causes_left()}, since {why_cut_short}")
        if proof is None:
            answer.summary = self._unknown()
            return answer, None
        answer.cause = proof.cause
        answer.tried = [name for name in answer.tried if name != proof.cause]
        answer.summary = proof.summary
        answer.advice = proof.advice
        answer.culprit = proof.culprit
        answer.location = proof.location
        answer.state = proof.state
        answer.setting = proof.failing.as_setting()
        answer.command, masked_command = study.runner.shell_lines(proof.failing)
        return answer, masked_command

    def _is_broken(self) -> Proof | None:
        """Return the proof that it always fails, if the steps so far are enough for that."""
        step = AlwaysFails(if_alike=True)
        if not self.is_over and step.names(self.study):
            return step.investigate(self.study)
        return None

    def _causes_left(self) -> str:
        if self._steps is None:
            return "every cause"
        names = [name for step in self._steps for name in step.names(self.study)]
        untouched = [name for name in dict.fromkeys(names) if name not in self._tried]
        untouched = [name for name in untouched if name != "always-fails"]
        return ", ".join(untouched) or "the slower experiments"

    def _unknown(self) -> str:
        """Say what the runs have shown, and claim no more than the steps that were taken."""
        study = self.study
        runs = len(study.signs)
        failures = study.signs.count("shown")
        if not runs:
            summary = "No run said anything about it."
        elif not failures:
            summary = (
                f"It ran {count_of(runs, 'time')} and passed. A failure that comes in fewer than "
                f"{upper_bound(0, runs):.0%} of runs could have been missed, as could one that "
                "needs another machine."
            )
        else:
            summary = f"It failed in {failures} of the {count_of(runs, 'time')} that it ran"
            if study.failures:
                summary += f", with: {first_line(study.failures[0].message)}"
            summary += f". {self._on_the_failures()}"
        if study.other_failures:
            other = first_line(study.other_failures[0].message)
            count = count_of(len(study.other_failures), "run")
            summary += f" In {count} it failed in another way, which does not count: {other}"
        return summary

    def _on_the_failures(self) -> str:
        study = self.study
        latest = study.signs[-STREAK_OF_A_CHANGE:]
        if study.has_passed and "clean" not in latest:
            return (
                "It passed at first and has failed ever since, so something outside the checkout "
                "has changed, such as a database or a service's quota."
            )
        if not self.is_over:
            return "The search for the cause was not finished."
        return "Nothing that was varied decides that."
