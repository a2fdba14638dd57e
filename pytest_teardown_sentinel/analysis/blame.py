"""Says who is behind a thread, a process, an exit handler or a signal, and how sure we can be.

A culprit is *observed* if we saw this test do it, and no other test could have. That holds for
what a test leaves behind (a thread, a process, a job, an exit handler), and for a death that it
asks for. Any other culprit is only *suspected*: code that crashes on memory, or waits for
something, may be an earlier test's victim.

For example, `test_a` starts a thread that reads jobs from a queue, and the exit hangs on it:

- If we saw `test_b` put the last job on that queue, the culprit is `test_b`, observed.
- Otherwise, if other tests ran after `test_a`, any of them may have given it the job that blocks.
  The culprit is `test_a`, suspected.
- If `test_a` was the last test, it is observed.

A test that calls `os._exit` or signals itself is observed, but only suspected in a finalizer, or
while an earlier test's alarm or signal handler is in place. Who started a thread that blocks the
exit is only suspected if that thread waits for a lock, since any test may hold it.

Other shared workers follow the example as far as we can see their jobs. Who last gave a job to an
event loop's thread, or to any process of a pool or a manager, is suspected. Who submitted the
unfinished jobs of a process executor is observed if that is one test. Who started a fork server's
`Process` is observed, unless an older child of that server may be alive.

The evidence is always an `Origin`: the test, fixture or import that was running when the probe saw
something happen, with the stack at that moment.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from ..journal.events import Origin, Sent, StateLeft, Step, Survivor, ThreadDump
from ..journal.process_facts import ProcessFacts
from ..model import nodeids
from ..model.report import Culprit
from ..model.sources import Frame, Sources, is_plumbing, library_name, portable
from .threads import living_survivors, survivor_for

#: The standard library's files that start a thread or a process on behalf of their caller.
_STARTING_FILES = ("threading.py", "subprocess.py", "process.py", "context.py")
#: The most characters of a thread's name or a process's command line that a summary shows.
LONGEST_NAME = 70
#: For a fault in a library's fixture or hook, which nobody should be told to mend.
LIBRARY_ADVICE = (
    "That code is a library's, and only cleans up after the tests. "
    "Look for what a test has left open or running."
)


# From an origin to a culprit


def culprit_for(origin: Origin, sources: Sources, reason: str, *, observed: bool) -> Culprit | None:
    """Return the culprit for an origin, or None if that names no test, fixture or line.

    Even with `observed`, it is only suspected if the origin itself leaves room for doubt.
    """
    if not origin.certain:
        observed = False
    if origin.shared:
        observed = False
        reason += ", by way of a worker that other tests can use too"
    if _happened_on_import(origin):
        reason += ", on import"
        if origin.test:  # it only happened to be the first to import that module
            observed = False
    culprit = Culprit(
        nodeid=origin.test if origin.kind == "test" else None,
        fixture=origin.fixture,
        location=_location_of(origin, sources),
        basis="observed" if observed else "suspected",
        reason=reason,
    )
    return culprit if culprit.name else None


def _happened_on_import(origin: Origin) -> bool:
    return any(frame.function == "<module>" for frame in origin.frames)


def _frames_in_own_file(origin: Origin) -> list[Frame]:
    """Return an origin's frames that are in the file of its test, fixture or import."""
    return [frame for frame in origin.frames if frame.file == origin.file]


def _location_of(origin: Origin, sources: Sources) -> str | None:
    """Return the line that did it, or else where its test or fixture is defined."""
    if location := sources.user_location(origin.frames):
        return location
    if own_frames := _frames_in_own_file(origin):  # as for a plugin's fixture
        return sources.location(own_frames[0].file, own_frames[0].line)
    return sources.location(origin.file, origin.line)


def starter_file(origin: Origin, sources: Sources) -> str:
    """Return the file whose code started something, leaving out the standard library's part."""
    for frame in origin.frames:
        file = frame.file or ""
        if sources.is_users(file) or not file.endswith(_STARTING_FILES):
            return file
    return ""


def telling_frame(frames: Sequence[Frame], sources: Sources) -> Frame | None:
    """Return the innermost frame in the project's code, or else the innermost of all."""
    if not frames:
        return None
    return sources.user_frame(frames) or frames[0]


def function_of(nodeid: str) -> str:
    """Return the name of a test's function."""
    return nodeids.without_parameters(nodeid).rpartition("::")[2]


# Reasons to doubt that the running test did it


def is_first_test(process: ProcessFacts) -> bool:
    """Return True if a process has begun no other test than its latest."""
    return len({execution.nodeid for execution in process.executions}) <= 1


def state_left(process: ProcessFacts) -> dict[str, StateLeft]:
    """Return what tests have changed in a process and nobody has put back, by its name."""
    latest = {change.name: change for change, _ in process.state_changes}
    return {name: change for name, change in latest.items() if change.in_force}


