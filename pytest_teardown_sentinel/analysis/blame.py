"""Blame, in one place: who is behind a thread, a handler or a library, and how sure we can be.

`observed` means that we saw this test do it, and that no other could have. So it is for
what a test leaves behind (a thread, a process, a job, an exit handler), and for a death that it
asks for. Code that crashes on memory, or waits for something, may be an earlier test's victim.
Whoever started a shared worker need not be who gave it the job.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from ..journal import events
from ..journal.events import Step, Survivor, ThreadDump
from ..journal.facts import ProcessFacts
from ..model import nodeids
from ..model.report import Culprit, Finding
from ..model.sources import Frame, Sources, is_plumbing, library_name, portable
from .threads import living, survivor_for

_MACHINERY = ("threading.py", "subprocess.py", "process.py", "context.py")


def culprit_for(
    origin: events.Origin, sources: Sources, reason: str, *, observed: bool
) -> Culprit | None:
    own_file = [frame for frame in origin.frames if frame.file == origin.file][:1]
    frame = sources.user_frame(origin.frames) or next(iter(own_file), None)
    location = sources.location(frame.file, frame.line) if frame else None
    culprit = Culprit(
        origin.test if origin.kind == "test" else None,
        origin.fixture,
        location or sources.location(origin.file, origin.line),
        "observed" if observed and origin.certain else "suspected",
        reason,
    )
    if origin.shared:
        culprit.basis = "suspected"
        culprit.reason += ", by way of a worker that other tests can use too"
    if any(frame.function == "<module>" for frame in origin.frames):
        culprit.reason += ", on import"
        if origin.test:  # it only happened to be the first to import that module
            culprit.basis = "suspected"
    return culprit if culprit.nodeid or culprit.fixture or culprit.location else None


def starter_file(origin: events.Origin, sources: Sources) -> str:
    """The file whose code did it, not counting the standard library's part in that."""
    files = (frame.file or "" for frame in origin.frames)
    return next((f for f in files if sources.is_users(f) or not f.endswith(_MACHINERY)), "")


def origin_of(process: ProcessFacts, survivor: events.Survivor) -> events.Origin | None:
    """For a pool's worker this is whoever submitted its job, and None if that is not known."""
    if not survivor.pooled:
        return process.handovers.get(survivor.key, survivor.origin)
    if survivor.ident in process.jobs:
        return process.jobs[survivor.ident]
    judgement = process.judgements.get(survivor.key)
    return judgement.job if judgement else None


def describe(survivor: events.Survivor) -> str:
    noun = "native thread" if survivor.kind == "native" else survivor.kind
    name = survivor.name if len(survivor.name) <= 70 else survivor.name[:67] + "..."
    return f"{noun} '{name}'"


def owner_of(
    process: ProcessFacts, survivor: Survivor, sources: Sources, role: str, *, observed: bool
) -> Culprit | None:
    """`role` completes "..., which": what the thread or process did."""
    origin = origin_of(process, survivor)
    if origin is None:
        return None
    act = "submitted the job of" if survivor.pooled else "started"
    if survivor.key in process.handovers:
        act = "handed the last piece of work to"
    elif observed and not survivor.pooled and _may_work_for_others(process, survivor, sources):
        observed, role = False, f"{role}; a later test may have given it the work"
    return culprit_for(
        origin, sources, f"it {act} {describe(survivor)}, which {role}", observed=observed
    )


def _may_work_for_others(process: ProcessFacts, survivor: Survivor, sources: Sources) -> bool:
    """Return whether a test other than its starter may have given it its work."""
    origin = survivor.origin
    last = process.executions[-1].nodeid if process.executions else None
    if origin.kind == "test" and origin.test == last:
        return False
    if survivor.serves:
        return True
    # Work reaches a process in more ways than we can see, so a helper's may be anyone's.
    return survivor.kind == "process" and not _is_from_test_itself(origin, sources)


def _is_from_test_itself(origin: events.Origin, sources: Sources) -> bool:
    """Return whether the line that did it is in the test's own function, and not in a helper."""
    frame = sources.user_frame(origin.frames)
    if frame is None or origin.kind != "test":
        return False
    return frame.function == function_of(origin.test or "")


def function_of(nodeid: str) -> str:
    """Return the name of a test's function."""
    return nodeids.without_parameters(nodeid).rpartition("::")[2]


def is_first_test(process: ProcessFacts) -> bool:
    """Return whether the process has begun no other test than its latest."""
    return len({execution.nodeid for execution in process.executions}) <= 1


def suspects_victim(finding: Finding) -> bool:
    """Return whether the test that was running is also named, but only as a suspect."""
    culprit = finding.culprit
    if culprit is None or finding.victim is None:
        return False
    return culprit.basis == "suspected" and culprit.nodeid == finding.victim


