"""What the supervisor says while it waits. Loaded only then, since it needs the analysis."""

from __future__ import annotations

from collections.abc import Sequence

from ..analysis.exits.hangs import waiting_line
from ..analysis.progress import where, who
from ..analysis.threads import to_stacks
from ..journal.events import ThreadDump
from ..journal.facts import Facts
from ..render import stacks
from ..render.style import defuse, one_line
from ..system.output import say
from .watched import WatchedProcess


def waiting_for_exit(facts: Facts, subject: WatchedProcess) -> None:
    _tell(waiting_line(facts, subject.process, subject.alive_ids(), facts.sources()))


def stuck_in_step(
    facts: Facts, subject: WatchedProcess, threads: Sequence[ThreadDump], seconds: float, kind: str
) -> None:
    process = subject.process
    _tell(
        f"{who(facts, process)} has taken {seconds:g} s so far, {where(process)}. "
        f"Still waiting; --sentinel-{kind}-timeout sets a limit."
    )
    shown = to_stacks(process, threads, facts.sources(), {subject.pid})
    for line in stacks.folded(shown):
        say(defuse(f"  {line}"), error=True)


def _tell(text: str) -> None:
    say("\n" + defuse(one_line(f"teardown-sentinel: {text}")), error=True)