def may_be_earlier_tests_code(process: ProcessFacts, frames: Sequence[Frame]) -> bool:
    """Return True if a stack may be in a finalizer or signal handler that an earlier test left.

    Python runs those in the middle of whichever test it finds.
    """
    if is_first_test(process):
        return False
    if any(name == "alarm" or name.startswith("SIG") for name in state_left(process)):
        return True
    return any(_is_finalizer(frame) for frame in frames)


def _is_finalizer(frame: Frame) -> bool:
    return frame.function == "__del__" or portable(frame.file or "") == "weakref.py"


def ran_beside_leaked_thread(process: ProcessFacts, test: str | None) -> bool:
    """Return True if a thread that an earlier test leaked may have been at work during `test`."""
    leaking_tests = set()
    for survivor in process.survivors.values():
        if _is_busy_leaked_thread(process, survivor):
            leaking_tests.add(survivor.origin.test)
    if not leaking_tests:
        return False
    for execution in process.executions:
        if execution.nodeid == test:
            return False
        if execution.nodeid in leaking_tests:
            return True
    return False


def _is_busy_leaked_thread(process: ProcessFacts, survivor: Survivor) -> bool:
    """Return True for a thread that a test leaked, unless we know that it does nothing."""
    if survivor.kind != "thread" or survivor.origin.kind != "test":
        return False
    if judgement := process.judgements.get(survivor.key):
        files = {portable(frame.file or "") for frame in judgement.frames}
        only_waits = files == {"threading.py"}  # its whole work is such as `Event.wait`
        return judgement.harmless is None and not only_waits
    return survivor.key not in process.gone and not survivor.pooled


# Who is behind one thread or process


def describe_survivor(survivor: Survivor) -> str:
    """Return a phrase such as "thread 'poller'"."""
    noun = "native thread" if survivor.kind == "native" else survivor.kind
    name = survivor.name
    if len(name) > LONGEST_NAME:
        name = name[: LONGEST_NAME - len("...")] + "..."
    return f"{noun} '{name}'"


def origin_of_work(process: ProcessFacts, survivor: Survivor) -> Origin | None:
    """Return who last gave a survivor work, or else who started it.

    Who started a pool's worker means nothing, so this is None for one without a known job.
    """
    if not survivor.pooled:
        return process.handovers.get(survivor.key, survivor.origin)
    if survivor.ident in process.jobs:
        return process.jobs[survivor.ident]
    judgement = process.judgements.get(survivor.key)
    return judgement.job if judgement else None


def owner_of(
    process: ProcessFacts, survivor: Survivor, sources: Sources, role: str, *, observed: bool
) -> Culprit | None:
    """Name who is behind a survivor. `role` says what that did, as in "blocks the exit"."""
    origin = origin_of_work(process, survivor)
    if origin is None:
        return None
    if survivor.key in process.handovers:
        act = "handed the last piece of work to"
    elif survivor.pooled:
        act = "submitted the job of"
    else:
        act = "started"
        if observed and _may_work_for_others(process, survivor, sources):
            observed = False
            role += "; a later test may have given it the work"
    reason = f"it {act} {describe_survivor(survivor)}, which {role}"
    return culprit_for(origin, sources, reason, observed=observed)


def _may_work_for_others(process: ProcessFacts, survivor: Survivor, sources: Sources) -> bool:
    """Return True if a test other than its starter may have given a survivor its work."""
    origin = survivor.origin
    last_test = process.executions[-1].nodeid if process.executions else None
    if origin.kind == "test" and origin.test == last_test:
        return False
    if survivor.serves:
        return True
    # Work reaches a process in more ways than we can see, so a helper's may be anyone's.
    return survivor.kind == "process" and not _is_from_test_itself(origin, sources)


def _is_from_test_itself(origin: Origin, sources: Sources) -> bool:
    """Return True if the line that did it is in the test's own function, and not in a helper."""
    frame = sources.user_frame(origin.frames)
    if frame is None or origin.kind != "test":
        return False
    return frame.function == function_of(origin.test or "")


def owner_of_faulting(
    process: ProcessFacts,
    survivor: Survivor,
    sources: Sources,
    role: str,
    *,
    may_be_victim: bool = False,
) -> Culprit | None:
    """Name who is behind a thread that crashed or keeps the GIL.

    One that shared code started may do any test's work, so its starter is only suspected.
    """
    origin = origin_of_work(process, survivor)
    if origin is None:
        return None
    if may_be_victim or survivor.kind != "thread":
        is_own_work = False
    elif survivor.pooled or survivor.key in process.handovers:
        is_own_work = True
    else:
        is_own_work = starter_file(origin, sources) == origin.file
    return owner_of(process, survivor, sources, role, observed=is_own_work)


# Who is behind an exit handler, a signal or a library


