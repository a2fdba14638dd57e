"""The cause `not-repeatable`: the test breaks its own next run."""

from __future__ import annotations

from dataclasses import replace

from .study import Proof, Study


class NotRepeatable:
    """Runs the test twice in one process."""

    def names(self, study: Study) -> list[str]:
        return ["not-repeatable"] if study.sign_alone == "clean" else []

    def investigate(self, study: Study) -> Proof | None:
        study.announce("running it twice in one process")
        if study.quick(study.alone.varied("not-repeatable", "2")) != "shown":
            return None
        # A command without pins is shorter and proves more.
        for once in (replace(study.alone, variations={}), study.alone):
            twice = once.varied("not-repeatable", "2")
            if study.proves(twice, once):
                return Proof(
                    "not-repeatable",
                    failing=twice,
                    summary="It passes once, and fails when it runs a second time.",
                    advice=(
                        "Make it clean up after itself, or work in tmp_path and on fresh objects."
                    ),
                    turning=twice,
                )
        return None
