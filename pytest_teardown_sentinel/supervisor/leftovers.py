"""The processes that are still there when pytest has exited. As subreaper, we are their parent."""

from __future__ import annotations

import os
import time
from typing import Any

from ..journal.events import Leftover
from ..journal.facts import Facts
from ..model.text import prose
from ..system import processes
from .subject import Record

_GRACE_SECONDS = 0.4
#: Resource trackers clean up as they end, so they get longer before they are reaped.
_GRACE_BEFORE_REAPING = 1.0


def record_leftovers(record: Record, born_after: float, *, hurry: bool) -> None:
    """Children older than pytest, like the `cat` of `> >(cat)`, are not this run's."""
    facts, settings = record.facts, record.facts.info.settings
    found = _ours(born_after)
    judged = _judged_pids(facts)
    # Leaks have had their grace period, and harmless helpers need none unless we would end them.
    awaited = [
        process
        for process in found
        if process.pid not in judged or (settings.reap and judged[process.pid])
    ]
    grace = _GRACE_BEFORE_REAPING if settings.reap else _GRACE_SECONDS
    deadline = time.monotonic() + (0 if hurry else grace)
    while any(processes.look(one.pid) for one in awaited) and time.monotonic() < deadline:
        time.sleep(0.005)

    pipes = processes.output_pipes()
    found = _ours(born_after)
    for process in found:
        command = prose(processes.command_line(process.pid), 300)
        holds_output = processes.holds_any(process.pid, pipes)
        ancestors = _ancestors(process.pid)
        record.write(Leftover(process.pid, command, ancestors, holds_output, settings.reap))
    if settings.reap:
        processes.end(found)
        processes.end(_ours(born_after), gently=False)  # any that those started meanwhile


def _ours(born_after: float) -> list[Any]:
    def is_new(pid: int) -> bool:
        snapshot = processes.look(pid)
        return snapshot is not None and snapshot.birth >= born_after

    everything = processes.descendants(os.getpid())
    return [one for one in everything if all(map(is_new, [one.pid, *_ancestors(one.pid)]))]


def _ancestors(pid: int) -> list[int]:
    """Below the supervisor, nearest first."""
    chain: list[int] = []
    while (snapshot := processes.look(pid)) and snapshot.parent not in (0, os.getpid(), *chain):
        pid = snapshot.parent
        chain.append(pid)
    return chain


def _judged_pids(facts: Facts) -> dict[int | None, bool]:
    """Whether each was found harmless."""
    return {
        process.survivors[key].os_id: judgement.harmless is not None
        for process in facts.processes.values()
        for key, judgement in process.judgements.items()
        if key in process.survivors
    }
