"""The detector of connections that a test takes from SQLAlchemy's pools and does not give back.

Such a connection usually stays in its transaction, with that one's locks. Its descriptor says
nothing of that, since an idle connection in the pool is just as open.
"""

from __future__ import annotations

from typing import Any

from ...context import Context
from ...owners import LiveOrigin, Owner, Owners
from ..detector import Detector
from .ledger import RemnantLedger

_NAME = "a database connection checked out, perhaps in the middle of a transaction"


class CheckoutDetector(Detector):
    """Listens to the events of every pool, once SQLAlchemy is imported."""

    def __init__(self, context: Context, owners: Owners, ledger: RemnantLedger) -> None:
        self._context = context
        self._owners = owners
        self._ledger = ledger
        self._taken: dict[int, LiveOrigin] = {}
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
                self._taken[id(record)] = self._owners.origin()

    def _on_return(self, connection: object, record: object) -> None:
        with self._context.shield:
            self._taken.pop(id(record), None)
            self._ledger.remove(self._keys.pop(id(record), None))

    def follows_tests(self) -> bool:
        return True

    def end_test(self, owner: Owner) -> None:
        while self._taken:
            record_id, origin = self._taken.popitem()
            self._keys[record_id] = self._ledger.add("checkout", _NAME, origin)

    def release(self) -> None:
        self._taken.clear()
