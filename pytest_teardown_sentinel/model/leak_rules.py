"""The rules that decide whether something that outlived its owner is a leak.

Both the tested process and the analysis ask `judge`, so they agree. It tries these in order:

1. The user's `sentinel_harmless` patterns, and then the table `HARMLESS`. A match is no leak.
2. For a thread, the threadleak options and markers, by which the user may accept the leak.
3. What is left is a leak. It fails the run if it is a thread and the gate is on for its owner.

So with the gate on, an idle worker of a ThreadPoolExecutor is harmless, a thread "poller" is
accepted if `threadleak_exclude = poll`, and without that setting it fails the run.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Literal

from .structs import Struct

#: "native" is a thread that Python did not start. A "resource" is one that the project names.
SurvivorKind = Literal["thread", "native", "process", "task", "resource"]
#: What only the tested process can tell about a survivor.
LeakMark = Literal[
    "idle",  # a pool's thread that has no job
    "cancelled",  # a task that has been told to stop
    "child",  # a process whose parent is the tested process
    "installed-library",  # a native thread that runs an installed library's code
    "library-daemon",  # a daemon that code other than the user's started
    "importing",  # started while any module was being imported
    "on-import",  # a daemon that an installed library started while it was being imported
    "plugin",  # started by pytest or a plugin, with no code of the user's on the stack
    "host",  # started by a thread of the program that called pytest
]


class Traits(Struct):
    """What the rules look at in something that outlived its owner."""

    kind: SurvivorKind
    name: str
    """A thread's name, or a process's command line."""
    started_in: str = ""
    """The file whose code started it."""
    now_in: Sequence[str] = ()
    """The functions on a thread's stack, innermost first."""
    marks: Sequence[LeakMark] = ()
    daemon: bool = False


class GateTerms(Struct):
    """What the threadleak options and markers say about the threads of one test or fixture."""

    gated: bool = False
    """A leaked thread fails the run."""
    disabled: bool = False
    """A marker says `enabled=False`."""
    exclude: Sequence[str] = ()
    """Regexes for the start of the names that are accepted."""
    exclude_daemons: bool = False


class Ruling(Struct):
    """The rules' answer: a leak, unless it is harmless or accepted. At most one field is set."""

    harmless: str | None = None
    """Why it is no leak."""
    accepted: str | None = None
    """Why the user does not want to hear of it."""
    gated: bool = False
    """It fails the run."""


class Exemption(Struct):
    """A kind of survivor that is no leak. One must meet every condition that is given."""

    reason: str
    kind: SurvivorKind | None = None
    name: str = ""
    """A regex to search for in its name."""
    started_in: str = ""
    """A regex to search for in the path of the file that started it, with forward slashes."""
    now_in: str = ""
    """A regex for the start of its stack: function names, innermost first, joined by spaces."""
    mark: LeakMark | None = None

    def fits(self, traits: Traits) -> bool:
        """Return True if a survivor with these traits meets every condition."""
        if self.kind is not None and self.kind != traits.kind:
            return False
        if self.mark is not None and self.mark not in traits.marks:
            return False
        if not re.match(self.now_in, " ".join(traits.now_in)):
            return False
        if not re.search(self.name, traits.name):
            return False
        return re.search(self.started_in, traits.started_in.replace("\\", "/")) is not None


#: Journals store this reason, and the analysis recognises it there. So its words cannot change.
POOL_WORKER = "a pool's worker, which the pool ends at exit"
_IDLE_WORKER = "an idle pool worker, which its pool ends at exit"

#: The first that fits gives the reason.
HARMLESS = (
    # concurrent.futures, whose jobs we follow. Other pools' workers are idle by their stacks.
    Exemption(_IDLE_WORKER, kind="thread", mark="idle"),
    Exemption(_IDLE_WORKER, kind="thread", started_in=r"/anyio/_backends/", now_in="wait get run"),
    Exemption(
        _IDLE_WORKER,
        kind="thread",
        started_in=r"/trio/_core/_thread_cache\.py$",
        now_in=r"(?!.*_handle_job).*\b_work",
    ),
    Exemption(_IDLE_WORKER, kind="thread", started_in=r"/gevent/threadpool\.py$"),
    Exemption(
        _IDLE_WORKER,
        kind="thread",
        started_in=r"/multiprocessing/(pool|dummy/__init__)\.py$",
        now_in=r"worker|.*\b_handle_",
    ),
    Exemption(POOL_WORKER, kind="process", started_in=r"concurrent/futures/process\.py$|/loky/"),
    Exemption(
        "a queue's feeder with nothing left to send",
        kind="thread",
        name="^QueueFeeder",
        now_in="wait _feed",
    ),
    Exemption(
        "multiprocessing's descriptor sharer",
        kind="thread",
        started_in=r"/resource_sharer\.py$",
    ),
    Exemption(
        "tqdm's monitor, which is shared by all bars",
        kind="thread",
        started_in=r"/tqdm/_monitor\.py$",
    ),
    Exemption(
        "a telemetry library's own thread, which its exit handler stops",
        kind="thread",
        started_in=r"/(sentry_sdk|opentelemetry)/",
        mark="library-daemon",
    ),
    Exemption(
        "it has been cancelled, and only needs its loop's next turn",
        kind="task",
        mark="cancelled",
    ),
    Exemption(
        "anyio's own, which ends its pool with the loop",
        kind="task",
        name="^_shutdown_process_pool_on_",
    ),
    Exemption("a debugger's thread", kind="thread", name=r"^pydevd\."),
    Exemption(
        "a resource tracker, which ends when pytest does",
        kind="process",
        name=r"\.resource_tracker\b",
    ),
    # The processes that it forks have the same command line, but they are not our children.
    Exemption(
        "a fork server, which ends when pytest does",
        kind="process",
        name=r"\.forkserver\b",
        mark="child",
    ),
    Exemption("a native library's own thread pool", kind="native", mark="installed-library"),
    Exemption(
        "a daemon thread that a library starts when it is imported",
        kind="thread",
        mark="on-import",
    ),
    Exemption("started by pytest or one of its plugins", mark="plugin"),
    Exemption("started by the program that called pytest", mark="host"),
)


def judge_survivor(
    traits: Traits, users_patterns: Sequence[str], terms: GateTerms | None = None
) -> Ruling:
    """Decide whether a survivor is harmless, accepted or a leak, and whether it fails the run.

    `users_patterns` is the `sentinel_harmless` setting. Without `terms` there is no gate.
    """
    for pattern in users_patterns:
        if re.search(pattern, traits.name):
            return Ruling(harmless=f"it matches sentinel_harmless ({pattern})")
    for exemption in HARMLESS:
        if exemption.fits(traits):
            return Ruling(harmless=exemption.reason)
    if terms is None or traits.kind not in ("thread", "native"):
        return Ruling()
    return _judge_at_gate(traits, terms)


def _judge_at_gate(traits: Traits, terms: GateTerms) -> Ruling:
    """Decide whether a leaked thread is accepted, only a warning, or fails the run."""
    if terms.disabled:
        return Ruling(accepted="its threadleak marker is disabled")
    if any(re.match(pattern, traits.name) for pattern in terms.exclude):
        return Ruling(accepted="its name is excluded")
    if traits.daemon and terms.exclude_daemons:
        return Ruling(accepted="daemon threads are excluded")
    if "importing" in traits.marks:  # any test might have been the first to import that module
        return Ruling()
    return Ruling(gated=terms.gated)
