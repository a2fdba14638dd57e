"""The finding for a process that a fault ended."""

from __future__ import annotations

import re

from ...journal.events import Survivor, ThreadDump
from ...model import nodeids
from ...model.report import Culprit, Finding, Stack
from ...model.sources import Frame, Sources, is_plumbing, library_name, short_symbol
from .. import blame
from ..progress import current_step, unfinished_test
from ..threads import is_main, living, survivor_for, to_stacks
from .last_moment import LastMoment
from .mechanisms import FIXES, crash_mechanism

_UNKNOWN_SYMBOLS = ("???", "??", "")
#: How a fault is raised, as opposed to where it lies.
_RAISING = r"raise|abort|pthread_kill|faulthandler|restore_rt|[Ff]atal_?[Ee]rror|^\?*$"
_LIBRARY_VERSION = r"(?:-[0-9a-f]{8,})?(?:\.cp[^.]*|\.abi3)?\.(?:so|pyd|dll|dylib)\b.*"
_CPU_VARIANT = r"^__|_(?:avx|sse|ssse|evex|asimd|sve)\w*$"
#: faulthandler lists this many threads. The one that crashed may be older.
_MOST_DUMPED = 100
#: A thread that is asleep makes no fault, so the signal was sent to it.
_ASLEEP = (
    r"sleep|select|poll|futex|sem_|_wait|wait4|waitpid|pause|^(__GI_)?_*(libc_)?(read|recv|accept)"
)
ADVICE_FOR_SUSPECT = (
    "An earlier test may have freed or damaged the memory that this one used. "
    "If it passes alone, `teardown-sentinel bisect` finds that test."
)
_HEAP = r"double free|free\(\): |malloc\(\): |corrupted "


def crash_finding(last: LastMoment, signal: str) -> Finding:
    process, sources = last.process, last.sources
    fault_id = process.fault.os_id if process.fault else None
    thread = next(
        (t for t in last.threads if t.current or (fault_id and t.os_id == fault_id)), None
    )
    if thread is None and fault_id:
        thread = ThreadDump(os_id=fault_id)
    mechanism = crash_mechanism(process, thread)
    site = _site(last, thread) if thread else None
    summary = f"{signal} in {site} ended {last.who}" if site else f"{signal} ended {last.who}"
    on_main = thread is not None and is_main(process, thread)
    if thread and not on_main:
        summary += ", from a background thread,"
    identity = (thread and _identity(last, thread, mechanism)) or last.place()
    finding = last.finding("crash", f"{summary} {last.where}", signal, *identity)
    finding.stacks = to_stacks(process, last.threads, sources, {thread.os_id} if thread else ())
    finding.signal = signal
    if not finding.stacks and "::" in (finding.victim or "") and process.phase == "call":
        # Where two threads fault at once, the second ends the process before any dump is written.
        file, *_, name = nodeids.split(nodeids.without_parameters(finding.victim or ""))
        finding.stacks = [Stack("MainThread", "python", [Frame(name, file, whose="user")])]
    if signal == "SIGBUS" and last.mid_run and not mechanism:
        mechanism = "truncated-mapping"
    finding.mechanism, finding.advice = mechanism, FIXES.get(mechanism or "", "")
    if thread and not on_main:
        finding.culprit = _behind_thread(last, thread)
    elif thread or len(last.threads) < _MOST_DUMPED:
        finding.culprit = _behind_main(last, thread or ThreadDump(), finding)
    if not finding.advice and blame.suspects_victim(finding):
        finding.advice = ADVICE_FOR_SUSPECT
    return finding


def telling(frames: list[Frame]) -> list[Frame]:
    return [frame for frame in frames if not is_plumbing(frame)]


def native_site(last: LastMoment, thread: ThreadDump) -> str | None:
    """The first frame that is not plumbing, its library, and the distribution that ships that."""
    frames = telling(thread.native)
    if not frames:
        return None
    library = frames[0].library or ""
    named = (f for f in frames if f.library == library and f.function not in _UNKNOWN_SYMBOLS)
    shipped = (one for dump in last.process.dumps for one in dump.shipped)
    source = next((f", from {one.name}" for one in shipped if one.library == library), "")
    symbol = next((short_symbol(frame.function) for frame in named), "an unnamed function")
    return f"{symbol} ({library_name(library)}{source})"


def _site(last: LastMoment, thread: ThreadDump) -> str | None:
    if site := native_site(last, thread):
        return site
    for frame in telling(thread.python)[:1]:
        return f"{frame.function} ({last.sources.portable(frame.file)}:{frame.line})"
    return next(iter(_runtime_functions(last, thread)), None)


def _runtime_functions(last: LastMoment, thread: ThreadDump) -> list[str]:
    """The last resort: the runtime's symbols vary with its build, so a named step says more."""
    if current_step(last.process):
        return []
    names = (short_symbol(f.function) for f in thread.native if not re.search(_RAISING, f.function))
    return [re.sub(_CPU_VARIANT, "", name) for name in names]


def stack_identity(thread: ThreadDump, sources: Sources, *, native: bool) -> list[object]:
    """Names only: addresses, line numbers and library versions differ between machines."""
    parts: list[object] = [
        (
            re.sub(_LIBRARY_VERSION, "", library_name(f.library or "")),
            short_symbol(f.function).strip("?"),
        )
        for f in telling(thread.native)
        if native
    ]
    python = telling(thread.python)
    own = [frame for frame in python if sources.is_users(frame.file)]
    names = [(sources.portable(frame.file), frame.function) for frame in python[:1] + own[:1]]
    return [*list(dict.fromkeys(parts))[:3], *names]