def registrant(handler: Step, sources: Sources, *, may_be_victim: bool) -> Culprit | None:
    """Name who registered an atexit handler.

    Shared code registers one for whoever uses it first, so that user is only suspected. Nobody is
    named for a handler that a library registers when it is imported.
    """
    origin = handler.origin
    if origin is None or not sources.user_frame(origin.frames):
        return None
    innermost = origin.frames[0]
    on_import = _happened_on_import(origin)
    if on_import and not sources.is_users(innermost.file):
        return None
    registered_it_directly = not on_import and _frames_in_own_file(origin) == [innermost]
    is_own_code = origin.kind == "import" or registered_it_directly
    reason = f"it registered atexit handler {handler.name}"
    return culprit_for(origin, sources, reason, observed=is_own_code and not may_be_victim)


def signal_sent_to_itself(process: ProcessFacts, signal: str, sources: Sources) -> Sent | None:
    """Return the last time that a process sent itself this signal, if it began no test since."""
    for sent, executions_begun in reversed(process.sent):
        if sent.name != signal or executions_begun != len(process.executions):
            continue
        if re.search(r"execnet[/\\]gateway_base\.py$", starter_file(sent.origin, sources)):
            continue  # that is how execnet stops an xdist worker whose controller has let it go
        return sent
    return None


def sender(process: ProcessFacts, sent: Sent, sources: Sources) -> Culprit | None:
    """Name who sent a signal to its own process."""
    origin = sent.origin
    is_running = process.running is not None and process.running.nodeid == origin.test
    is_doubtful = is_running and may_be_earlier_tests_code(process, origin.frames)
    return culprit_for(origin, sources, "it sent the signal", observed=not is_doubtful)


def first_loader(
    process: ProcessFacts, frames: Iterable[Frame], sources: Sources
) -> Culprit | None:
    """Suspect whoever first loaded the innermost library on a native stack."""
    libraries = [frame.library for frame in frames if frame.library and not is_plumbing(frame)]
    if not libraries or libraries[0] not in process.first_uses:
        return None
    reason = f"it was the first to load {library_name(libraries[0])}"
    return culprit_for(process.first_uses[libraries[0]], sources, reason, observed=False)


# Suspects among the leaks, for a fault with no better evidence. Several would make it a guess, so
# each of these names nobody unless there is exactly one.


def only_leaking_test(process: ProcessFacts, kind: str, sources: Sources) -> Culprit | None:
    """Suspect the one test that has left a survivor of this kind, "thread" or "process"."""
    leaks = []
    for survivor in living_survivors(process):
        if survivor.kind == kind and survivor.origin.kind == "test":
            leaks.append(survivor)
    if len({leak.origin.test for leak in leaks}) != 1:
        return None
    return owner_of(process, leaks[0], sources, "was still alive", observed=False)


def owner_of_related_threads(
    process: ProcessFacts, threads: Iterable[ThreadDump], frames: Iterable[Frame], sources: Sources
) -> Culprit | None:
    """Suspect the one owner of the leaked threads that share a file or library with `frames`."""
    code = {_file_or_library(frame) for frame in frames if not is_plumbing(frame)}
    code.discard("threading.py")  # every thread is in it
    related = []
    for thread in threads:
        survivor = survivor_for(process, thread)
        if survivor is None or survivor.kind not in ("thread", "native"):
            continue
        if code.isdisjoint(_file_or_library(frame) for frame in thread.python + thread.native):
            continue
        judgement = process.judgements.get(survivor.key)
        if judgement is None:
            may_matter = survivor.origin.kind == "test"
        else:
            # A library's own pool is no leak, but it counts once the fault is in that library.
            may_matter = judgement.harmless is None or survivor.kind == "native"
        if may_matter:
            related.append(survivor)
    return _only_owner(process, related, sources, "was in the same code")


def _file_or_library(frame: Frame) -> str:
    return frame.library or portable(frame.file or "")


def owner_of_living_threads(process: ProcessFacts, sources: Sources) -> Culprit | None:
    """Suspect the one owner of all the leaked threads that were still alive."""
    leaks = []
    for survivor in living_survivors(process):
        judgement = process.judgements.get(survivor.key)
        if judgement is None:
            may_matter = survivor.kind == "thread" and survivor.origin.kind == "test"
        else:
            may_matter = survivor.kind in ("thread", "native") and judgement.harmless is None
        if may_matter:
            leaks.append(survivor)
    return _only_owner(process, leaks, sources, "was still alive")


def _only_owner(
    process: ProcessFacts, survivors: Iterable[Survivor], sources: Sources, role: str
) -> Culprit | None:
    """Suspect the owner of these survivors, if they all have the same one."""
    culprits = []
    for survivor in survivors:
        if culprit := owner_of(process, survivor, sources, role, observed=False):
            culprits.append(culprit)
    owners = {(culprit.nodeid, culprit.fixture) for culprit in culprits}
    return culprits[0] if len(owners) == 1 else None
