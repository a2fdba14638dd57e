"""The verdicts that a run can have. `verdict.decision` chooses among them."""

from __future__ import annotations

from typing import Literal, get_args

#: The worst first. docs/verdicts.md says what each means.
Verdict = Literal[
    "incomplete",
    "usage-error",
    "no-tests",
    "interrupted",
    "aborted",
    "test-failure",
    "teardown-failure",
    "gate-failure",
    "quarantined",
    "flaky",
    "passed",
]
GREEN: tuple[Verdict, ...] = ("passed", "flaky", "quarantined")
#: pytest itself stopped early, or had nothing to do. No retry follows such an attempt.
STOPPED: tuple[Verdict, ...] = ("interrupted", "usage-error", "no-tests")


def worst_first(verdict: Verdict) -> tuple[bool, int]:
    """Return a key that sorts the verdicts of several shards or invocations, the worst first.

    "no-tests" comes last: with more shards than tests some are empty, and that is no fault.
    """
    return verdict == "no-tests", get_args(Verdict).index(verdict)
