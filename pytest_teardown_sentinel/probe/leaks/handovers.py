"""Follows work that is handed to a thread which an earlier test or fixture left running.

Say that test_a starts a worker that reads a `queue.Queue`, and test_b puts an item in that queue.
We note who put the item. When the worker takes it, the journal gets a `Handover` that names test_b,
so a hang in that job is not put down to test_a. A call to an event loop is followed likewise.

Nothing is patched until there is such a thread.
"""

from __future__ import annotations

import functools
from collections import OrderedDict
from typing import Any

from ...journal.events import Handover
from ...model.structs import replace
from ...system.real import real
from ..context import Context
from ..owners import LiveOrigin, Owner, Owners
from . import private

#: We forget the oldest items beyond this many, since some queues are never emptied.
_MOST_PENDING = 2_000
#: How many frames may lie between one of our wrappers and the line that handed the work over.
_HANDOVER_DEPTH = 3


class Handovers:
    """Knows who last gave work to each thread that it has been told to `follow`.

    A `thread_id` is the id() of a `Thread`, and a `key` is that thread's `Tracked.key`.
    """

    def __init__(self, context: Context, owners: Owners) -> None:
        self._context = context
        self._owners = owners
        self._keys_by_ident: dict[int | None, int] = {}
        self._keys_by_thread_id: dict[int, int] = {}
        self._givers: dict[int, LiveOrigin] = {}
        """Who gave each thread its last piece of work, by its key."""
        self._pending: OrderedDict[int, LiveOrigin] = OrderedDict()
        """Who put each item that is waiting in some queue, by its id()."""

    def follow(self, thread_id: int, ident: int | None, key: int) -> None:
        """Begin to follow the work that is given to a thread."""
        if not self._keys_by_ident:
            self._context.on_import.patch("queue", self._watch_queues)
            self._context.on_import.patch(private.EVENT_LOOP_MODULE, self._watch_loops)
        self._keys_by_ident[ident] = key
        self._keys_by_thread_id[thread_id] = key

    def forget(self, thread_id: int) -> None:
        """Forget the id() of a `Thread` that has been collected."""
        self._keys_by_thread_id.pop(thread_id, None)

    def is_following(self, thread_id: int) -> bool:
        return thread_id in self._keys_by_thread_id

    def last_giver(self, thread_id: int) -> LiveOrigin | None:
        """Return who gave a followed thread its last piece of work, if we saw that."""
        giver = self._givers.get(self._keys_by_thread_id[thread_id])
        if giver is None or not giver.stack:
            return None
        return giver

    def _record(self, ident: int | None, giver: LiveOrigin) -> None:
        """Note that a followed thread got work, and journal that if it changes who is to blame."""
        key = self._keys_by_ident[ident]
        previous = self._givers.get(key)
        self._givers[key] = giver
        if previous and previous.owner is giver.owner and previous.certain == giver.certain:
            return
        self._context.journal.write(Handover(key, giver.data()))

    def _watch_queues(self, module: Any) -> None:
        for queue_class, put_name, get_name in private.queue_methods(module):
            self._watch_queue(queue_class, put_name, get_name)

    def _watch_queue(self, queue_class: type, put_name: str, get_name: str) -> None:
        """Wrap the inner methods of a queue, which run under its lock.

        A thread that is waiting in the public `get` already will call those too.
        """
        shield = self._context.shield
        pending = self._pending
        original_put = getattr(queue_class, put_name)
        original_get = getattr(queue_class, get_name)

        def put(queue: Any, item: object) -> None:
            original_put(queue, item)
            with shield:
                giver = self._owners.repeated_origin(_HANDOVER_DEPTH)
                earlier = pending.get(id(item))
                if earlier is not None and earlier.owner is not giver.owner:
                    giver = replace(giver, certain=False)  # two owners have put the same object
                pending[id(item)] = giver
                if len(pending) > _MOST_PENDING:
                    pending.popitem(last=False)

        def get(queue: Any) -> object:
            item = original_get(queue)
            with shield:
                giver = pending.pop(id(item), None)
                ident = real.ident()
                if ident in self._keys_by_ident:
                    if giver is None:  # we did not see it put, so the last giver is out of date
                        giver = LiveOrigin(Owner("session"), [], certain=False)
                    self._record(ident, giver)
            return item

        self._context.patches.replace(queue_class, put_name, put)
        self._context.patches.replace(queue_class, get_name, get)

    def _watch_loops(self, module: Any) -> None:
        original = module.BaseEventLoop.call_soon_threadsafe

        @functools.wraps(original)
        def call_soon_threadsafe(loop: Any, *args: object, **kwargs: object) -> Any:
            with self._context.shield:
                ident = private.loop_thread(loop)
                if ident in self._keys_by_ident:
                    giver = self._owners.repeated_origin(_HANDOVER_DEPTH)
                    # A loop runs many jobs at once, so the last one is only the likeliest.
                    self._record(ident, replace(giver, certain=False))
            return original(loop, *args, **kwargs)

        self._context.patches.replace(module.BaseEventLoop, original.__name__, call_soon_threadsafe)
