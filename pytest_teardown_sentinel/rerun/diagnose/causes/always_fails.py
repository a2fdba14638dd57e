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
    proof = Proof(study.alone, f"It failed in all {study.failures} runs, whatever was varied.")
    proof.advice = "Read its failure: the test, the code or this machine's set-up is wrong."
    return proof
