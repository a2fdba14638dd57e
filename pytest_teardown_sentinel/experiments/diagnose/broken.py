"""The cause `always-fails`: the test is not flaky here at all."""

from __future__ import annotations

from ...identity.failure import FailureId, failure_key
from .study import Proof, Study

#: With fewer, too many tests that depend on the order of a set would be called broken.
_FEWEST_HASH_SEEDS = 4


class AlwaysFails:
    """Runs nothing, but draws the conclusion if every run so far has failed.

    With `if_alike`, it does so only if they failed with the very same values. Values that differ
    show that chance has a part, so a rarer pass is worth looking for first.
    """

    def __init__(self, *, if_alike: bool) -> None:
        self._if_alike = if_alike

    def names(self, study: Study) -> list[str]:
        return ["always-fails"] if study.fails_alone and not study.has_passed else []

    def investigate(self, study: Study) -> Proof | None:
        if study.failing_alone is None or len(study.hash_seeds) < _FEWEST_HASH_SEEDS:
            return None
        ways = {failure_key(FailureId.of(failure), "exact") for failure in study.failures}
        if self._if_alike and len(ways) > 1:
            return None
        if names := study.harmful_leftovers:
            study.not_tried.append(f"a clean checkout: undo what earlier runs wrote ({names})")
            return None
        return Proof(
            "always-fails",
            failing=study.failing_alone,
            summary="It always failed, whatever was varied.",
            advice=(
                "Read its failure: the test, the code or this machine's set-up is wrong. "
                "If it once passed here, look for a file or folder that a run has left."
            ),
        )
