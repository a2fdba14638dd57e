"""It is not flaky here at all."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..study import Proof, Study

RANK = 99


def investigate(study: Study) -> Proof | None:
    from ..study import Proof

    if study.passes:
        return None
    if left := study.lab.left_by(study.recorded) if study.recorded else []:
        names = ", ".join(left[:5])
        study.not_tried.append(f"a clean checkout: undo what the failed run wrote ({names})")
        return None
    proof = Proof(study.alone, f"It failed in all {study.failures} runs, whatever was varied.")
    proof.advice = "Read its failure: the test, the code or this machine's set-up is wrong."
    proof.advice += " If it once passed here, look for a file or folder that a run has left."
    return proof
