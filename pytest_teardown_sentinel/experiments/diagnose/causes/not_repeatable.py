"""It breaks its own next run."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..study import Proof, Study

RANK = 20


def investigate(study: Study) -> Proof | None:
    from ..neighbours import state_behind
    from ..study import Proof

    twice = study.alone.turned("not-repeatable", "2")
    if study.fails_alone or not study.fails(twice) or not study.confirm(twice, study.alone):
        return None
    proof = Proof(twice, "It passes once, and fails when it runs a second time.")
    proof.advice = "Make it clean up after itself, or work in tmp_path and on fresh objects."
    proof.state = state_behind(study, twice, fails=True)
    return proof


def turn(value: str, bench: Any) -> None:
    bench.repeats = int(value)
