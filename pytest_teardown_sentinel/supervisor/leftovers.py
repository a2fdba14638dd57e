"""The processes that are still there when pytest has exited."""

from __future__ import annotations

from ..journal.events import Leftover
from ..journal.facts import Facts
from ..system import processes
from ..system.real import real
from ..system.stored_text import prose
from .backend import Backend
from .watched import Record

_GRACE_SECONDS = 0.4
#: Resource trackers clean up as they end, so they get longer before they are reaped.
_GRACE_BEFORE_REAPING = 1.0


def record_leftovers(record: Record, backend: Backend) -> None:
    facts, settings = record.facts, record.facts.info.settings
    if not (found := backend.leftovers(facts)):
        return
    judged = _judged_pids(facts)
    # Leaks have had their grace period, and harmless helpers need none unless we would end them.
    awaited = [
        process
        for process in found
        if process.pid not in judged or (settings.reap and judged[process.pid])
    ]
    grace = _GRACE_BEFORE_REAPING if settings.reap else _GRACE_SECONDS
    deadline = real.clock() + (0 if facts.signals else grace)
    while any(processes.look(one.pid) for one in awaited) and real.clock() < deadline:
        real.sleep(0.005)

    pipes = processes.output_pipes()
    found = backend.leftovers(facts)
    for process in found:
        command = prose(processes.command_line(process.pid), 300)
        holds_output = processes.holds_any(process.pid, pipes)
        ancestors = processes.ancestors(process.pid)
        record.write(Leftover(process.pid, command, ancestors, holds_output, settings.reap))
    if settings.reap:
        processes.end(found)
        processes.end(backend.leftovers(facts), gently=False)  # any that those started meanwhile


def _judged_pids(facts: Facts) -> dict[int | None, bool]:
    """Whether each was found harmless."""
    return {
        process.survivors[key].os_id: judgement.harmless is not None
        for process in facts.processes.values()
        for key, judgement in process.judgements.items()
        if key in process.survivors
    }
