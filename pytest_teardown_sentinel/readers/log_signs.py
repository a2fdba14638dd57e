"""Keeps a log's signs of trouble, and drops those that one of our own runs has cleared.

A run that ends green after a retry leaves all the lines of its first failure in the log:

    FAILED lint/test_style.py::test_names               another pytest's, which stands
    teardown-sentinel: attempt 1: running pytest        we remember the signs as they are here
    FAILED test_cart.py::test_total
    teardown-sentinel: flaky (1 flaky; 2 attempts)      and go back to them here
"""

from __future__ import annotations

import collections
import dataclasses
from dataclasses import dataclass, field

from ..model.statuses import StatusKind
from ..model.verdicts import GREEN
from .log_rules import FAILED_TESTS, WORKERS_DISAGREE, Rule
from .log_text import MatchedLine

_MOST_ATTEMPTS = 100


@dataclass
class Signs:
    """The lines that may decide a log's verdict. Of each kind only the last is kept."""

    matches: dict[Rule, MatchedLine] = field(default_factory=dict)
    banners: dict[str, MatchedLine] = field(default_factory=dict)
    """The lines in which we gave a run's verdict ourselves, by that verdict."""
    listed_failure: MatchedLine | None = None
    """The best sign of a test that pytest showed under FAILURES or ERRORS."""
    early_failure: MatchedLine | None = None
    """A test that pytest's progress showed as failed."""
    bad_exit: MatchedLine | None = None
    """A crash that followed a green summary within one command."""
    crash: MatchedLine | None = None
    """A crash that no test's report quotes, and that no report of ours has judged."""
    reported_failure: MatchedLine | None = None
    """A test that our own report names as failed, after any retries."""
    reported_error: MatchedLine | None = None
    """The first error in our own report that is no failed test."""
    overruled_before: int = 0
    """The offset before which a test that pytest shows as failed may have passed since."""
    status: MatchedLine | None = None
    """An exit status that was not 0."""
    status_kind: StatusKind = "success"
    failure: MatchedLine | None = None
    """The best sign that the job failed: its status, or else the CI service's word."""

    @property
    def pytests_failure(self) -> MatchedLine | None:
        """The line of a summary that names a failed test, or else one of its report."""
        for rule in (*FAILED_TESTS, WORKERS_DISAGREE):
            if rule in self.matches:
                return self.matches[rule]
        return self.listed_failure

    def copy(self) -> Signs:
        """Return a copy that later lines leave alone."""
        return dataclasses.replace(self, matches=dict(self.matches), banners=dict(self.banners))


class SignKeeper:
    """Holds the signs so far, and what they were before each of the latest starts of pytest."""

    def __init__(self) -> None:
        self.signs = Signs()
        self._before_attempts: collections.deque[Signs] = collections.deque(maxlen=_MOST_ATTEMPTS)
        self._before_run: Signs | None = None
        """What they were before the `teardown-sentinel run` that is under way."""

    def begin_attempt(self) -> None:
        """Note that pytest has started."""
        self.signs.banners.pop("no-tests", None)  # beside other runs, an empty one is no fault
        self._before_attempts.append(self.signs.copy())

    def see_attempt_of_run(self, number: int) -> None:
        """Note the line with which `teardown-sentinel run` announces an attempt."""
        if number == 1:
            self._before_run = self.signs.copy()
        elif self._before_run is None:
            self._before_run = self._before_last(number - 1)

    @property
    def is_in_run(self) -> bool:
        """Whether a `teardown-sentinel run` is under way, and we know where it began."""
        return self._before_run is not None

    def end_run(self) -> None:
        """Note that no `teardown-sentinel run` is under way any more."""
        self._before_run = None

    def see_verdict(self, banner: MatchedLine, attempts: int) -> None:
        """Let our verdict replace those of its run's attempts. A green one clears their signs.

        `attempts` is how many of the latest starts of pytest belong to that run.
        """
        verdict = banner.captures[0]
        before = self._before_run or self._before_last(attempts)
        if verdict in GREEN:
            self.signs = before.copy()
            self._forget_attempts(attempts, before)
        self.signs.banners = {**before.banners, verdict: banner}

    def begin_report(self, attempts: int) -> None:
        """Drop what was said of a run's attempts, since the report that follows judges them all."""
        before = self._before_run or self._before_last(attempts)
        self.signs.crash = before.crash
        self.signs.reported_failure = before.reported_failure
        self.signs.reported_error = before.reported_error

    def _before_last(self, attempts: int) -> Signs:
        """Return the signs as they were before so many of the latest starts of pytest."""
        if attempts == 0:
            return self.signs
        if attempts <= len(self._before_attempts):
            return self._before_attempts[-attempts]
        if len(self._before_attempts) == _MOST_ATTEMPTS:
            return self._before_attempts[0]
        return Signs()  # the log's start is cut off

    def _forget_attempts(self, attempts: int, before: Signs) -> None:
        """See to it that a later verdict cannot bring back the signs that this one has cleared."""
        for position in range(1, min(attempts, len(self._before_attempts)) + 1):
            self._before_attempts[-position] = before
