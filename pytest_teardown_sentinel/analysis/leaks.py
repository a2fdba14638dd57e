"""Findings for leaked threads, processes, tasks and resources: one for each line that leaks.

The evidence comes from two sides. Inside pytest, the probe records a `Survivor` for whatever is
alive when its test or fixture ends, and a `Judgement` if it then outlives that owner for good.
After pytest has exited, the supervisor records a `Leftover` for each process that is still there.

For example, three tests call a helper that starts a server, and each server starts a worker. The
three servers have one line as their origin, and the workers, which only the supervisor sees, take
that of their parents. The result is one finding with a count of six.
"""

from __future__ import annotations

from ..identity.fault import digest
from ..identity.varying import mask_for_digest
from ..journal.events import Judgement, Leftover, Origin, Survivor
from ..journal.facts import Facts
from ..journal.process_facts import ProcessFacts
from ..model import nodeids
from ..model.kinds import FindingKind
from ..model.leak_rules import POOL_WORKER, GateTerms, Traits, judge_survivor
from ..model.report import Culprit, Finding, Leak, Severity, Stack
from ..model.sources import Sources
from ..model.structs import Struct, field, replace
from ..model.text import first_line
from .blame import (
    culprit_for,
    describe_survivor,
    ran_beside_leaked_thread,
    starter_file,
    telling_frame,
)
from .joins.failures import Implication, failures_while_alive, implications
from .joins.remnants import on_victims, victims_in_detail
from .progress import capitalized, tests_were_done

_MOST_NAMES = 10
#: The probe numbers its survivors from 1. This stands for a process that it never saw.
_NO_KEY = 0
_ITS_TEST_HUNG = "its test hung, and so could not end it"


class Leaked(Struct):
    """One thread, process, task or resource that outlived its owner."""

    process: ProcessFacts
    """The pytest process that it was started from."""
    survivor: Survivor
    judgement: Judgement
    reaped: bool = False
    """--sentinel-reap has ended it."""
    links: list[Implication] = field(default_factory=list)
    """From the later tests that seem to have failed of it."""
    failed_meanwhile: str | None = None
    """The first later test that failed while it was alive."""

    @property
    def origin(self) -> Origin:
        """Who submitted its job, or else who started it."""
        return self.judgement.job or self.survivor.origin

    @property
    def lasted(self) -> bool:
        """Whether it was still alive when the journal ends."""
        return self.survivor.key not in self.process.gone

    @property
    def failed_gate(self) -> bool:
        """Whether it fails the threadleak gate: ours, or that of pytest-threadleak."""
        if self.judgement.gated:
            return True
        if self.survivor.kind != "thread" or self.origin.kind != "test":
            return False
        return self.origin.test in self.process.gate_failures

    @property
    def severity(self) -> Severity:
        """How much it matters."""
        if self.failed_gate:
            return "error"
        if self.links:
            return "warning"
        if self.judgement.harmless or self.judgement.accepted:
            return "note"
        return "warning"


class LeakGroup(Struct):
    """A leak's finding, with all that it stands for."""

    finding: Finding
    members: list[Leaked] = field(default_factory=list)
    """Empty if only pytest-threadleak saw the leak."""


def leak_groups(facts: Facts, sources: Sources) -> list[LeakGroup]:
    """Return an attempt's leaks, grouped by the line that started them and by their severity."""
    by_line: dict[tuple[str, Severity], list[Leaked]] = {}
    for leaked in _all_leaked(facts):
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


# Joining what the probe saw with what the supervisor saw


def _all_leaked(facts: Facts) -> list[Leaked]:
    """Return all that leaked: first what the probe saw, then what only the supervisor did."""
    leftovers = {leftover.pid: leftover for leftover in facts.leftovers}
    pytest_pids = {process.start.pid for process in facts.processes.values() if process.start}
    leaks = []
    for process in facts.processes.values():
        links = implications(process)
        failed_meanwhile = failures_while_alive(process) if process.survivors else {}
        for survivor in process.survivors.values():
            leftover = None
            if survivor.kind == "process" and survivor.os_id is not None:
                if survivor.os_id in pytest_pids:
                    continue  # an xdist worker
                leftover = leftovers.get(survivor.os_id)
            leaked = _leak_of_survivor(facts, process, survivor, leftover)
            if leaked is None and survivor.key in links:  # it has ended since, or was never judged
                leaked = Leaked(process, survivor, Judgement(survivor.key))
            if leaked:
                leaked.links = links.get(survivor.key, [])
                leaked.failed_meanwhile = failed_meanwhile.get(survivor.key)
                leaks.append(leaked)

    seen_by_probe = {leaked.survivor.os_id: leaked for leaked in leaks}
    for leftover in leftovers.values():
        if leftover.pid not in seen_by_probe and leftover.pid not in pytest_pids:
            leaks.append(_leak_of_leftover(facts, leftover, seen_by_probe))
    return leaks


