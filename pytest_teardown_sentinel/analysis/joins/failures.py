"""Finds the survivor or remnant of an earlier test that an exception has to do with.

There are three kinds of evidence, from the strongest down:

1. The message names it: "Exception in thread poller", or "unclosed <socket.socket fd=11".
2. The probe saw a touch, such as a call to a mock that an earlier test left in place.
3. The message is the usual symptom of its kind, and one test alone has left anything of that kind.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ...journal.events import InForce, Raised, Remnant, Survivor
from ...journal.process_facts import ProcessFacts
from ...model.structs import Struct

#: Something that a test has left, whether or not it runs.
Leaving = Survivor | Remnant

#: pytest raises these in whichever test is running, for an object or a thread that may be anyone's.
_FOR_ANOTHER = "PytestUnraisableExceptionWarning|PytestUnhandledThreadExceptionWarning"
_PORT_IS_TAKEN = "address already in use|only one usage of each socket address"
_SERVER_IS_FULL = "being accessed by other users|too many (clients|connections)"
_SERVER_HAS_A_LOCK = "deadlock|lock (wait )?timeout|could not obtain lock"
_SQLITE_HAS_A_LOCK = "database (table )?is locked"
#: How the system or a library says that something of each kind is in its way.
_SYMPTOMS = {
    "running-loop": r"(running|another) (event )?loop|loop is (already )?running|asyncio loop",
    "unset-loop": "no current event loop",
    "closed-loop": "event loop is closed",
    "transport": "event loop is closed|different (event )?loop",
    "transaction": f"QueuePool limit|{_SERVER_IS_FULL}|{_SERVER_HAS_A_LOCK}|{_SQLITE_HAS_A_LOCK}",
    "checkout": f"QueuePool limit|{_SERVER_IS_FULL}",
    "connection": f"{_SERVER_IS_FULL}|{_SERVER_HAS_A_LOCK}",
    "listener": _PORT_IS_TAKEN,
    "process": _PORT_IS_TAKEN,
    "file": f"{_SQLITE_HAS_A_LOCK}|BlockingIOError|could not be acquired",
    "task": "different (event )?loop",
}
#: asyncio's words for a call outside any loop, which are no symptom of one that is left running.
_NO_LOOP = "no running event loop"
#: Each of these is a fault in itself, so the first is named even if several tests have left one.
_ALWAYS_WRONG = ("transaction", "checkout")
#: Past this many failures in a process, one leak is not what is wrong.
_MOST_FAILURES = 300


class Implication(Struct):
    """The link from a failure to what an earlier test has left."""

    leaving: Leaving
    how: str
    """Follows "a later test that failed", as in "called the mock"."""
    victim: str | None = None


def implications(process: ProcessFacts) -> dict[int, list[Implication]]:
    """Return the links from a process's failed tests, by the key of what each leads to."""
    found: dict[int, list[Implication]] = {}
    if not process.survivors and not process.remnants:
        return found
    failures = 0
    for number, execution in enumerate(process.executions, start=1):
        failure = execution.failure
        raised = execution.exception()
        if execution.outcome != "failed" or failure is None or raised is None:
            continue
        failures += 1
        if failures > _MOST_FAILURES:
            break
        text = f"{raised.exception}: {failure.message}"
        if re.search(_FOR_ANOTHER, failure.text):  # in a group, the message has none of them
            text += failure.text
        earlier = list(_left_before(process, number, execution.nodeid))
        if implication := _implicate(earlier, text, raised.in_force):
            implication.victim = execution.nodeid
            found.setdefault(implication.leaving.key, []).append(implication)
    return found


def implication_of_error(process: ProcessFacts, error: Raised) -> Implication | None:
    """Return what a test has left that an error of a wide fixture or a hook has to do with."""
    text = f"{error.exception}: {error.message}"
    is_for_another = re.search(_FOR_ANOTHER, error.text) is not None
    candidates = []
    for leaving in _leavings(process):
        # The collector closes a descriptor just before it warns of that.
        is_in_force = leaving.key not in process.gone or _was_in_force(leaving, error)
        if leaving.origin.scope == "function" and (is_in_force or is_for_another):
            candidates.append(leaving)
    if is_for_another:
        text += error.text
    return _implicate(candidates, text, error.in_force)


