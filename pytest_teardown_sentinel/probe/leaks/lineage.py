"""Works out who is behind a process that we did not see start.

While its parent lives, that leads to one of our children, and so to whoever started the child. An
orphan has only the PYTEST_CURRENT_TEST that it has inherited. Say that test_a runs
`sh -c "sleep 99 &"`. The shell has ended by the next boundary, but `sleep` has the value
"test_a (call)", and so had the shell that we saw start. That leads to the line that ran the shell.

If the child was started in an earlier turn, it may be a shared worker that is doing another test's
job. Then nobody is more than suspected, which `LiveOrigin.shared` says.
"""

from __future__ import annotations

import collections

from ...model.structs import Struct, replace
from ..owners import LiveOrigin, Owners

#: How many of the latest children we remember after they have ended.
_REMEMBERED_STARTS = 100


class ChildStart(Struct, kw_only=True):
    """What we knew of a child when we saw it start."""

    pid: int
    current_test: str | None
    """Its value of PYTEST_CURRENT_TEST, which all of its descendants inherit."""
    origin: LiveOrigin
    label: str = ""
    """The name of a `multiprocessing.Process`, whose command line says little."""
    serves: bool = False
    """It is a `multiprocessing.Process` that takes its work from others."""
    job_before: LiveOrigin | None = None
    """The last job that any worker process had been given by then, which is not this one's."""


class Lineage:
    """Remembers the latest children, and traces other processes back to them."""

    def __init__(self, owners: Owners) -> None:
        self._owners = owners
        self._starts: collections.deque[ChildStart] = collections.deque(maxlen=_REMEMBERED_STARTS)

    def add(self, start: ChildStart) -> None:
        """Remember a child that has just started."""
        self._starts.append(start)

    def start_of(self, pid: int) -> ChildStart | None:
        """Return how the latest child with this pid started, if we remember that."""
        for start in reversed(self._starts):
            if start.pid == pid:
                return start
        return None

    def job_of(self, start: ChildStart) -> LiveOrigin | None:
        """Return who most likely gave its job to a shared worker, if there is any sign."""
        job = self._owners.last_process_job
        if job is None or job is start.job_before:
            return None
        if not start.serves or self._is_of_this_turn(start):
            return None
        return replace(job, shared=True)

    def origin_of_descendant(
        self, parent_origin: LiveOrigin, start: ChildStart | None
    ) -> LiveOrigin:
        """Return who is behind a new process, given the origin and the start of its ancestor."""
        if self._owners.has_turn(parent_origin.owner):
            return parent_origin
        if start is not None:
            job = self.job_of(start)
            if job is not None:
                return job
        return replace(parent_origin, shared=True)

    def trace_stray(
        self, pid: int, current_test: str | None, followed: list[ChildStart]
    ) -> tuple[LiveOrigin, ChildStart | None]:
        """Return who is behind a process that has inherited `current_test`, and by which child.

        `followed` holds the starts behind the processes that we still follow. The explanations are
        tried from the strongest to the weakest.
        """
        owner = self._owners.current
        guess = LiveOrigin(owner, [], certain=False)
        if not current_test:
            return guess, None
        older = [start for start in reversed(self._starts) if start.pid < pid]
        of_this_turn = [start for start in older if self._is_of_this_turn(start)]
        worker = self._earlier_child_with(current_test, followed)

        child = _first_with(current_test, of_this_turn)
        if child is not None:
            if worker is not None:  # either of them could have started it
                return replace(child.origin, shared=True), child
            return child.origin, child
        if worker is not None:
            return self.origin_of_descendant(worker.origin, worker), worker

        nodeid, _, _ = current_test.rpartition(" ")  # the value is "NODEID (PHASE)"
        if owner.item is not None and nodeid == owner.item.nodeid:
            return LiveOrigin(owner, []), None
        if of_this_turn:  # that child may have been given a copy of an earlier test's environment
            return replace(of_this_turn[0].origin, shared=True), None
        ended_child = _first_with(current_test, older)
        if ended_child is not None:
            return replace(ended_child.origin, shared=True), ended_child
        return guess, None

    def _earlier_child_with(
        self, current_test: str, followed: list[ChildStart]
    ) -> ChildStart | None:
        """Return a child of an earlier turn that may still be handing down this value.

        Of several, prefer one that takes work from others, and then the latest.
        """
        matching = [start for start in followed if start.current_test == current_test]
        earlier = [start for start in matching if not self._is_of_this_turn(start)]
        workers = [start for start in earlier if start.serves]
        if workers:
            return workers[-1]
        return earlier[-1] if earlier else None

    def _is_of_this_turn(self, start: ChildStart) -> bool:
        return self._owners.has_turn(start.origin.owner)


def _first_with(current_test: str, starts: list[ChildStart]) -> ChildStart | None:
    for start in starts:
        if start.current_test == current_test:
            return start
    return None
