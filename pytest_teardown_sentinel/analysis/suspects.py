"""Who is behind a thread, an atexit handler or a library, and how sure we can be of that."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ..model.events import Step, Survivor, ThreadDump
from ..model.facts import ProcessFacts
from ..model.paths import portable
from ..model.plumbing import is_plumbing, library_name
from ..model.report import Culprit, Frame
from .origins import culprit_for, describe, origin_of, starter_file
from .places import Places
from .threads import living, survivor_for


def owner_of(
    process: ProcessFacts, survivor: Survivor, places: Places, role: str, *, observed: bool
) -> Culprit | None:
    """`role` completes "..., which": what the thread or process did."""
    origin = origin_of(process, survivor)
    if origin is None:
        return None
    act = "submitted the job of" if survivor.pooled else "started"
    return culprit_for(
        origin, places, f"it {act} {describe(survivor)}, which {role}", observed=observed
    )


def owner_of_faulting(
    process: ProcessFacts, survivor: Survivor, places: Places, role: str
) -> Culprit | None:
    """A thread that shared code started may be doing any test's work."""
    origin = origin_of(process, survivor)
    own_work = origin is not None and survivor.kind == "thread"
    if origin and own_work and not survivor.pooled:
        own_work = starter_file(origin, places) == origin.file
    return owner_of(process, survivor, places, role, observed=own_work)


def registrant(step: Step, places: Places) -> Culprit | None:
    """Shared code registers its handler for whichever test uses it first."""
    origin = step.origin
    if origin is None or not places.user_frame(origin.frames):
        return None
    imported = any(frame.function == "<module>" for frame in origin.frames)
    if imported and not places.is_users(origin.frames[0].file):
        return None
    own_code = origin.kind == "import" or (not imported and origin.frames[0].file == origin.file)
    return culprit_for(
        origin, places, f"it registered atexit handler {step.name}", observed=own_code
    )


def first_user(
    process: ProcessFacts, names: Iterable[str], places: Places, act: str
) -> Culprit | None:
    for name in names:
        if origin := process.first_uses.get(name):
            return culprit_for(origin, places, act.format(library_name(name)), observed=False)
    return None


def loader(process: ProcessFacts, frames: Sequence[Frame], places: Places) -> Culprit | None:
    libraries = [frame.library for frame in frames if frame.library and not is_plumbing(frame)]
    return first_user(process, libraries[:1], places, "it was the first to load {}")


def leaked_thread(
    process: ProcessFacts,
    threads: Sequence[ThreadDump],
    frames: Sequence[Frame],
    places: Places,
    *,
    related_only: bool,
) -> Culprit | None:
    """The owner of the leaked threads that share code with `frames`, or else of all of them.

    Several owners would make it a guess, so then there is none.
    """
    code = {_code(frame) for frame in frames if not is_plumbing(frame)} - {"threading.py"}
    related = [
        survivor
        for thread in threads
        if (survivor := survivor_for(process, thread))
        and code & {_code(frame) for frame in (*thread.python, *thread.native)}
    ]
    role = "was in the same code"
    if not related_only:
        related, role = living(process), "was still alive"
    leaks = [
        one for one in related if one.kind != "process" and _may_matter(process, one, related_only)
    ]
    culprits = [owner_of(process, one, places, role, observed=False) for one in leaks]
    owners = {(one.nodeid, one.fixture) for one in culprits if one}
    return next(filter(None, culprits)) if len(owners) == 1 else None


def _code(frame: Frame) -> str:
    return frame.library or portable(frame.file or "")


def _may_matter(process: ProcessFacts, survivor: Survivor, related: bool) -> bool:
    judgement = process.judgements.get(survivor.key)
    if judgement is None:
        return survivor.origin.kind == "test" and (related or survivor.kind == "thread")
    return judgement.harmless is None or (related and survivor.kind == "native")
