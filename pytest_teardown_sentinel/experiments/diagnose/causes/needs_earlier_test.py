"""It counts on what an earlier test sets up."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..study import Proof, Study

RANK = 11


def investigate(study: Study) -> Proof | None:
    from ..neighbours import find_neighbours

    proof = find_neighbours(study) if study.fails_alone else None
    if proof:
        proof.summary = f"It fails alone, and passes after {proof.summary}."
        proof.advice = "Move the set-up that it needs into a fixture, and use that in both."
    return proof
