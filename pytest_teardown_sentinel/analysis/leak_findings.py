"""Words the findings for leaks: one for each line that leaks.

For example, three tests call a helper that starts a server, and each server starts a worker.
`leaks` gives all six the helper's line as their origin, so they are one finding that counts six.
"""

from __future__ import annotations

from ..identity.fault import digest
from ..identity.varying import mask_for_digest
from ..journal.events import Survivor
from ..journal.facts import Facts
from ..journal.process_facts import ProcessFacts
from ..model.kinds import FindingKind
from ..model.report import MARK, Culprit, Finding, Leak, Severity, Stack
from ..model.sources import Sources
from ..model.structs import Struct, field
from ..model.text import first_line
from .blame import (
    culprit_for,
    describe_survivor,
    ran_beside_leaked_thread,
    telling_frame,
)
from .joins.remnants import on_victims, victims_of
from .leaks import Leaked, all_leaked
from .progress import capitalized

_MOST_NAMES = 10
_NOUNS = {
    "thread": "thread",
    "native": "thread",
    "process": "process",
    "task": "task",
    "resource": "resource",
}
#: By `Origin.kind`.
_WHEN_TO_END = {"test": "before the test ends", "fixture": "in that fixture's teardown"}


class LeakGroup(Struct):
    """A leak's finding, with all that it stands for."""

    finding: Finding
    members: list[Leaked] = field(default_factory=list)
    """Empty if only pytest-threadleak saw the leak."""


def leak_groups(facts: Facts, sources: Sources) -> list[LeakGroup]:
    """Return an attempt's leaks, grouped by the line that started them and by their severity."""
    by_line: dict[tuple[str, Severity], list[Leaked]] = {}
    for leaked in all_leaked(facts):
        key = (_signature(leaked, sources), leaked.severity)
        by_line.setdefault(key, []).append(leaked)

    groups = []
    tests_with_errors = set()
    for (signature, severity), members in by_line.items():
        finding = _leak_finding(members, signature, sources)
        groups.append(LeakGroup(finding, members))
        if severity == "error":
            tests_with_errors.update(finding.tests)
    for process in facts.processes.values():
        for test, message in process.gate_failures.items():
            if test not in tests_with_errors:
                groups.append(LeakGroup(_threadleak_finding(process, test, message)))
    return groups


def _signature(leaked: Leaked, sources: Sources) -> str:
    """Return the digest of the line that started a leak, or else of its owner and its name."""
    origin = leaked.origin
    kind = leaked.survivor.kind
    if frame := telling_frame(origin.frames, sources):
        return digest("leak", kind, sources.portable(frame.file), frame.function, frame.line)
    owner = origin.fixture or origin.test or sources.portable(origin.file)
    return digest("leak", kind, owner, mask_for_digest(leaked.survivor.name))


def _leak_finding(members: list[Leaked], signature: str, sources: Sources) -> Finding:
    """Return one finding for leaks that are alike. The most telling one speaks for all."""
    example = min(members, key=_doubt_about)
    names = [leaked.survivor.name for leaked in members]
    processes = [leaked.process.name for leaked in members]
    tests = [leaked.origin.test for leaked in members if leaked.origin.test]
    leak = Leak(
        names=list(dict.fromkeys(names))[:_MOST_NAMES],
        native=example.survivor.kind == "native",
        daemon=all(leaked.survivor.daemon for leaked in members),
        holds_output=any(leaked.judgement.holds_output for leaked in members),
        reaped=any(leaked.reaped for leaked in members),
    )
    finding = Finding(
        kind=_finding_kind(example.survivor),
        severity=example.severity,
        summary=_summary(example, len(members), leak),
        process=example.process.name,
        phase="tests" if example.origin.test else "collection",
        signature=signature,
        culprit=_culprit(example, sources),
        stacks=_stacks(example, sources),
        advice=_advice(example, leak, sources),
        processes=list(dict.fromkeys(processes)),
        count=len(members),
        time=example.survivor.t or None,
        deliberate=example.failed_gate,
        tests=list(dict.fromkeys(tests)),
        leak=leak,
    )
    failed = [leaked.failed_meanwhile for leaked in members if leaked.failed_meanwhile]
    if example.links:
        finding.summary += on_victims(example.links)
        finding.victim = example.links[0].victim
        finding.victims = victims_of(example.links)
    elif failed and finding.severity != "note":
        finding.detail = f"It was alive when {failed[0]} failed. We saw no link between the two."
    return finding


def _doubt_about(leaked: Leaked) -> tuple[bool, bool, bool]:
    """Return a key by which the leak that did harm, or else has the surest owner, comes first."""
    return not leaked.links, not leaked.origin.certain, leaked.origin.shared


