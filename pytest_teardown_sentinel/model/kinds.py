"""The kinds of finding, the phases of a process and the mechanisms of a death.

What a kind implies is in one table, `KINDS`. A new kind needs a row there, and a mention in
report.schema.json and docs/findings.md.
"""

from __future__ import annotations

from typing import Literal

from .structs import Struct

FindingKind = Literal[
    "crash",
    "hang",
    "timeout",
    "killed",
    "early-exit",
    "fixture-error",
    "hook-error",
    "status-changed",
    "gate",
    "state-leak",
    "process-leak",
    "thread-leak",
    "task-leak",
    "resource-leak",
    "collection-mismatch",
    "order-dependence",
    "probe-error",
]
Phase = Literal[
    # In the order in which a process passes through them.
    "startup",
    "collection",
    "tests",  # between two tests
    "setup",
    "call",
    "teardown",
    "fixture-teardown",  # of a fixture that is wider than a function
    "session-finish",
    "unconfigure",
    "host",  # pytest has returned to the program that called it
    "thread-join",
    "atexit",
    "finalize",
    "native-exit",
    # No process is ever in these.
    "collect",  # pytest's word for where a file failed that could not be collected
    "unknown",  # the record is lost, so no retry can repeat what happened
    "",  # the phase does not matter
]
Mechanism = Literal[
    "atexit-handler",
    "buffered-stream-lock",
    "callback-into-dead-interpreter",
    "daemon-thread-in-native-code",
    "gil-holder",
    "object-destructor",
    "out-of-memory",
    "queue-feeder",
    "static-destructor",
    "stuck-pool-job",
    "stuck-task",
    "stuck-teardown",
    "stuck-test",
    "truncated-mapping",
    "unjoined-process",
    "unjoined-thread",
]
#: A later release may add words to these, so any text is accepted for them in a stored file.
OPEN_VOCABULARIES = (FindingKind, Phase, Mechanism)

TEST_PHASES: tuple[Phase, ...] = ("setup", "call", "teardown")
#: The interpreter's own shutdown, after pytest has returned.
EXIT_PHASES: tuple[Phase, ...] = ("thread-join", "atexit", "finalize", "native-exit")


class KindTraits(Struct, kw_only=True):
    """What follows from a finding's kind alone."""

    rank: int
    """Among findings of one severity, those of a lower rank are shown first."""
    ends_a_process: bool = False
    can_bisect: bool = True
    """Whether `bisect` can search for the tests that cause it."""
    can_quarantine: bool = False
    is_leak: bool = False
    """Something outlived the test or fixture that started it, and could be stopped or released."""


#: For a kind that a later release has added.
_UNKNOWN_KIND = KindTraits(rank=14)
KINDS: dict[FindingKind, KindTraits] = {
    "crash": KindTraits(rank=0, ends_a_process=True, can_quarantine=True),
    "hang": KindTraits(rank=1, ends_a_process=True, can_quarantine=True),
    "timeout": KindTraits(rank=2, ends_a_process=True),
    "killed": KindTraits(rank=3, ends_a_process=True),
    "early-exit": KindTraits(rank=4, ends_a_process=True),
    "fixture-error": KindTraits(rank=5),
    "hook-error": KindTraits(rank=6),
    "status-changed": KindTraits(rank=7),
    "gate": KindTraits(rank=8, can_bisect=False),
    "collection-mismatch": KindTraits(rank=8, can_bisect=False),
    "state-leak": KindTraits(rank=9, can_quarantine=True),
    "process-leak": KindTraits(rank=10, can_quarantine=True, is_leak=True),
    "thread-leak": KindTraits(rank=11, can_quarantine=True, is_leak=True),
    "task-leak": KindTraits(rank=12, can_quarantine=True, is_leak=True),
    "resource-leak": KindTraits(rank=13, can_quarantine=True, is_leak=True),
    # `bisect --test` searches for its cause, starting from the test and not from the finding.
    "order-dependence": KindTraits(rank=14, can_bisect=False),
    "probe-error": KindTraits(rank=14),
}


def traits_of(kind: FindingKind) -> KindTraits:
    """Return what follows from a kind, which may be one from a later release's report."""
    return KINDS.get(kind, _UNKNOWN_KIND)
