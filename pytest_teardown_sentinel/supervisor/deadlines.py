"""Times each process's exit and teardown steps. Stopped time never counts."""

from __future__ import annotations

from ..analysis.progress import tests_were_done
from ..journal.events import Hang
from ..journal.facts import Facts, ProcessFacts
from ..model.layout import MAIN
from ..model.structs import Struct

#: When we say what an exit is waiting for.
NOTICE_SECONDS = 3.0
#: Python takes this much longer to shut down for each test whose objects it has to free.
_SECONDS_PER_TEST = 1e-4
#: When we show where a step with no deadline is.
SHOW_SECONDS = 60.0
#: A request to stop that finds a process stuck for this long has found a hang.
STUCK_SECONDS = 5.0


class Clock(Struct):
    process: ProcessFacts
    exiting: float = 0.0
    in_step: float = 0.0
    noticed: bool = False
    shown: bool = False
    stuck_at: Hang | None = None
    """Where the last tick found it, if it was stuck."""
    _step: object = None

    def advance(self, facts: Facts, seconds: float) -> None:
        step = self._timed_step()
        if step is not self._step:
            self._step, self.in_step, self.shown = step, 0.0, False
        elif step is not None:
            self.in_step += seconds
        # A worker cannot exit before the controller lets it go.
        released = self.process.done if self.process.name == MAIN else facts.worker_limit
        if released is not None:
            self.exiting += seconds

    def _timed_step(self) -> object:
        process = self.process
        if process.done:
            return None
        if not process.steps:  # pytest's cleanups run outside any hook
            return process if process.phase == "unconfigure" else None
        step = process.steps[-1]
        waits_for_workers = step.module.startswith("xdist.") and process.name == MAIN
        return None if step.kind in ("grace", "setup") or waits_for_workers else step

    def overdue(self, facts: Facts) -> float | None:
        """The limit that has run out, if any."""
        settings = facts.info.settings
        for waited, limit in (
            (self.exiting, facts.exit_limit(self.process)),
            (self.in_step, settings.teardown_timeout),
        ):
            if limit and waited >= limit:
                return limit
        return None

    def is_slow_to_exit(self, facts: Facts) -> bool:
        return self.exiting >= NOTICE_SECONDS + _SECONDS_PER_TEST * len(facts.selected)

    def stuck(self) -> float | None:
        waited = max(self.exiting, self.in_step)
        return waited if waited >= STUCK_SECONDS and tests_were_done(self.process) else None

    def restart(self) -> None:
        self.exiting = self.in_step = 0.0
