"""Notes who last sent anything to a worker process of multiprocessing.

We cannot see which worker gets a job, so all that is kept is `Owners.last_process_job`. The jobs of
executors are noted there too, by `pools`.
"""

from __future__ import annotations

import functools
from types import ModuleType
from typing import Any

from ..context import Context
from ..owners import Owners
from . import private

#: How many frames may lie between our wrapper and the line that sent the job.
_SEND_DEPTH = 3


class ProcessJobs:
    """Wraps the ways to a worker process, but only once a worker outlasts its starter's turn."""

    def __init__(self, context: Context, owners: Owners) -> None:
        self._context = context
        self._owners = owners
        self._following = False

    def follow(self) -> None:
        """Put the wrappers in place, unless that has been done."""
        if self._following:
            return
        self._following = True
        for module_name, class_name, method in private.WAYS_TO_A_WORKER_PROCESS:
            watch = functools.partial(self._watch, class_name=class_name, method=method)
            self._context.on_import.patch(module_name, watch)

    def _watch(self, module: ModuleType, *, class_name: str, method: str) -> None:
        sender_class = getattr(module, class_name, None)  # some exist only on Windows
        if sender_class is None or not hasattr(sender_class, method):
            return
        original = getattr(sender_class, method)

        @functools.wraps(original)
        def send(*args: object, **kwargs: object) -> Any:
            __tracebackhide__ = True
            with self._context.shield:
                if self._owners.is_main_thread():  # pools' own threads only pass jobs on
                    self._owners.last_process_job = self._owners.repeated_origin(_SEND_DEPTH)
            return original(*args, **kwargs)

        self._context.patches.add(sender_class, method, send)  # the method may be inherited
