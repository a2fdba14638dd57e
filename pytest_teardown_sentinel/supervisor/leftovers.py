"""Records the processes that outlive pytest, and ends them under --sentinel-reap."""

from __future__ import annotations

from ..journal.events import Leftover
from ..journal.facts import Facts
from ..system import processes
from ..system.real import real, wait_while
from ..system.stored_text import prose
from .backend import Backend
from .journal import SupervisorJournal

_GRACE_SECONDS = 0.4
#: Resource trackers clean up as they end, so they get longer before they are reaped.
_GRACE_SECONDS_BEFORE_REAPING = 1.0
_MAX_COMMAND_LENGTH = 300


def record_leftovers(journal: SupervisorJournal, backend: Backend) -> None:
    """Give pytest's descendants a moment to end, and record those that stay."""
    facts = journal.facts
    reap = facts.info.settings.reap
    leftovers = backend.leftovers(facts)
    if not leftovers:
        return
    if not facts.signals:  # whoever has asked the run to stop may not wait much longer
        _give_time_to_end([process.pid for process in leftovers], facts)

    output_pipes = processes.output_pipes()
    leftovers = backend.leftovers(facts)
    for process in leftovers:
        event = Leftover(
            pid=process.pid,
            command=prose(processes.command_line(process.pid), _MAX_COMMAND_LENGTH),
            holds_output=processes.holds_any(process.pid, output_pipes),
            ancestors=processes.ancestors(process.pid),
            reaped=reap,
        )
        journal.write(event)
    if reap:
        processes.end(leftovers)
        processes.end(backend.leftovers(facts), gently=False)  # any that those started meanwhile


def _give_time_to_end(pids: list[int], facts: Facts) -> None:
    """Wait briefly for those of the processes that may be about to end by themselves."""
    reap = facts.info.settings.reap
    is_harmless = _harmlessness_by_pid(facts)
    awaited = []
    for pid in pids:
        # A leak has had its time already. A harmless helper needs some only if we would end it.
        if pid not in is_harmless or (reap and is_harmless[pid]):
            awaited.append(pid)
    grace = _GRACE_SECONDS_BEFORE_REAPING if reap else _GRACE_SECONDS
    wait_while(lambda: any(processes.look(pid) for pid in awaited), real.clock() + grace)


def _harmlessness_by_pid(facts: Facts) -> dict[int | None, bool]:
    """Return whether the probe found a process harmless, for each one that it has judged."""
    is_harmless = {}
    for process in facts.processes.values():
        for key, judgement in process.judgements.items():
            if key in process.survivors:
                is_harmless[process.survivors[key].os_id] = judgement.harmless is not None
    return is_harmless
