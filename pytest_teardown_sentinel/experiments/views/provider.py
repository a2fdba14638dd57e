"""Chooses the best kind of view that this system and this checkout allow."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from ...model.errors import InputError
from ...model.text import first_line
from ...system.output import warn
from .copy import Copies
from .keeper import Keeper
from .view import FileEdits, Unavailable, View, ViewSource

VARIABLE = "TEARDOWN_SENTINEL_VIEW"
_CHOICES = ("auto", "copy", "off")


class Views:
    """Hands out views of `folders`: overlays, else copies, else the checkout itself."""

    def __init__(self, folders: Sequence[Path]) -> None:
        choice = os.environ.get(VARIABLE) or "auto"
        if choice not in _CHOICES:
            raise InputError(f"{VARIABLE} is {choice!r}; expected {', '.join(_CHOICES)}")
        self._folders = folders
        self.keeper = Keeper(folders)
        try:
            self._source = self._choose(choice)
        except BaseException:
            self.close()
            raise

    def _choose(self, choice: str) -> ViewSource | None:
        if choice == "off":
            _warn_of_no_view(f"{VARIABLE} is off")
            return None
        if not self._folders:
            _warn_of_no_view("it is the home folder or the root of the file system")
            return None
        if sys.platform == "linux" and choice == "auto":
            from .overlay import Overlays

            with contextlib.suppress(OSError):
                return Overlays(self._folders, self.keeper)
        try:
            return Copies(self._folders, self.keeper)
        except OSError as error:
            _warn_of_no_view(first_line(str(error)))
            return None

    def open(self, edits: FileEdits) -> View:
        """Return a view of the checkout as it is now, for one trial.

        Raise `Unavailable` if it is to have edits, and there is no view to make them in.
        """
        if self._source:
            return self._source.open(edits)
        if edits:
            raise Unavailable("the tests cannot be kept from writing to your checkout")
        return View()

    def switch_to_copies(self) -> bool:
        """Stop using overlays, since one may have failed a trial. Return False if we cannot."""
        if isinstance(self._source, Copies):
            return True
        problem = (
            "A run failed with an error that the overlay which protects your checkout may have "
            "caused"
        )
        try:
            self._source = Copies(self._folders, self.keeper)
        except OSError as error:
            _warn_once(f"{problem}, and no copy can be made: {first_line(str(error))}.")
            return False
        _warn_once(f"{problem}. It does not count, and the tests now run in a copy.")
        return True

    def close(self) -> None:
        """End every trial, and remove every view."""
        self.keeper.close()


def _warn_of_no_view(reason: str) -> None:
    _warn_once(
        f"The tests run in your checkout itself ({reason}). "
        "What they write there stays, so one run may affect the next."
    )


@cache
def _warn_once(text: str) -> None:
    warn(text)
