"""From who started something to the culprit that a finding names."""

from __future__ import annotations

from ..model import events
from ..model.facts import ProcessFacts
from ..model.report import Culprit
from .places import Places

_MACHINERY = ("threading.py", "subprocess.py", "process.py", "context.py")


def culprit_for(
    origin: events.Origin, places: Places, reason: str, *, observed: bool
) -> Culprit | None:
    own_file = [frame for frame in origin.frames if frame.file == origin.file][:1]
    frame = places.user_frame(origin.frames) or next(iter(own_file), None)
    location = places.location(frame.file, frame.line) if frame else None
    culprit = Culprit(
        origin.test if origin.kind == "test" else None,
        origin.fixture,
        location or places.location(origin.file, origin.line),
        "observed" if observed and origin.certain else "suspected",
        reason,
    )
    if any(frame.function == "<module>" for frame in origin.frames):
        culprit.reason += ", on import"
        if origin.test:  # it only happened to be the first to import that module
            culprit.basis = "suspected"
    return culprit if culprit.nodeid or culprit.fixture or culprit.location else None


def starter_file(origin: events.Origin, places: Places) -> str:
    """The file whose code did it, not counting the standard library's part in that."""
    files = (frame.file or "" for frame in origin.frames)
    return next((f for f in files if places.is_users(f) or not f.endswith(_MACHINERY)), "")


def origin_of(process: ProcessFacts, survivor: events.Survivor) -> events.Origin | None:
    """For a pool's worker this is whoever submitted its job, and None if that is not known."""
    if not survivor.pooled:
        return survivor.origin
    if survivor.ident in process.jobs:
        return process.jobs[survivor.ident]
    judgement = process.judgements.get(survivor.key)
    return judgement.job if judgement else None


def describe(survivor: events.Survivor) -> str:
    noun = {"native": "native thread", "process": "process"}.get(survivor.kind, "thread")
    name = survivor.name if len(survivor.name) <= 70 else survivor.name[:67] + "..."
    return f"{noun} '{name}'"
