"""The finding for a test, a fixture or an import that does not return in mid-run."""

from __future__ import annotations

from ...journal import events
from ...journal.facts import ExecutionFacts, Facts, ProcessFacts
from ...model.report import Culprit, Finding, Stack
from ...model.sources import Sources, is_plumbing
from ...model.structs import replace
from .. import blame
from ..threads import is_main, living, to_stacks
from .last_moment import LastMoment


def stuck_finding(
    facts: Facts, process: ProcessFacts, hang: events.Hang, sources: Sources
) -> Finding:
    then = replace(process, phase=hang.phase, steps=hang.steps, collecting=hang.collecting)
    then.running, then.closing = ExecutionFacts(hang.test) if hang.test else None, None
    last = LastMoment(facts, then, sources)
    main = next((one for one in last.threads if is_main(then, one)), events.ThreadDump())
    # Ctrl-C may have unwound the test before its stack could be read, but leaves a traceback.
    python = (process.interrupted.frames if process.interrupted else []) or main.python
    state, holder, certain = _state(then, hang)
    own = sources.user_frame(python)
    at = f", at {sources.location(own.file, own.line)}" if own else ""
    summary = f"{last.who} hung for {hang.seconds:g} s {last.where}{at}{state}"
    kind = "timeout" if hang.by_plugin else "hang"
    finding = last.finding(kind, summary, *last.place())
    finding.mid_run = True
    focus = {process.start.main_thread if process.start else None, holder.os_id if holder else None}
    finding.stacks = to_stacks(then, last.threads, sources, focus)
    if python and python is not main.python:
        own_stack = Stack("MainThread", "python", sources.shortened(python), True)
        others = (s for s in finding.stacks if (s.thread, s.kind) != ("MainThread", "python"))
        finding.stacks = [own_stack, *others]
    finding.stacks += [*_tasks(then, sources), *_children(then, sources, finding)]
    finding.mechanism = "stuck-test"
    finding.culprit = _culprit(last, holder, certain, sources.user_location(python))
    finding.advice = "Give the call that waits a timeout, or find who should have released it."
    if hang.ended:
        finding.advice += f" If it is only slow, raise {_how_to_allow_more(last, hang)}."
    return finding


def _how_to_allow_more(last: LastMoment, hang: events.Hang) -> str:
    if last.was_in_own_wait():
        return last.option_for(hang)
    return "--sentinel-test-timeout or mark the test"


def _state(process: ProcessFacts, hang: events.Hang) -> tuple[str, events.Survivor | None, bool]:
    """Spinning or blocked; the thread that holds the lock; and whether that is certain."""
    inside, start = process.inside, process.start
    if hang.spinning:
        return ": it is spinning", None, False
    what, certain = hang.waits_for, True
    holder = next(
        (one for one in living(process) if hang.holder and one.os_id == hang.holder), None
    )
    itself = bool(start and hang.holder == start.main_thread)
    known = hang.holder is not None
    if inside and inside.lock:
        what, certain, known = f"the lock {inside.lock}", inside.certain, inside.holder is not None
        holder = next(
            (one for one in living(process) if known and one.ident == inside.holder), None
        )
        if not known:
            what += ", which no other thread is using, so earlier code may have left it locked"
    if known:
        name = blame.describe(holder) if holder else "another thread"
        what += f", which {'the same thread' if itself else name} {'holds' if certain else 'uses'}"
    if not what:
        return ": it is blocked" * (hang.spinning is False), None, False
    return f": it is blocked, waiting for {what}", holder, certain


def _culprit(
    last: LastMoment, holder: events.Survivor | None, certain: bool, location: str | None
) -> Culprit | None:
    if holder:
        role = "holds the lock" if certain else "uses the lock"
        # We did not see it take the lock, which any test since its start may have asked for.
        own = last.process.running and holder.origin.test == last.process.running.nodeid
        return blame.owner_of(
            last.process, holder, last.sources, role, observed=certain and bool(own)
        )
    if culprit := last.running_code("it never returned", observed=False):
        culprit.location = location or culprit.location
    return culprit


def _tasks(process: ProcessFacts, sources: Sources) -> list[Stack]:
    tasks = process.inside.tasks if process.inside else []
    return [
        Stack(f"task {t.name}", "python", sources.shortened(t.frames)) for t in tasks if t.frames
    ]


def _children(process: ProcessFacts, sources: Sources, finding: Finding) -> list[Stack]:
    stacks = []
    for child in process.child_dumps:
        if child.waits_for:
            line = f"Child {child.pid} ({child.command}) waits for {child.waits_for}."
            finding.detail = f"{finding.detail}\n{line}".strip()
        for thread in child.threads:
            name = f"child {child.pid}" + f", thread {thread.os_id}" * (thread.os_id != child.pid)
            stacks.append(Stack(name, "python", sources.shortened(thread.python)))
            stacks.append(Stack(name, "native", sources.shortened(thread.native)))
    return [stack for stack in stacks if not all(map(is_plumbing, stack.frames))]


def plugin_timeouts(facts: Facts, process: ProcessFacts, sources: Sources) -> list[Finding]:
    """pytest-timeout fails the test by itself, so these only add the evidence."""
    findings = []
    for hang, dump in process.timeouts:
        for thread in dump.threads:  # without the handler that is waiting for us
            inner = [n for n, f in enumerate(thread.python) if "pytest_timeout" in (f.file or "")]
            handler = [n for n in inner if thread.python[n].function == "handler"]
            thread.python = thread.python[handler[0] + 1 :] if handler else thread.python
        finding = stuck_finding(facts, replace(process, dumps=[dump]), hang, sources)
        finding.severity, finding.mid_run = "warning", False
        findings.append(finding)
    return findings


def deadline_finding(facts: Facts, seconds: float) -> Finding:
    last = LastMoment(facts, facts.main, facts.sources())
    finding = last.finding(
        "timeout", f"The run reached --sentinel-deadline, {seconds:g} s", "deadline"
    )
    finding.advice, finding.detail = "Raise it, or find what has become slow.", ""
    finding.mid_run = finding.deliberate = True
    finding.tests, finding.victim = [], None
    return finding
