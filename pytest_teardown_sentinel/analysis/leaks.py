"""Findings for leaked threads and processes: one for each line that leaks."""

from __future__ import annotations

from collections.abc import Iterator

from ..identity.fault import digest
from ..identity.varying import mask_for_digest
from ..journal import events
from ..journal.facts import Facts, ProcessFacts
from ..model.leak_rules import POOL_WORKER, Traits, judge
from ..model.report import Culprit, Finding, Leak, Severity, Stack
from ..model.sources import Sources
from ..model.structs import Struct, field, replace
from ..model.text import first_line
from .blame import culprit_for, describe, had_company
from .progress import sentence, tests_were_done

_MOST_NAMES = 10


class Leaked(Struct):
    process: ProcessFacts
    survivor: events.Survivor
    judgement: events.Judgement
    reaped: bool = False

    @property
    def origin(self) -> events.Origin:
        return self.judgement.job or self.survivor.origin

    @property
    def lasted(self) -> bool:
        """It was still alive when the journal ends."""
        return self.survivor.key not in self.process.gone

    @property
    def failed_gate(self) -> bool:
        theirs = self.origin.kind == "test" and self.origin.test in self.process.gate_failures
        return self.judgement.gated or (theirs and self.survivor.kind == "thread")


class LeakGroup(Struct):
    finding: Finding
    members: list[Leaked] = field(default_factory=list)


def leak_groups(facts: Facts, sources: Sources) -> list[LeakGroup]:
    by_line: dict[tuple[str, Severity], list[Leaked]] = {}
    for leaked in _all_leaked(facts):
        key = _signature(leaked, sources), _severity(leaked)
        by_line.setdefault(key, []).append(leaked)
    groups = [
        LeakGroup(_finding(members, *key, sources), members) for key, members in by_line.items()
    ]
    explained = {test for g in groups if g.finding.severity == "error" for test in g.finding.tests}
    for process in facts.processes.values():
        for test, message in process.gate_failures.items():
            if test not in explained:
                groups.append(LeakGroup(_threadleak_failure(process, test, message)))
    return groups


def _all_leaked(facts: Facts) -> Iterator[Leaked]:
    leftovers = {leftover.pid: leftover for leftover in facts.leftovers}
    known: dict[int | None, Leaked] = {}
    workers = {process.start.pid for process in facts.processes.values() if process.start}
    for process in facts.processes.values():
        for key, survivor in process.survivors.items():
            left = leftovers.get(survivor.os_id or 0) if survivor.kind == "process" else None
            judgement = process.judgements.get(key)
            if survivor.kind == "process" and survivor.os_id in workers:
                continue
            if judgement is None and left and key not in process.gone:
                judgement = events.Judgement(key, harmless=_harmless(left, facts))
                if not tests_were_done(process):  # its owner never had the chance to end it
                    survivor = replace(survivor, origin=replace(survivor.origin, certain=False))
                    if process.hang:
                        judgement.harmless = "its test hung, and so could not end it"
            if judgement and left and _outlived_its_pool(process, survivor, judgement):
                judgement = replace(judgement, harmless=_harmless(left, facts))
            if judgement:
                survivor = replace(survivor, name=judgement.name or survivor.name)
                if facts.main.exit and process.start and process.start.local:
                    judgement.holds_output = bool(left and left.holds_output)  # after the exit
                leaked = Leaked(process, survivor, judgement, bool(left and left.reaped))
                known[survivor.os_id] = leaked
                yield leaked
    for left in leftovers.values():
        if left.pid not in known and left.pid not in workers:
            parent = next((known[pid] for pid in left.ancestors if pid in known), None)
            origin = parent.origin if parent else events.Origin("session", [], certain=False)
            reason = _harmless(left, facts) or (parent.judgement.harmless if parent else None)
            yield Leaked(
                parent.process if parent else facts.main,
                events.Survivor(0, "process", left.command, origin, os_id=left.pid),
                events.Judgement(0, harmless=reason, holds_output=left.holds_output),
                left.reaped,
            )


def _outlived_its_pool(
    process: ProcessFacts, survivor: events.Survivor, judgement: events.Judgement
) -> bool:
    """Return whether a leftover was started by a pool's job, and the pool's end did not end it."""
    if not survivor.indirect or judgement.harmless != POOL_WORKER:
        return False
    ended_in_order = process.exit is not None and process.exit.signal is None
    return ended_in_order and process.done is not None


def _harmless(left: events.Leftover, facts: Facts) -> str | None:
    traits = Traits("process", left.command, marks=["child"])
    return judge(traits, facts.info.settings.harmless).harmless


