"""The finding for a process that a fault ended."""

from __future__ import annotations

from ..model.events import ThreadDump
from ..model.patterns import lazy
from ..model.plumbing import is_plumbing, library_name, short_symbol
from ..model.report import Culprit, Finding, Frame
from . import suspects
from .ending import Ending
from .mechanisms import FIXES, crash_mechanism
from .places import Places
from .progress import current_step
from .threads import is_main, living, survivor_for, to_stacks

_UNKNOWN_SYMBOLS = ("???", "??", "")
#: How a fault is raised, as opposed to where it lies.
_RAISING = lazy(r"raise|abort|pthread_kill|faulthandler|restore_rt|[Ff]atal_?[Ee]rror|^\?*$")
_LIBRARY_VERSION = lazy(r"(?:-[0-9a-f]{8})?(?:\.cpython-[^.]*|\.abi3)?\.so\b.*")
_CPU_VARIANT = lazy(r"^__|_(?:avx|sse|ssse|evex|asimd|sve)\w*$")
_HEAP = lazy(r"double free|free\(\): |malloc\(\): |corrupted ")


def crash_finding(ending: Ending, signal: str) -> Finding:
    process, places = ending.process, ending.places
    fault_id = process.fault.os_id if process.fault else None
    thread = next(
        (t for t in ending.threads if t.current or (fault_id and t.os_id == fault_id)), None
    )
    if thread is None and fault_id:
        thread = ThreadDump(os_id=fault_id)
    mechanism = crash_mechanism(process, thread)
    site = _site(ending, thread) if thread else None
    summary = f"{signal} in {site} ended {ending.who}" if site else f"{signal} ended {ending.who}"
    on_main = thread is not None and is_main(process, thread)
    if thread and not on_main:
        summary += ", from a background thread,"
    identity = (thread and _identity(ending, thread, mechanism)) or ending.place()
    finding = ending.finding("crash", f"{summary} {ending.where}", signal, *identity)
    finding.stacks = to_stacks(process, ending.threads, places, {thread.os_id} if thread else ())
    finding.mechanism, finding.advice = mechanism, FIXES.get(mechanism or "", "")
    if thread and not on_main:
        finding.culprit = _behind_thread(ending, thread)
    else:
        finding.culprit = _behind_main(ending, thread or ThreadDump(), finding)
    return finding


def telling(frames: list[Frame]) -> list[Frame]:
    return [frame for frame in frames if not is_plumbing(frame)]


def native_site(ending: Ending, thread: ThreadDump) -> str | None:
    """The first frame that is not plumbing, its library, and the distribution that ships that."""
    frames = telling(thread.native)
    if not frames:
        return None
    library = frames[0].library or ""
    named = (f for f in frames if f.library == library and f.function not in _UNKNOWN_SYMBOLS)
    shipped = (one for dump in ending.process.dumps for one in dump.shipped)
    source = next((f", from {one.name}" for one in shipped if one.library == library), "")
    symbol = next((short_symbol(frame.function) for frame in named), "an unnamed function")
    return f"{symbol} ({library_name(library)}{source})"


def _site(ending: Ending, thread: ThreadDump) -> str | None:
    if site := native_site(ending, thread):
        return site
    for frame in telling(thread.python)[:1]:
        return f"{frame.function} ({ending.places.portable(frame.file)}:{frame.line})"
    return next(iter(_runtime_functions(ending, thread)), None)


def _runtime_functions(ending: Ending, thread: ThreadDump) -> list[str]:
    """The last resort: the runtime's symbols vary with its build, so a named step says more."""
    if current_step(ending.process):
        return []
    names = (short_symbol(f.function) for f in thread.native if not _RAISING.search(f.function))
    return [_CPU_VARIANT.sub("", name) for name in names]


def stack_identity(thread: ThreadDump, places: Places, *, native: bool) -> list[object]:
    """Names only: addresses, line numbers and library versions differ between machines."""
    parts: list[object] = [
        (
            _LIBRARY_VERSION.sub("", library_name(f.library or "")),
            short_symbol(f.function).strip("?"),
        )
        for f in telling(thread.native)
        if native
    ]
    python = telling(thread.python)
    own = [frame for frame in python if places.is_users(frame.file)]
    names = [(places.portable(frame.file), frame.function) for frame in python[:1] + own[:1]]
    return [*list(dict.fromkeys(parts))[:3], *names]


def _identity(ending: Ending, thread: ThreadDump, mechanism: str | None) -> list[object]:
    """Native stacks exist only from the last teardown on, so a mid-run crash goes without."""
    parts = stack_identity(thread, ending.places, native=not ending.mid_run)
    if parts:
        return parts
    if mechanism == "buffered-stream-lock":
        return [mechanism]
    return list(_runtime_functions(ending, thread)[:3])


def _behind_thread(ending: Ending, thread: ThreadDump) -> Culprit | None:
    process, places = ending.process, ending.places
    if survivor := survivor_for(process, thread):
        return suspects.owner_of_faulting(process, survivor, places, "crashed")
    if ending.mid_run:  # the thread is younger than the last boundary between tests
        return ending.running_code("the thread that crashed began while it ran", observed=False)
    return suspects.loader(process, thread.native, places)


def _behind_main(ending: Ending, thread: ThreadDump, finding: Finding) -> Culprit | None:
    process, places = ending.process, ending.places
    # What a collection destroys, or a damaged heap, may be any earlier test's doing.
    inherited = thread.collecting or _HEAP.search(finding.detail) or not thread.python
    others = any(one.origin.kind == "test" and one.kind == "thread" for one in living(process))
    observed = not inherited and not others
    reason = "it crashed" if observed else "it was running at the time"
    if culprit := ending.running_code(reason, observed=observed):
        if process.phase != "atexit":
            culprit.location = places.user_location(thread.python) or culprit.location
        return culprit
    frames = [*thread.native, *thread.python]
    loader = suspects.loader(process, thread.native, places)
    return (
        suspects.leaked_thread(process, ending.threads, frames, places, related_only=True)
        or (loader if loader and (loader.nodeid or loader.fixture) else None)
        or suspects.leaked_thread(process, ending.threads, frames, places, related_only=False)
        or loader
    )
