"""The cause `shared-resource`: the test uses a file or a port while one in another worker does."""

from __future__ import annotations

from dataclasses import replace

from .study import Proof, Study

_MOST_PAIRS = 6


class SharedResource:
    """Watches what every test touches, and then makes each that shares something overlap."""

    def names(self, study: Study) -> list[str]:
        return ["shared-resource"] if study.sign_alone == "clean" and uses_xdist(study) else []

    def investigate(self, study: Study) -> Proof | None:
        for other, resource in _sharers(study)[:_MOST_PAIRS]:
            study.announce(f"running it beside a test that uses {resource} too")
            in_turn = study.alone.after([other])
            for holder in ("first", "last"):
                together = replace(in_turn, workers=True)
                together = together.varied("shared-resource", f"{holder},{resource}")
                if study.fresh(together) == "shown" and study.proves(together, in_turn):
                    return Proof(
                        "shared-resource",
                        failing=together,
                        summary=f"It fails while {other} runs in another worker.",
                        advice="Give each test its own, under tmp_path or on port 0.",
                        culprit=other,
                        state=[f"{resource}: both use it"],
                    )
        return None


def uses_xdist(study: Study) -> bool:
    """Return True if the run that failed, or the command that was given, has workers."""
    if study.target.attempt and study.target.attempt.distribution:
        return True
    attempt = study.runner.command.attempt
    turned_on = {*attempt.configured, *(option.dest for option in attempt.options)}
    return not turned_on.isdisjoint(("numprocesses", "tx"))


def _sharers(study: Study) -> list[tuple[str, str]]:
    """Return each other test with each resource that both use, and one of them writes."""
    others = [test for test in study.runner.collect(None).tests if test != study.test]
    study.pursuit.announce("watching which files and ports the tests use", others)
    everything = replace(study.alone.after(others), imports=None)
    uses = study.observe(everything.varied("shared-resource", "watch")).said("touched")
    used = {resource for test, resource, _ in uses if test == study.test}
    written = {resource for test, resource, how in uses if test == study.test and how == "write"}
    sharers = []
    for test, resource, how in uses:
        if test != study.test and resource in used and (how == "write" or resource in written):
            sharers.append((test, resource))
    return list(dict.fromkeys(sharers))
