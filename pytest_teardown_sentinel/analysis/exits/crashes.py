"""The finding for a process that a fault ended: where it struck, and what identifies it."""

from __future__ import annotations

from ...journal.events import Sent, ThreadDump
from ...model import nodeids
from ...model.kinds import Mechanism
from ...model.report import Finding, Stack
from ...model.sources import Frame
from .. import blame
from ..progress import current_step, unfinished_test
from ..threads import is_main, to_stacks
from .crash_blame import crash_culprit
from .last_moment import LastMoment
from .mechanisms import FIXES, crash_mechanism
from .stack_names import (
    NATIVE_NAMES_IN_SIGNATURE,
    native_identity,
    native_site,
    python_identity,
    runtime_functions,
    without_plumbing,
)

_ADVICE_FOR_VICTIM = (
    "Look at the memory that the call on top of the stack uses. This test or an earlier one may "
    "have freed or damaged it."
)


def crash_finding(last: LastMoment, signal: str, sent: Sent | None) -> Finding:
    """Return the finding for a crash. `sent` is set if the process sent itself that signal."""
    thread = _faulting_thread(last)
    mechanism = crash_mechanism(last.process, thread)
    if mechanism is None and signal == "SIGBUS" and last.mid_run:
        mechanism = "truncated-mapping"

    finding = last.new_finding(
        "crash",
        _summary(last, signal, thread),
        identity=[signal, *_crash_identity(last, thread, mechanism)],
    )
    finding.signal = signal
    finding.mechanism = mechanism
    finding.stacks = _stacks(last, thread)
    if sent:
        finding.culprit = blame.sender(last.process, sent, last.sources)
    else:
        finding.culprit = crash_culprit(last, signal, thread)
    if mechanism:
        finding.advice = FIXES[mechanism]
    elif not sent and finding.victim and (finding.culprit is None or finding.suspects_its_victim):
        finding.advice = _ADVICE_FOR_VICTIM
    return finding


def _faulting_thread(last: LastMoment) -> ThreadDump | None:
    """Return the thread that crashed, if we know which did. It may have no frames."""
    fault = last.process.fault
    os_id = fault.os_id if fault else None
    for thread in last.threads:
        if thread.current or (os_id and thread.os_id == os_id):
            return thread
    return ThreadDump(os_id=os_id) if os_id else None


def _summary(last: LastMoment, signal: str, thread: ThreadDump | None) -> str:
    """Return a line such as "SIGSEGV in close (libdb.so) ended pytest during collection"."""
    summary = signal
    if thread and (site := _crash_site(last, thread)):
        summary += f" in {site}"
    summary += f" ended {last.who}"
    if thread and not is_main(last.process, thread):
        summary += ", from a background thread,"
    return f"{summary} {last.where}"


def _crash_site(last: LastMoment, thread: ThreadDump) -> str | None:
    """Return the most telling function on the stack that crashed."""
    if site := native_site(last.process, thread):
        return site
    if frames := without_plumbing(thread.python):
        innermost = frames[0]
        return f"{innermost.function} ({last.sources.portable(innermost.file)}:{innermost.line})"
    if names := _last_resort_names(last, thread):
        return names[0]
    return None


def _last_resort_names(last: LastMoment, thread: ThreadDump) -> list[str]:
    """Return the runtime's own functions on a stack, unless a fixture, hook or handler was running.

    Those functions vary with the runtime's build, so the name of such a step says more.
    """
    if current_step(last.process):
        return []
    return runtime_functions(thread)


def _crash_identity(
    last: LastMoment, thread: ThreadDump | None, mechanism: Mechanism | None
) -> list[object]:
    """Return what tells this crash from others, for its signature."""
    if thread is None:
        return last.place()
    names = python_identity(thread, last.sources)
    # Native stacks are not always taken before the last teardown, so a mid-run crash goes without.
    if not last.mid_run:
        names = native_identity(thread) + names
    if names:
        return names
    if mechanism == "buffered-stream-lock":
        return [mechanism]
    if functions := _last_resort_names(last, thread):
        return list(functions[:NATIVE_NAMES_IN_SIGNATURE])
    return last.place()


def _stacks(last: LastMoment, thread: ThreadDump | None) -> list[Stack]:
    """Return every thread's stack, with that of the crash first."""
    focus = {thread.os_id} if thread else set()
    if stacks := to_stacks(last.process, last.threads, last.sources, focus):
        return stacks
    # Where two threads fault at once, the second ends the process before any dump is written.
    # We still know which function the main thread was in.
    test = unfinished_test(last.process)
    if test is None or "::" not in test.nodeid or last.process.phase != "call":
        return []
    frame = Frame(blame.function_of(test.nodeid), nodeids.file_of(test.nodeid), whose="user")
    return [Stack("MainThread", "python", [frame])]
