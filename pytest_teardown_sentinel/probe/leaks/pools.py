"""Follows the jobs of executors, so that a worker that is stuck is put down to the job's submitter.

Each future is marked with who submitted it. A thread pool's worker is entered in `Owners.jobs`
while it runs a job. A process pool's jobs are found through the thread that manages the pool.
"""

from __future__ import annotations

import functools
import weakref
from types import ModuleType
from typing import Any

from ...journal.events import PoolJob
from ...model.structs import replace
from ...system.real import real
from ..context import Context
from ..owners import LiveOrigin, Owners
from . import private
from .detector import ORIGIN_ATTRIBUTE, Detector

#: How many frames lie between a work item's constructor and the line that submitted its job.
_SUBMIT_DEPTH = 2


class PoolJobDetector(Detector):
    """Wraps the work items of `concurrent.futures` and of loky, once those are imported.

    It does not wrap `Future` itself: most futures belong to no pool, and there may be millions.
    """

    def __init__(self, context: Context, owners: Owners) -> None:
        self._context = context
        self._owners = owners
        self._last_future: weakref.ref[Any] | None = None
        self._closing = False
        for module_name in private.PROCESS_POOL_MODULES:
            context.on_import.patch(module_name, self._watch_process_pools)
        context.on_import.patch(private.THREAD_POOL_MODULE, self._watch_thread_pools)

    def begin_closing(self) -> None:
        """Journal who has which job, now and at each change. Before, that would cost too much."""
        self._closing = True
        for ident, origin in list(self._owners.jobs.items()):
            self._journal_job(ident, origin)

    def is_settling(self) -> bool:
        """Return True if the latest job has yet to begin. Until then, its worker looks idle."""
        if self._last_future is None:
            return False
        future = self._last_future()
        return future is not None and not future.running() and not future.done()

    def _watch_process_pools(self, module: ModuleType) -> None:
        work_item_class = self._work_item_class(module)
        if work_item_class is not None:
            self._watch_submissions(work_item_class, to_process=True)

    def _watch_thread_pools(self, module: ModuleType) -> None:
        work_item_class = self._work_item_class(module)
        if work_item_class is None:
            return
        self._watch_submissions(work_item_class, to_process=False)
        if hasattr(work_item_class, "run"):
            self._watch_runs(work_item_class)

    def _work_item_class(self, module: ModuleType) -> Any:
        work_item_class = private.pool_work_item(module)
        if work_item_class is None:
            self._context.lose_feature("tell whose job a pool's worker is running")
        return work_item_class

    def _watch_submissions(self, work_item_class: Any, *, to_process: bool) -> None:
        """Mark the future of each new job with who submitted it."""
        context = self._context
        original = work_item_class.__init__

        @functools.wraps(original)
        def init(item: Any, future: Any, *args: object) -> None:
            original(item, future, *args)
            with context.shield:
                origin = self._owners.repeated_origin(_SUBMIT_DEPTH)
                setattr(future, ORIGIN_ATTRIBUTE, origin)
                if to_process:
                    self._owners.last_process_job = origin
                self._last_future = weakref.ref(future)

        context.patches.replace(work_item_class, "__init__", init)

    def _watch_runs(self, work_item_class: Any) -> None:
        """Keep each worker thread in `Owners.jobs` for as long as it runs a job."""
        jobs = self._owners.jobs
        original = work_item_class.run

        @functools.wraps(original)
        def run(item: Any, *args: object) -> None:
            ident = real.ident()
            origin = getattr(item.future, ORIGIN_ATTRIBUTE, None)
            if origin is not None:
                jobs[ident] = origin
            self._journal_job(ident, origin)
            try:
                original(item, *args)
            finally:
                del item  # as the original does, so that a failed job leaves no reference cycle
                jobs.pop(ident, None)
                self._journal_job(ident, None)

        self._context.patches.replace(work_item_class, "run", run)

    def _journal_job(self, ident: int, origin: LiveOrigin | None) -> None:
        if self._closing:
            with self._context.shield:
                submitter = origin.data() if origin else None
                self._context.journal.write(PoolJob(ident, submitter))


def submitter_of(futures: list[Any]) -> LiveOrigin | None:
    """Return who submitted these unfinished jobs, or None if we saw none of them submitted."""
    marked = [future for future in futures if hasattr(future, ORIGIN_ATTRIBUTE)]
    origins: list[LiveOrigin] = [getattr(future, ORIGIN_ATTRIBUTE) for future in marked]
    if not origins:
        return None
    first = origins[0]
    if all(origin.owner is first.owner for origin in origins):
        return first
    # Of several submitters' jobs, any may be the one that never ends.
    return replace(origins[-1], certain=False)
