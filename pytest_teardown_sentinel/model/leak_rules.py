"""The one judgement of what is a leak. `judge` is asked of all that outlives its owner."""

from __future__ import annotations

import re
from collections.abc import Sequence

from .structs import Struct


class Traits(Struct):
    """What the rules look at."""

    kind: str
    """thread, native, process, task or resource"""
    name: str
    """A thread's name, or a process's command line."""
    started_in: str = ""
    """The file whose code started it."""
    now_in: Sequence[str] = ()
    """The functions on a thread's stack, innermost first."""
    marks: Sequence[str] = ()
    """What only the probe can tell, such as "idle"."""
    daemon: bool = False


class Terms(Struct):
    """What the threadleak options and markers say about one owner's threads."""

    gated: bool = False
    disabled: bool = False
    exclude: Sequence[str] = ()
    exclude_daemons: bool = False


class Ruling(Struct):
    """It is a leak unless it is harmless or accepted. At most one field is set."""

    harmless: str | None = None
    """Why it is no leak."""
    accepted: str | None = None
    """Why the user does not want to hear of it."""
    gated: bool = False
    """It fails the run."""


class Rule(Struct):
    """`name`, `started_in` and `now_in` are regexes."""

    reason: str
    kind: str | None = None
    name: str = ""
    started_in: str = ""
    now_in: str = ""
    mark: str | None = None

    def fits(self, traits: Traits) -> bool:
        return (
            self.kind in (None, traits.kind)
            and self.mark in (None, *traits.marks)
            and re.match(self.now_in, " ".join(traits.now_in)) is not None
            and re.search(self.name, traits.name) is not None
            and re.search(self.started_in, traits.started_in.replace("\\", "/")) is not None
        )


POOL_WORKER = "a pool's worker, which the pool ends at exit"
_IDLE = "an idle pool worker, which its pool ends at exit"
_PROCESS_POOL = r"concurrent/futures/process\.py$|/loky/"
_MULTIPROCESSING_POOL = r"/multiprocessing/(pool|dummy/__init__)\.py$"
_TRIO_POOL = r"/trio/_core/_thread_cache\.py$"

HARMLESS = (
    Rule(_IDLE, "thread", mark="idle"),
    Rule(_IDLE, "thread", started_in=r"/anyio/_backends/", now_in="wait get run"),
    Rule(_IDLE, "thread", started_in=_TRIO_POOL, now_in=r"(?!.*_handle_job).*\b_work"),
    Rule(_IDLE, "thread", started_in=r"/gevent/threadpool\.py$"),
    Rule(_IDLE, "thread", started_in=_MULTIPROCESSING_POOL, now_in=r"worker|.*\b_handle_"),
    Rule(POOL_WORKER, "process", started_in=_PROCESS_POOL),
    Rule(
        "a queue's feeder with nothing left to send", "thread", "^QueueFeeder", now_in="wait _feed"
    ),
    Rule("multiprocessing's descriptor sharer", "thread", started_in=r"/resource_sharer\.py$"),
    Rule(
        "tqdm's monitor, which is shared by all bars", "thread", started_in=r"/tqdm/_monitor\.py$"
    ),
    Rule(
        "a telemetry library's own thread, which its exit handler stops",
        "thread",
        started_in=r"/(sentry_sdk|opentelemetry)/",
        mark="library-daemon",
    ),
    Rule("it has been cancelled, and only needs its loop's next turn", "task", mark="cancelled"),
    Rule("anyio's own, which ends its pool with the loop", "task", "^_shutdown_process_pool_on_"),
    Rule("a debugger's thread", "thread", r"^pydevd\."),
    Rule("a resource tracker, which ends when pytest does", "process", r"\.resource_tracker\b"),
    Rule("a fork server, which ends when pytest does", "process", r"\.forkserver\b", mark="child"),
    Rule("a native library's own thread pool", "native", mark="installed-library"),
    Rule("a daemon thread that a library starts when it is imported", "thread", mark="on-import"),
    Rule("started by pytest or one of its plugins", mark="plugin"),
    Rule("started by the program that called pytest", mark="host"),
)


def judge(traits: Traits, users_patterns: Sequence[str], terms: Terms | None = None) -> Ruling:
    for pattern in users_patterns:
        if re.search(pattern, traits.name):
            return Ruling(f"it matches sentinel_harmless ({pattern})")
    reason = next((rule.reason for rule in HARMLESS if rule.fits(traits)), None)
    if reason or terms is None or traits.kind not in ("thread", "native"):
        return Ruling(reason)
    if terms.disabled:
        return Ruling(accepted="its threadleak marker is disabled")
    if any(re.match(pattern, traits.name) for pattern in terms.exclude):
        return Ruling(accepted="its name is excluded")
    if traits.daemon and terms.exclude_daemons:
        return Ruling(accepted="daemon threads are excluded")
    return Ruling(gated=terms.gated and "importing" not in traits.marks)