def _identity(last: LastMoment, thread: ThreadDump, mechanism: str | None) -> list[object]:
    """Native stacks exist only from the last teardown on, so a mid-run crash goes without."""
    parts = stack_identity(thread, last.sources, native=not last.mid_run)
    if parts:
        return parts
    if mechanism == "buffered-stream-lock":
        return [mechanism]
    return list(_runtime_functions(last, thread)[:3])


def _behind_thread(last: LastMoment, thread: ThreadDump) -> Culprit | None:
    process, sources = last.process, last.sources
    if survivor := survivor_for(process, thread):
        if survivor.kind == "native" and (caller := _caller_of_pool(last, thread)):
            return caller
        victim = _may_be_victim(last, survivor)
        return blame.owner_of_faulting(process, survivor, sources, "crashed", may_be_victim=victim)
    if last.mid_run:  # the thread is younger than the last boundary between tests
        reason = "the thread that crashed began while it ran"
        test = unfinished_test(process)
        return (
            Culprit(test.nodeid, reason=reason)
            if test
            else last.running_code(reason, observed=False)
        )
    return blame.loader(process, thread.native, sources)


def _caller_of_pool(last: LastMoment, worker: ThreadDump) -> Culprit | None:
    """Name the running code if it is inside the library whose own thread has crashed.

    A library starts its pool for its first user, and works for whoever is calling it now.
    """
    if not last.mid_run:
        return None
    libraries = {frame.library for frame in telling(worker.native)} - {None, *_UNKNOWN_SYMBOLS}
    for thread in last.threads:
        if not is_main(last.process, thread):
            continue
        if any(frame.library in libraries for frame in thread.native):
            reason = "it was calling the library whose thread crashed"
            return last.running_code(reason, observed=False, name_test=True)
    return None


def _may_be_victim(last: LastMoment, survivor: Survivor) -> bool:
    """Return whether the thread was doing its owner's work in good time, after other tests.

    One that runs on after its test is that test's fault, whoever freed the memory under it.
    """
    origin = blame.origin_of(last.process, survivor)
    if origin is None or not last.mid_run:
        return False
    if origin.kind != "test":
        return bool(last.process.executions)
    running = unfinished_test(last.process)
    is_running = running is not None and running.nodeid == origin.test
    return is_running and not blame.is_first_test(last.process)


def _may_have_been_sent(last: LastMoment, thread: ThreadDump) -> bool:
    """By another process, or by the handler of an alarm that some earlier test set."""
    if not last.mid_run:
        return False
    if "alarm" in blame.state_left(last.process):
        return True
    below = [f for f in thread.native if not re.search(f"{_RAISING}|signal|^_*kill", f.function)]
    if thread.native and not any(re.search(r"abort", f.function) for f in thread.native):
        return any(re.search(_ASLEEP, frame.function) for frame in below[:1])
    children = (one for one in living(last.process) if one.kind == "process")
    return not thread.native and any(one.origin.kind == "test" for one in children)


def _was_bound_to_crash(last: LastMoment) -> bool:
    """Return whether the test, fixture, hook or handler that was running crashes in any process."""
    dumps = last.process.dumps
    step = current_step(last.process)
    if dumps and dumps[0].bound_to_crash is None:  # an older journal reads as it always has
        return step is not None and step.kind == "atexit"
    functions = {name for dump in dumps for name in dump.bound_to_crash or ()}
    if step:
        return step.name in functions or step.name.rpartition(".")[2] in functions
    if test := unfinished_test(last.process):
        return blame.function_of(test.nodeid) in functions
    return False


def _came_first(last: LastMoment) -> bool:
    """Return whether no other test has run in this process before the code that crashed."""
    process = last.process
    if not process.executions:
        return True
    if not blame.is_first_test(process):
        return False
    if process.phase == "atexit":  # we name who registered the handler
        return True
    if current_step(process):  # a fixture's teardown comes after its own test
        return process.phase == "setup"
    return unfinished_test(process) is not None


def _running_culprit(
    last: LastMoment, thread: ThreadDump, finding: Finding, *, sent: bool
) -> Culprit | None:
    """Name the code that the main thread was in, as firmly as the evidence allows."""
    process = last.process
    stack_is_known = bool(thread.python) or process.phase == "atexit"
    if _was_bound_to_crash(last) or (_came_first(last) and stack_is_known and not sent):
        return last.running_code("it crashed", observed=True)
    # What a collection destroys, or a damaged heap, may be any earlier test's doing.
    inherited = thread.collecting or re.search(_HEAP, finding.detail) or not thread.python
    others = any(one.origin.kind == "test" and one.kind == "thread" for one in living(process))
    if inherited or others or sent:
        return last.running_code("it was running at the time", observed=False)
    reason = "its code crashed, but an earlier test may have caused that"
    return last.running_code(reason, observed=False, name_test=True)


def _behind_main(last: LastMoment, thread: ThreadDump, finding: Finding) -> Culprit | None:
    """Name who is behind a crash of the main thread."""
    process, sources = last.process, last.sources
    # A mapped file that shrank gives SIGBUS, and anyone may have done that.
    sent = _may_have_been_sent(last, thread) or finding.signal == "SIGBUS"
    if culprit := _running_culprit(last, thread, finding, sent=sent):
        if process.phase != "atexit":
            culprit.location = sources.user_location(thread.python) or culprit.location
        return culprit
    if last.mid_run and unfinished_test(process):
        return blame.sole_leak(process, sources, "process" if sent else "thread")
    frames = [*thread.native, *thread.python]
    loader = blame.loader(process, thread.native, sources)
    return (
        blame.leaked_thread(process, last.threads, frames, sources, related_only=True)
        or (loader if loader and (loader.nodeid or loader.fixture) else None)
        or blame.leaked_thread(process, last.threads, frames, sources, related_only=False)
        or loader
    )
