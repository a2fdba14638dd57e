"""Follows work that is handed to a thread which an earlier test or fixture left running.

Nothing is patched until there is such a thread.
"""

from __future__ import annotations

import functools
from collections import OrderedDict
from typing import Any

from ...journal.events import Handover
from ...model.structs import replace
from ...system.real import real
from .. import private
from ..context import Context
from ..owners import Origin, Owner, Owners

_MOST_PENDING = 2_000


class Handovers:
    def __init__(self, context: Context, owners: Owners) -> None:
        self._context = context
        self._owners = owners
        self._keys: dict[int | None, int] = {}
        """Of each such thread, by its ident."""
        self._givers: dict[int, Origin] = {}
        """Who gave each such thread its last piece of work, by its key."""
        self._pending: OrderedDict[int, Origin] = OrderedDict()
        """By the id() of each item that is waiting in some queue."""

    def follow(self, ident: int | None, key: int) -> None:
        if not self._keys:
            self._context.on_import.patch("queue", self._watch_queues)
            self._context.on_import.patch("asyncio.base_events", self._watch_loops)
        self._keys[ident] = key

    def last_giver(self, key: int) -> Origin | None:
        """Return who gave that thread its last piece of work, if we saw it."""
        giver = self._givers.get(key)
        if giver is None or not giver.stack:
            return None
        return giver

    def _record(self, ident: int | None, origin: Origin) -> None:
        key = self._keys.get(ident)
        if not key:
            return
        known = self._givers.get(key)
        self._givers[key] = origin
        if known is None or (known.owner, known.certain) != (origin.owner, origin.certain):
            self._context.journal.write(Handover(key, origin.data()))

    def _watch_queues(self, module: Any) -> None:
        for kind, put, get in private.queue_methods(module):
            self._watch_queue(kind, put, get)

    def _watch_queue(self, kind: type, put_name: str, get_name: str) -> None:
        """These run under the queue's lock, so a thread that is waiting already calls them too."""
        shield, pending = self._context.shield, self._pending
        original_put, original_get = getattr(kind, put_name), getattr(kind, get_name)

        def put(queue: Any, item: object) -> None:
            original_put(queue, item)
            with shield:
                origin, earlier = self._owners.repeated_origin(3), pending.get(id(item))
                shared = earlier is not None and earlier.owner is not origin.owner
                pending[id(item)] = replace(origin, certain=False) if shared else origin
                if len(pending) > _MOST_PENDING:
                    pending.popitem(last=False)

        def get(queue: Any) -> object:
            item = original_get(queue)
            with shield:
                if (origin := pending.pop(id(item), None)) or real.ident() in self._keys:
                    self._record(real.ident(), origin or Origin(Owner("session"), [], False))
            return item

        self._context.patches.replace(kind, put_name, put)
        self._context.patches.replace(kind, get_name, get)

    def _watch_loops(self, module: Any) -> None:
        original = module.BaseEventLoop.call_soon_threadsafe

        @functools.wraps(original)
        def call_soon_threadsafe(loop: Any, *args: object, **kwargs: object) -> Any:
            with self._context.shield:
                if (ident := private.loop_thread(loop)) in self._keys:
                    # A loop runs many jobs at once, so the last one is only the likeliest.
                    self._record(ident, replace(self._owners.repeated_origin(3), certain=False))
            return original(loop, *args, **kwargs)

        self._context.patches.replace(module.BaseEventLoop, original.__name__, call_soon_threadsafe)
