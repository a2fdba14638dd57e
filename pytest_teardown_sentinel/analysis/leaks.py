"""Decides which threads, processes, tasks and resources have leaked, and from whom.

The evidence comes from two sides. Inside pytest, the probe records a `Survivor` for whatever is
alive when its test or fixture ends, and a `Judgement` if it then outlives that owner for good.
After pytest has exited, the supervisor records a `Leftover` for each process that is still there.

For example, three tests call a helper that starts a server, and each server starts a worker. The
three servers have one line as their origin, and the workers, which only the supervisor sees, take
that of their parents.
"""

from __future__ import annotations

from ..journal.events import Judgement, Leftover, Origin, Survivor
from ..journal.facts import Facts
from ..journal.process_facts import ProcessFacts
from ..model.leak_rules import POOL_WORKER, Traits, judge_survivor
from ..model.report import Severity
from ..model.structs import Struct, field, replace
from .blame import (
    starter_file,
)
from .joins.failures import Implication, failures_while_alive, implications
from .progress import tests_were_done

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


def all_leaked(facts: Facts) -> list[Leaked]:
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
    ruling = judge_survivor(Traits("thread", survivor.name), facts.info.settings.harmless)
    if ruling.harmless:
        return Judgement(survivor.key, harmless=ruling.harmless)
    return Judgement(survivor.key, accepted=survivor.accepted)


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
