"""The detector of connections that a test takes from SQLAlchemy's pools and does not give back.

Such a connection usually stays in its transaction, with that one's locks. Its descriptor says
nothing of that, since an idle connection in the pool is just as open.
"""

from __future__ import annotations

import functools
import weakref
from typing import Any

from ....model.remnants import RemnantKind
from ....model.structs import Struct
from ... import private
from ...context import Context
from ...owners import LiveOrigin, Owner, Owners
from ..detector import Detector
from .ledger import RemnantLedger
from .scene import FailureScene


class _Checkout(Struct):
    """One connection that is out of its pool."""

    origin: LiveOrigin
    connection: Any
    """The driver's own."""
    pool: weakref.ref[Any]

    def is_idle(self) -> bool:
        """Return True if its driver says that it is in no transaction. Not every driver tells."""
        status = getattr(getattr(self.connection, "info", None), "transaction_status", None)
        return status == 0 or getattr(self.connection, "in_transaction", None) is False


class CheckoutDetector(Detector):
    """Listens to the events of every pool, once SQLAlchemy is imported."""

    def __init__(self, context: Context, owners: Owners, ledger: RemnantLedger) -> None:
        self._context = context
        self._owners = owners
        self._ledger = ledger
        self._taken: dict[int, _Checkout] = {}
        """What the running test has checked out, by the id() of the pool's record for it."""
        self._keys: dict[int, int] = {}
        context.on_import.patch("sqlalchemy", self._listen)

    def _listen(self, sqlalchemy: Any) -> None:
        listeners = {
            "checkout": self._on_checkout,
            "checkin": self._on_return,
            "detach": self._on_return,
        }
        for name, listener in listeners.items():
            sqlalchemy.event.listen(sqlalchemy.pool.Pool, name, listener)

    def _on_checkout(self, connection: object, record: object, proxy: object) -> None:
        with self._context.shield:
            if self._owners.running_test():
                pool = weakref.ref(private.pool_of(proxy))
                self._taken[id(record)] = _Checkout(self._owners.origin(), connection, pool)

    def _on_return(self, connection: object, record: object) -> None:
        with self._context.shield:
            self._taken.pop(id(record), None)
            self._ledger.remove(self._keys.pop(id(record), None))

    def follows_tests(self) -> bool:
        return True

    def end_test(self, owner: Owner) -> None:
        while self._taken:
            record_id, checkout = self._taken.popitem()
            kind: RemnantKind = "checkout"
            name = "a database connection checked out"
            if not checkout.is_idle():
                kind = "transaction"
                name += ", with its transaction open"
            is_relevant = functools.partial(_uses_pool, checkout.pool)
            self._keys[record_id] = self._ledger.add(
                kind, name, checkout.origin, is_relevant=is_relevant
            )

    def release(self) -> None:
        self._taken.clear()


def _uses_pool(reference: weakref.ref[Any], scene: FailureScene) -> bool:
    pool = reference()
    return pool is not None and scene.holds(pool)
