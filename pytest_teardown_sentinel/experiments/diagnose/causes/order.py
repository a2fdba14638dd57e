"""An earlier test breaks it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..study import Proof, Study

RANK = 10


def investigate(study: Study) -> Proof | None:
    from ..neighbours import find_neighbours

    proof = None if study.fails_alone else find_neighbours(study)
    if proof:
        proof.summary = f"It passes alone, and fails after {proof.summary}."
        proof.advice = "Make that put back what it changes, with a fixture or monkeypatch."
    return proof


def turn(value: str, bench: Any) -> None:
    """With `watch`, say what earlier tests have changed. Any other value is what to put back."""
    from ..state import watch

    watch(value, bench)