def may_be_interjected(process: ProcessFacts, frames: Sequence[Frame]) -> bool:
    """Return whether this stack may be in a finalizer or signal handler of an earlier test's."""
    if is_first_test(process):
        return False
    if any(name == "alarm" or name.startswith("SIG") for name in state_left(process)):
        return True
    return any(_is_finalizer(frame) for frame in frames)


def _is_finalizer(frame: Frame) -> bool:
    return frame.function == "__del__" or portable(frame.file or "") == "weakref.py"


def had_company(process: ProcessFacts, test: str | None) -> bool:
    """Return whether a thread that an earlier test leaked may have been at work during `test`."""
    leakers = set()
    for survivor in process.survivors.values():
        if _is_leaked_thread(process, survivor):
            leakers.add(survivor.origin.test)
    if not leakers:
        return False
    for execution in process.executions:
        if execution.nodeid == test:
            return False
        if execution.nodeid in leakers:
            return True
    return False


def _is_leaked_thread(process: ProcessFacts, survivor: Survivor) -> bool:
    if survivor.kind != "thread" or survivor.origin.kind != "test":
        return False
    if judgement := process.judgements.get(survivor.key):
        files = {portable(frame.file or "") for frame in judgement.frames}
        only_waits = files == {"threading.py"}  # its whole work is such as `Event.wait`
        return judgement.harmless is None and not only_waits
    return survivor.key not in process.gone and not survivor.pooled


def sole_leak(process: ProcessFacts, sources: Sources, kind: str) -> Culprit | None:
    """The one earlier test that has left a thread or a process behind, if there is just one."""
    leaks = [one for one in living(process) if one.kind == kind and one.origin.kind == "test"]
    if len({one.origin.test for one in leaks}) != 1:
        return None
    return owner_of(process, leaks[0], sources, "was still alive", observed=False)


def state_left(process: ProcessFacts, before: float = math.inf) -> dict[str, events.StateLeft]:
    """What earlier tests have changed in the process, and nobody has put back.

    `before` is the number of an execution, from 1.
    """
    latest = {change.name: change for change, count in process.state_changes if count < before}
    return {name: change for name, change in latest.items() if change.in_force}


def owner_of_faulting(
    process: ProcessFacts,
    survivor: Survivor,
    sources: Sources,
    role: str,
    *,
    may_be_victim: bool = False,
) -> Culprit | None:
    """Name who is behind a thread's fault. One that shared code started may do any test's work."""
    origin = origin_of(process, survivor)
    if origin is None:
        return None
    if may_be_victim or survivor.kind != "thread":
        own_work = False
    elif survivor.pooled or survivor.key in process.handovers:
        own_work = True
    else:
        own_work = starter_file(origin, sources) == origin.file
    return owner_of(process, survivor, sources, role, observed=own_work)


def registrant(step: Step, sources: Sources, *, may_be_victim: bool = False) -> Culprit | None:
    """Name who registered an atexit handler. Shared code does so for its first user."""
    origin = step.origin
    if origin is None or not sources.user_frame(origin.frames):
        return None
    imported = any(frame.function == "<module>" for frame in origin.frames)
    if imported and not sources.is_users(origin.frames[0].file):
        return None
    in_file = [frame for frame in origin.frames if frame.file == origin.file]
    own_code = origin.kind == "import" or (not imported and in_file == origin.frames[:1])
    reason = f"it registered atexit handler {step.name}"
    return culprit_for(origin, sources, reason, observed=own_code and not may_be_victim)


def first_user(
    process: ProcessFacts, names: Iterable[str], sources: Sources, act: str
) -> Culprit | None:
    for name in names:
        if origin := process.first_uses.get(name):
            return culprit_for(origin, sources, act.format(library_name(name)), observed=False)
    return None


def loader(process: ProcessFacts, frames: Sequence[Frame], sources: Sources) -> Culprit | None:
    libraries = [frame.library for frame in frames if frame.library and not is_plumbing(frame)]
    return first_user(process, libraries[:1], sources, "it was the first to load {}")


def leaked_thread(
    process: ProcessFacts,
    threads: Sequence[ThreadDump],
    frames: Sequence[Frame],
    sources: Sources,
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
        one
        for one in related
        if one.kind in ("thread", "native") and _may_matter(process, one, related_only)
    ]
    culprits = [owner_of(process, one, sources, role, observed=False) for one in leaks]
    owners = {(one.nodeid, one.fixture) for one in culprits if one}
    return next(filter(None, culprits)) if len(owners) == 1 else None


def _code(frame: Frame) -> str:
    return frame.library or portable(frame.file or "")


def _may_matter(process: ProcessFacts, survivor: Survivor, related: bool) -> bool:
    judgement = process.judgements.get(survivor.key)
    if judgement is None:
        return survivor.origin.kind == "test" and (related or survivor.kind == "thread")
    return judgement.harmless is None or (related and survivor.kind == "native")