def _leak_of_survivor(
    facts: Facts, process: ProcessFacts, survivor: Survivor, leftover: Leftover | None
) -> Leaked | None:
    """Return the leak that a survivor is, if any. `leftover` is the supervisor's record of it."""
    judgement = process.judgements.get(survivor.key) or _judged_at_hang(facts, process, survivor)
    if judgement is None:
        if leftover is None or survivor.key in process.gone:
            return None
        # pytest ended before the probe could judge this process.
        judgement = Judgement(survivor.key, harmless=_why_harmless(leftover, facts))
        if not tests_were_done(process):  # its owner never had the chance to end it
            survivor = replace(survivor, origin=replace(survivor.origin, certain=False))
            if process.hang:
                judgement.harmless = _ITS_TEST_HUNG
    elif leftover and _outlived_its_pool(process, survivor, judgement):
        judgement = replace(judgement, harmless=_why_harmless(leftover, facts))
    elif process.is_unwinding and judgement.harmless and survivor.origin.kind == "session":
        return None  # we cut the session short, so that a plugin's thread lives on says nothing

    if reason := _why_it_had_no_turn(process, survivor):
        judgement = replace(judgement, harmless=judgement.harmless or reason, gated=False)
    if facts.main.exit and process.start and process.start.local:
        # The supervisor has looked since the exit, so it knows better than the probe did.
        judgement = replace(judgement, holds_output=leftover is not None and leftover.holds_output)
    return Leaked(
        process=process,
        survivor=replace(survivor, name=judgement.name or survivor.name),
        judgement=judgement,
        reaped=leftover is not None and leftover.reaped,
    )


def _judged_at_hang(facts: Facts, process: ProcessFacts, survivor: Survivor) -> Judgement | None:
    """Judge a thread that an earlier test's code started, if a hang kept the probe from that."""
    hang = process.hang
    origin = survivor.origin
    if hang is None or not hang.mid_run or survivor.kind != "thread" or survivor.pooled:
        return None
    sources = facts.sources()
    is_earlier_tests = origin.scope == "function" and origin.test not in (None, hang.test)
    is_alive = survivor.key not in process.gone and survivor.os_id in hang.alive
    if not is_earlier_tests or not is_alive or not sources.is_users(starter_file(origin, sources)):
        return None
    terms = GateTerms(
        disabled=not facts.markers.isdisjoint(nodeids.enclosing(origin.test or "")),
        exclude=[facts.gate.exclude] if facts.gate.exclude else [],
    )
    ruling = judge_survivor(Traits("thread", survivor.name), facts.info.settings.harmless, terms)
    return Judgement(survivor.key, harmless=ruling.harmless, accepted=ruling.accepted)


def _why_it_had_no_turn(process: ProcessFacts, survivor: Survivor) -> str | None:
    """Return why a survivor's owner had no chance to end it, if that is so."""
    origin = survivor.origin
    if origin.scope != "function":
        is_cut_short = process.done is None and origin.fixture in process.wide_fixtures
        return "its fixture was never torn down" if is_cut_short else None
    if process.is_unwinding and process.hang and origin.test == process.hang.test:
        return _ITS_TEST_HUNG
    return None


def _leak_of_leftover(
    facts: Facts, leftover: Leftover, seen_by_probe: dict[int | None, Leaked]
) -> Leaked:
    """Return the leak for a process that the probe never saw. It takes after a leaked ancestor."""
    harmless = _why_harmless(leftover, facts)
    ancestors = [seen_by_probe[pid] for pid in leftover.ancestors if pid in seen_by_probe]
    if ancestors:
        nearest = ancestors[0]
        process = nearest.process
        origin = nearest.origin
        harmless = harmless or nearest.judgement.harmless
    else:
        process = facts.main
        origin = Origin(kind="session", frames=[], certain=False)
    return Leaked(
        process=process,
        survivor=Survivor(
            key=_NO_KEY, kind="process", name=leftover.command, origin=origin, os_id=leftover.pid
        ),
        judgement=Judgement(_NO_KEY, harmless=harmless, holds_output=leftover.holds_output),
        reaped=leftover.reaped,
    )


def _outlived_its_pool(process: ProcessFacts, survivor: Survivor, judgement: Judgement) -> bool:
    """Return True if a leftover was started by a pool's job, and the pool's end did not end it."""
    if not survivor.indirect or judgement.harmless != POOL_WORKER:
        return False
    ended_in_order = process.exit is not None and process.exit.signal is None
    return ended_in_order and process.done is not None


def _why_harmless(leftover: Leftover, facts: Facts) -> str | None:
    """Return the reason why the leak rules call a leftover harmless, if they do."""
    traits = Traits("process", leftover.command, marks=["child"])
    return judge_survivor(traits, facts.info.settings.harmless).harmless


# The finding for a group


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
        advice=_advice(example, leak),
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
        finding.detail = victims_in_detail(example.links)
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
        reason = "it was running when that appeared"
    elif leaked.judgement.job:
        reason = "it submitted the job"
    else:
        reason = "it started it"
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
        summary += ", which fails the threadleak gate"
    if leak.holds_output:
        summary += ", holding pytest's output open"
    if leak.reaped:
        summary += " (ended by --sentinel-reap)"
    return summary


def _advice(example: Leaked, leak: Leak) -> str:
    """Return how to end a leak of this kind, or nothing if it is only a note."""
    if example.severity == "note":
        return ""
    kind = example.survivor.kind
    if kind == "process":
        advice = "Terminate it and wait for it, in a fixture's teardown."
        if leak.holds_output and not leak.reaped:
            advice += " Until it ends, CI waits for the end of the output; --sentinel-reap ends it."
        return advice
    if kind == "task":
        return "Cancel it and await it before its owner ends, or make it in a TaskGroup."
    if kind == "resource":
        return "Release it before its owner ends, for example in a fixture's teardown."
    if example.judgement.job:
        return "Wait for the future, or give the job a way to stop: a timeout does not cancel it."
    if kind == "native":
        return "Close or shut down the native object that owns it."
    return "Stop it and join it before its owner ends, for example in a fixture's teardown."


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
            nodeid=test, basis="suspected", reason="the thread ended later, or was not yet judged"
        ),
        advice="Join the thread inside the test, or disable the gate for it.",
        deliberate=True,
        tests=[test],
    )
