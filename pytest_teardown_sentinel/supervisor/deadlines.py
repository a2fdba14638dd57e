"""Times each process's tests, teardown steps and exit. Stopped time never counts."""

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
#: The probe's own wait for leaks, and its judging of them, get this long before a limit counts.
OWN_WAIT_SECONDS = 5.0


class Clock(Struct):
    process: ProcessFacts
    exiting: float = 0.0
    in_step: float = 0.0
    noticed: bool = False
    shown: bool = False
    stuck_at: Hang | None = None
    """Where the last tick found it, if it was stuck."""
    in_test: float = 0.0
    remarked: bool = False
    in_own_wait: float = 0.0
    """A leaked thread that keeps the GIL, for one, can make the probe's wait for it endless."""
    _own_wait: object = None
    _step: object = None
    _test: object = None

    def advance(self, facts: Facts, seconds: float) -> None:
        if (test := self._timed_test()) is not self._test:
            self._test, self.in_test, self.remarked = test, 0.0, False
        elif test is not None:
            self.in_test += seconds
        step = self._timed_step()
        if step is not self._step:
            self._step, self.in_step, self.shown = step, 0.0, False
        elif step is not None:
            self.in_step += seconds
        own_wait = self._timed_own_wait()
        if own_wait is not self._own_wait:
            self._own_wait = own_wait
            self.in_own_wait = 0.0
        elif own_wait is not None:
            self.in_own_wait += seconds
        # A worker cannot exit before the controller lets it go.
        released = self.process.done if self.process.name == MAIN else facts.worker_limit
        if released is not None and self.process.phase != "host":
            self.exiting += seconds

    def is_running(self) -> bool:
        """Return whether anything is being timed."""
        return bool(self.exiting or self.in_step or self.in_test or self.in_own_wait)

    def _timed_own_wait(self) -> object:
        """Return the step in which the probe waits for leaks, or None."""
        if self.process.done:
            return None
        return next((step for step in self.process.steps if step.kind == "grace"), None)

    def _timed_test(self) -> object:
        """Or the import of a test file, or of the conftests."""
        process = self.process
        if process.done or any(step.kind == "grace" for step in process.steps):
            return None
        return process.running or process.collecting or (process.phase == "startup" or None)

    def test_limit(self, facts: Facts) -> float:
        running, settings = self.process.running, facts.info.settings
        marked = (
            facts.limits.get(running.nodeid) if running and facts.info.role != "silent" else None
        )
        return settings.test_timeout if marked is None else marked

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
            (self.in_test, self.test_limit(facts)),
            (self.in_own_wait - OWN_WAIT_SECONDS, settings.teardown_timeout),
            (self.in_own_wait - OWN_WAIT_SECONDS, settings.exit_limit()),
        ):
            if limit and waited >= limit:
                return limit
        return None

    def is_slow_to_exit(self, facts: Facts) -> bool:
        return self.exiting >= NOTICE_SECONDS + _SECONDS_PER_TEST * len(facts.selected)

    def stuck(self) -> float | None:
        waited = max(self.exiting, self.in_step) if tests_were_done(self.process) else self.in_test
        return waited if waited >= STUCK_SECONDS else None

    def restart(self) -> None:
        self.exiting = self.in_step = self.in_test = self.in_own_wait = 0.0