def _finding_kind(survivor: Survivor) -> FindingKind:
    """Return the kind of finding for a survivor that leaked."""
    if survivor.kind in ("thread", "native"):
        return "thread-leak"
    if survivor.kind == "process":
        return "process-leak"
    if survivor.kind == "task":
        return "task-leak"
    return "resource-leak"


def _stacks(leaked: Leaked, sources: Sources) -> list[Stack]:
    """Return where a leak was when it was judged, and where it was started."""
    name = leaked.survivor.name
    stacks = []
    if leaked.judgement.frames:
        stacks.append(Stack(name, "python", sources.shortened(leaked.judgement.frames), focus=True))
    if leaked.origin.frames:
        stacks.append(Stack(name, "creation", sources.shortened(leaked.origin.frames)))
    return stacks


def _culprit(leaked: Leaked, sources: Sources) -> Culprit | None:
    """Name the owner of a leak. That of a harmless or accepted one is only suspected."""
    origin = leaked.origin
    if not origin.certain:
        reason = f"it was running when the {_NOUNS[leaked.survivor.kind]} appeared"
    elif leaked.judgement.job:
        reason = "it submitted the job"
    else:
        verb = "took" if leaked.survivor.kind == "resource" else "started"
        reason = f"it {verb} the {_NOUNS[leaked.survivor.kind]}"
    # That it has leaked is seen. That it has failed a later test is not.
    observed = leaked.severity != "note" and not leaked.links
    # We do not see a resource being taken, but only during which test it appears.
    if leaked.survivor.kind == "resource" and ran_beside_leaked_thread(leaked.process, origin.test):
        observed = False
    return culprit_for(origin, sources, reason, observed=observed)


def _summary(example: Leaked, count: int, leak: Leak) -> str:
    """Return a line such as "Thread 'a' and 2 more from the same line outlived their test"."""
    origin = example.origin
    summary = capitalized(describe_survivor(example.survivor))
    if count > 1:
        likeness = "from the same line" if origin.frames else "like it"
        summary += f" and {count - 1:,} more {likeness}"
    if origin.kind in ("test", "fixture"):
        pronoun = "their" if count > 1 else "its"
        summary += f" outlived {pronoun} {origin.kind}"
    else:
        summary += " outlived the session"

    if example.severity == "note":
        return f"{summary}: {example.judgement.harmless or example.judgement.accepted}"
    if example.failed_gate:
        summary += ", which --threadleak makes an error"
    if leak.holds_output:
        summary += ", holding pytest's output open"
    if leak.reaped:
        summary += " (ended by --sentinel-reap)"
    return summary


def _advice(example: Leaked, leak: Leak, sources: Sources) -> str:
    """Return how to end a leak of this kind, or nothing if it is only a note."""
    if example.severity == "note":
        return ""
    kind = example.survivor.kind
    if kind == "process":
        advice = "Terminate it and wait for it, in a fixture's teardown."
        if leak.holds_output and not leak.reaped:
            advice += " Until it ends, CI waits for the end of the output; --sentinel-reap ends it."
        return advice
    when = _WHEN_TO_END.get(example.origin.kind, "in the teardown of a session fixture")
    if kind == "task":
        return f"Cancel it and await it {when}, or make it in a TaskGroup."
    if kind == "resource":
        return f"Release it {when}."
    if example.judgement.job:
        return "Wait for the future, or give the job a way to stop: a timeout does not cancel it."
    if kind == "native":
        return "Close or shut down the native object that owns it."
    if _is_made_by_a_library(example, sources):
        return f"A library started it for you. Close or shut down the object that runs it {when}."
    return f"Stop it and join it {when}."


def _is_made_by_a_library(example: Leaked, sources: Sources) -> bool:
    """Return True if a library's code has started a thread, so that the project cannot join it."""
    frames = sources.shortened(example.origin.frames)
    return bool(frames) and frames[0].whose == "library"


def _threadleak_finding(process: ProcessFacts, test: str, message: str) -> Finding:
    """Return the finding for a test that pytest-threadleak failed, although we saw no leak.

    That plugin looks at the end of the call, so it also fails tests that clean up after that.
    """
    complaint = first_line(message.removeprefix("Failed: "))
    return Finding(
        kind="thread-leak",
        severity="error",
        summary=f"pytest-threadleak failed this test: {complaint}",
        process=process.name,
        phase="call",
        signature=digest("threadleak", test),
        culprit=Culprit(
            nodeid=test, basis="suspected", reason="the thread outlived its call, but not by long"
        ),
        advice=f"Join the thread inside the test, or mark the test with @{MARK}.",
        deliberate=True,
        tests=[test],
    )
