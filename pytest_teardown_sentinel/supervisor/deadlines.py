"""Times each process's tests, teardown steps and exit.

No deadline is a point in time. At each tick the supervisor adds the seconds that have passed to
whatever the process is in, so time that it spends stopped or in a debugger never counts.

Say the teardown timeout is 5 s, and two fixtures take 4 s and 6 s to tear down. The step's
stopwatch reaches 4, starts again when a tick finds the second fixture, and runs out at 5.
"""

from __future__ import annotations

import os
from typing import Literal

from ..analysis.progress import tests_were_done
from ..journal.events import Step
from ..journal.facts import Facts
from ..journal.process_facts import ProcessFacts
from ..model.codec import decode, parse_json
from ..model.layout import MAIN
from ..model.structs import Struct

LimitName = Literal["test", "teardown", "exit"]

#: Our own tests set this to a JSON object with some of the fields of `FixedWaits`.
WAITS_VARIABLE = "TEARDOWN_SENTINEL_WAITS"
#: Python takes this much longer to shut down for each test whose objects it has to free.
_EXIT_SECONDS_PER_TEST = 1e-4


class FixedWaits(Struct, kw_only=True):
    """The waits, in seconds, that no option sets."""

    exit_notice: float = 3.0
    """After this long we say what an exit is waiting for."""
    step_notice: float = 60.0
    """After this long we show where a teardown step is."""
    stuck: float = 5.0
    """If a process has been in one place this long when it is asked to stop, it counts as hung."""
    leak_wait: float = 5.0
    """The probe may wait for leaks, and judge them, for this long before any limit counts."""
    unwind: float = 15.0
    """A hung test that we have interrupted has this long for its fixtures to be torn down."""
    stacks_at_signal: float = 1.2
    """Reading stacks may delay a request to stop this long. CI runners soon follow with SIGKILL."""


def read_fixed_waits() -> FixedWaits:
    """Return the default waits, with any changes from `WAITS_VARIABLE`."""
    changes = os.environ.get(WAITS_VARIABLE) or "{}"
    return decode(FixedWaits, parse_json(changes))


class TimeLimit(Struct):
    """One of the timeout options, with its value for a process. 0 seconds is no limit."""

    name: LimitName
    seconds: float


class SlowNotice(Struct):
    """A test, a teardown step or an exit has taken long enough for us to tell the user."""

    limit_name: LimitName
    """The limit that would end it."""
    seconds: float