def _was_in_force(leaving: Leaving, error: Raised) -> bool:
    return error.in_force is not None and leaving.key in error.in_force.alive


def failures_while_alive(process: ProcessFacts) -> dict[int, str]:
    """Return the first later test that failed while each survivor was alive, by its key."""
    first: dict[int, str] = {}
    for execution in process.executions:
        raised = execution.exception() if execution.outcome == "failed" else None
        if raised is None or raised.in_force is None:
            continue
        for key in raised.in_force.alive:
            if key in process.survivors and process.survivors[key].origin.test != execution.nodeid:
                first.setdefault(key, execution.nodeid)
    return first


def _leavings(process: ProcessFacts) -> list[Leaving]:
    """Return what tests have left, oldest first. What a wide fixture holds is meant to last."""
    leavings: list[Leaving] = [*process.remnants.values()]
    for survivor in process.survivors.values():
        if survivor.origin.scope == "function" and survivor.origin.test:
            leavings.append(survivor)
    return sorted(leavings, key=lambda leaving: leaving.key)


def _left_before(process: ProcessFacts, number: int, test: str) -> Iterator[Leaving]:
    """Yield what other tests had left when an execution began, which is counted from 1."""
    for leaving in _leavings(process):
        left_in = process.left_in[leaving.key]
        if leaving.origin.scope == "function":
            is_earlier = left_in < number and leaving.origin.test != test
        else:  # the fixture may have been set up for this very test
            is_earlier = left_in <= number
        if is_earlier and process.gone_in.get(leaving.key, number) >= number:
            yield leaving


def _implicate(
    candidates: Sequence[Leaving], text: str, in_force: InForce | None
) -> Implication | None:
    touches = {touch.key: touch.how for touch in in_force.touches} if in_force else {}
    for leaving in reversed(candidates):
        if _is_named(leaving, text):
            if re.search(_FOR_ANOTHER, text):
                return Implication(leaving, "was running when pytest reported its warning")
            return Implication(leaving, "names it in its error")
    for leaving in reversed(candidates):
        if leaving.key in touches:
            return Implication(leaving, touches[leaving.key])
    return _by_symptom(candidates, text, in_force)


def _is_named(leaving: Leaving, text: str) -> bool:
    """Return True if an error's text speaks of this very thing, as its repr would."""
    if isinstance(leaving, Remnant):
        if leaving.kind == "file" and leaving.place in text:
            return "unclosed" in text or _has_symptom(leaving, text)
        return leaving.kind != "transport" and f"fd={leaving.descriptor}," in text
    name = re.escape(leaving.name)
    patterns = {
        "thread": rf"in thread {name}(?!\w)|\({name}, (started|stopped)|thread.*['\"]{name}['\"]",
        "task": rf"coro=<{name}\(",
        "process": rf"\b(pid|subprocess|process)\W{{1,3}}{leaving.os_id}\b",
    }
    return leaving.kind in patterns and re.search(patterns[leaving.kind], text) is not None


def _has_symptom(leaving: Leaving, text: str) -> bool:
    symptom = _SYMPTOMS.get(leaving.kind)
    return bool(symptom and re.search(symptom, text.replace(_NO_LOOP, ""), re.IGNORECASE))


def _by_symptom(
    candidates: Sequence[Leaving], text: str, in_force: InForce | None
) -> Implication | None:
    """Link a failure to a candidate whose usual symptom it shows. Kinds go in the table's order."""
    alive = set(in_force.alive) - set(in_force.unrelated) if in_force else set()
    in_the_way = [leaving for leaving in candidates if leaving.key in alive]
    for kind in _SYMPTOMS:
        of_kind = [leaving for leaving in in_the_way if leaving.kind == kind]
        if not of_kind or not _has_symptom(of_kind[0], text):
            continue
        owners = {leaving.origin.test for leaving in of_kind}
        if len(owners) == 1 or kind in _ALWAYS_WRONG:
            return Implication(of_kind[0], "had the typical error")
    return None
