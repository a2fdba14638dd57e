"""Keeps a fault in our own code from failing the user's tests."""

from __future__ import annotations

from ..journal import events
from ..journal.writer import Journal
from ..model.signals import raised_by_handler
from ..model.text import first_line
from ..system.stored_text import prose


class Shield:
    """A reusable context manager that swallows our own exceptions, and journals the first.

    It lets through what is not ours: a `KeyboardInterrupt` and the like, and anything raised by a
    test's signal handler, which Python may run in the middle of our code.
    """

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._has_warned = False

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        return error is not None and self.absorbs(error)

    def absorbs(self, error: BaseException) -> bool:
        """Return True if an exception is our own fault, and journal it if it is the first.

        Code that runs for every test calls this from an `except`, which is cheaper than a `with`.
        """
        if not isinstance(error, Exception) or raised_by_handler(error):
            return False
        if not self._has_warned:
            self._has_warned = True
            cause = first_line(prose(repr(error)))
            self._journal.write(events.Note(cause, fault=True))
        return True