class Stopwatch:
    """Counts the seconds that a process has spent on one thing, such as one test."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self.notice_given = False
        """The user has been told that this one is slow."""
        self._timed: object = None

    def advance(self, timed: object, seconds: float) -> None:
        """Add the seconds if `timed` is the same object as before, and else start again.

        None means that there is nothing to time.
        """
        if timed is not self._timed:
            self._timed = timed
            self.seconds = 0.0
            self.notice_given = False
        elif timed is not None:
            self.seconds += seconds


class ProcessClock:
    """The stopwatches of one tested process, and the limits that apply to them."""

    def __init__(self, facts: Facts, process: ProcessFacts, waits: FixedWaits) -> None:
        self._facts = facts
        self._process = process
        self._waits = waits
        self.test = Stopwatch()
        self.step = Stopwatch()
        """A step is one fixture's teardown, one finish hook, or pytest's own cleanups."""
        self.leak_wait = Stopwatch()
        """The probe's wait for leaked threads, which never ends if one of them keeps the GIL."""
        self.exit = Stopwatch()
        self._stopwatches = (self.test, self.step, self.leak_wait, self.exit)

    def advance(self, seconds: float) -> None:
        """Add the seconds since the last tick to whatever the process is still in."""
        self.test.advance(self._timed_test(), seconds)
        self.step.advance(self._timed_step(), seconds)
        self.leak_wait.advance(self._timed_leak_wait(), seconds)
        if self._is_exiting():
            self.exit.seconds += seconds

    def restart(self) -> None:
        """Give the process its whole time again."""
        for stopwatch in self._stopwatches:
            stopwatch.seconds = 0.0

    def is_running(self) -> bool:
        """Return True if anything is being timed."""
        return any(stopwatch.seconds for stopwatch in self._stopwatches)

    def expired_limit(self) -> TimeLimit | None:
        """Return the limit that has run out, if any."""
        settings = self._facts.info.settings
        exit_seconds = self._facts.exit_limit(self._process) or 0.0
        leak_overtime = self.leak_wait.seconds - self._waits.leak_wait
        waits_and_limits = (
            (self.exit.seconds, TimeLimit("exit", exit_seconds)),
            (self.step.seconds, TimeLimit("teardown", settings.teardown_timeout)),
            (self.test.seconds, TimeLimit("test", self._test_limit())),
            (leak_overtime, TimeLimit("teardown", settings.teardown_timeout)),
            (leak_overtime, TimeLimit("exit", settings.exit_limit())),
        )
        for waited, limit in waits_and_limits:
            if limit.seconds and waited >= limit.seconds:
                return limit
        return None

    def take_due_notice(self) -> SlowNotice | None:
        """Return the notice that has become due, if any. Each test, step and exit gets one."""
        slow_after = self._facts.info.settings.slow_after
        if self.is_slow_to_exit() and not self.exit.notice_given:
            self.exit.notice_given = True
            return SlowNotice("exit", self.exit.seconds)
        if self.step.seconds >= self._waits.step_notice and not self.step.notice_given:
            self.step.notice_given = True
            return SlowNotice("teardown", self._waits.step_notice)
        if slow_after > 0 and self.test.seconds >= slow_after and not self.test.notice_given:
            self.test.notice_given = True
            return SlowNotice("test", slow_after)
        return None

    def is_slow_to_exit(self) -> bool:
        """Return True if the exit has taken longer than a suite of this size explains."""
        allowance = _EXIT_SECONDS_PER_TEST * len(self._facts.selected)
        return self.exit.seconds >= self._waits.exit_notice + allowance

    def seconds_stuck(self) -> float | None:
        """Return how long the process has been in one place, if that is long enough for a hang."""
        if tests_were_done(self._process):
            waited = max(self.exit.seconds, self.step.seconds)
        else:
            waited = self.test.seconds
        if waited < self._waits.stuck:
            return None
        return waited

    def _test_limit(self) -> float:
        """Return the limit from the running test's marker, or else the test timeout."""
        info = self._facts.info
        running = self._process.running
        if running is None or info.role == "silent":
            return info.settings.test_timeout
        return self._facts.limits.get(running.nodeid, info.settings.test_timeout)

    def _timed_test(self) -> object:
        """Return what the test timeout applies to: a test, the file being collected, or start-up.

        Return None if nothing is timed.
        """
        process = self._process
        if process.done or self._timed_leak_wait() is not None:
            return None
        if process.running:
            return process.running
        if process.collecting:
            return process.collecting
        if process.phase == "startup":
            return process
        return None

    def _timed_step(self) -> object:
        """Return what the teardown timeout applies to, or None."""
        process = self._process
        if process.done:
            return None
        if not process.steps:
            # pytest's own cleanups run outside any hook, so no step stands for them.
            return process if process.phase == "unconfigure" else None
        step = process.steps[-1]
        if step.kind in ("grace", "setup"):
            return None
        if process.name == MAIN and step.module.startswith("xdist."):
            return None  # the controller waits for its workers, which have their own limits
        return step

    def _timed_leak_wait(self) -> Step | None:
        """Return the step in which the probe waits for leaks, or None."""
        if self._process.done:
            return None
        for step in self._process.steps:
            if step.kind == "grace":
                return step
        return None

    def _is_exiting(self) -> bool:
        """Return True if the process has nothing left to do but exit."""
        if self._process.phase == "host":
            return False
        if self._process.name == MAIN:
            return self._process.done is not None
        # A worker cannot exit before the controller lets it go, which sets this limit.
        return self._facts.worker_limit is not None
