"""The grace period: the time that a thread or process gets to end, after its owner has."""

from __future__ import annotations

import sys
from collections.abc import Callable

from ...journal.events import Step
from ...system.real import real, wait_while

#: Enough for something that has been told to stop, and short enough to wait for.
GRACE_SECONDS = 0.4
#: Announces a wait of ours, so that the supervisor can time it.
GRACE_STEP = Step("grace", "the wait for leaked threads")


def let_threads_run(still: Callable[[], bool], deadline: float) -> None:
    """Wait while `still()` is true, until `real.clock()` reaches `deadline` at most."""
    wait_while(still, deadline, longest_pause=GRACE_SECONDS, sleep=_sleep)


def _sleep(seconds: float) -> None:
    """Sleep, and under gevent yield too: a thread is then a greenlet, which runs only if we do."""
    monkey = sys.modules.get("gevent.monkey")
    if monkey and monkey.is_module_patched("threading"):
        sys.modules["gevent"].sleep(seconds)
    else:
        real.sleep(seconds)