def _severity(leaked: Leaked) -> Severity:
    if leaked.failed_gate:
        return "error"
    return "note" if leaked.judgement.harmless or leaked.judgement.accepted else "warning"


def _signature(leaked: Leaked, sources: Sources) -> str:
    origin, kind = leaked.origin, leaked.survivor.kind
    frame = sources.user_frame(origin.frames) or next(iter(origin.frames), None)
    if frame is None:
        owner = origin.fixture or origin.test or sources.portable(origin.file)
        return digest("leak", kind, owner, mask_for_digest(leaked.survivor.name))
    return digest("leak", kind, sources.portable(frame.file), frame.function, frame.line)


def _finding(members: list[Leaked], identity: str, severity: Severity, sources: Sources) -> Finding:
    first = min(members, key=lambda leaked: (not leaked.origin.certain, leaked.origin.shared))
    survivor, judgement, origin = first.survivor, first.judgement, first.origin
    leak = Leak(
        list(dict.fromkeys(leaked.survivor.name for leaked in members))[:_MOST_NAMES],
        survivor.kind == "native",
        all(leaked.survivor.daemon for leaked in members),
        any(leaked.judgement.holds_output for leaked in members),
        any(leaked.reaped for leaked in members),
    )
    stacks = [
        Stack(survivor.name, "python", sources.shortened(judgement.frames), focus=True),
        Stack(survivor.name, "creation", sources.shortened(origin.frames)),
    ]
    return Finding(
        "thread-leak" if survivor.kind == "native" else f"{survivor.kind}-leak",
        severity,
        _summary(first, len(members), leak, severity),
        first.process.name,
        "tests" if origin.test else "collection",
        identity,
        _culprit(first, severity, sources),
        [stack for stack in stacks if stack.frames],
        advice="" if severity == "note" else _advice(first, leak),
        processes=list(dict.fromkeys(leaked.process.name for leaked in members)),
        count=len(members),
        time=survivor.t or None,
        deliberate=severity == "error",
        tests=list(dict.fromkeys(leaked.origin.test for leaked in members if leaked.origin.test)),
        leak=leak,
    )


def _culprit(leaked: Leaked, severity: Severity, sources: Sources) -> Culprit | None:
    origin = leaked.origin
    observed = severity != "note"
    if not origin.certain:
        reason = "it was running when that appeared"
    elif leaked.judgement.job:
        reason = "it submitted the job"
    else:
        reason = "it started it"
    # We do not see a resource being taken, but only in whose turn it appears.
    if leaked.survivor.kind == "resource" and had_company(leaked.process, origin.test):
        observed = False
    return culprit_for(origin, sources, reason, observed=observed)


def _summary(first: Leaked, count: int, leak: Leak, severity: Severity) -> str:
    owner = {"test": "its test", "fixture": "its fixture"}.get(first.origin.kind, "the session")
    text = sentence(describe(first.survivor))
    if count > 1:
        text += f" and {count - 1:,} more " + (
            "from the same line" if first.origin.frames else "like it"
        )
        owner = owner.replace("its", "their")
    text += f" outlived {owner}"
    if severity == "note":
        return f"{text}: {first.judgement.harmless or first.judgement.accepted}"
    if severity == "error":
        text += ", which fails the threadleak gate"
    if leak.holds_output:
        text += ", holding pytest's output open"
    return text + (" (ended by --sentinel-reap)" if leak.reaped else "")


def _advice(first: Leaked, leak: Leak) -> str:
    if first.survivor.kind == "process":
        advice = "Terminate it and wait for it, in a fixture's teardown."
        if leak.holds_output and not leak.reaped:
            advice += " Until it ends, CI waits for the end of the output; --sentinel-reap ends it."
        return advice
    if first.survivor.kind == "task":
        return "Cancel it and await it before its owner ends, or make it in a TaskGroup."
    if first.survivor.kind == "resource":
        return "Release it before its owner ends, for example in a fixture's teardown."
    if first.judgement.job:
        return "Wait for the future, or give the job a way to stop: a timeout does not cancel it."
    if leak.native:
        return "Close or shut down the native object that owns it."
    return "Stop it and join it before its owner ends, for example in a fixture's teardown."


def _threadleak_failure(process: ProcessFacts, test: str, message: str) -> Finding:
    """It judges at the end of the call, so it also fails tests that clean up after that."""
    return Finding(
        "thread-leak",
        "error",
        f"pytest-threadleak failed this test: {first_line(message.removeprefix('Failed: '))}",
        process.name,
        "call",
        digest("threadleak", test),
        Culprit(test, basis="suspected", reason="the thread ended later, or was not yet judged"),
        advice="Join the thread inside the test, or disable the gate for it.",
        deliberate=True,
        tests=[test],
    )
