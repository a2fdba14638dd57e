"""What every kind of view offers the runner."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Protocol

from ...system.mounting import Mounts

#: How a view differs from the checkout: by each file's real path, its content, or None to omit it.
FileEdits = Mapping[str, bytes | None]


class Unavailable(OSError):
    """A kind of view cannot be had. The message says why."""


@dataclass(frozen=True, order=True)
class Change:
    """Something that a trial did to its view, named by the real, absolute path."""

    path: str
    how: Literal["created", "changed", "deleted"]
    is_folder: bool


class View:
    """The checkout as one trial sees it. This base class is the checkout itself."""

    mounts: Mounts | None = None
    """What the trial's process must mount before it starts."""

    def folders(self) -> list[str]:
        """Return the folders that are private to the trial, by the paths that it sees."""
        return []

    def inward(self, text: str) -> str:
        """Make the checkout's paths in an argument or a node id lead into the view."""
        return text

    def outward(self, output: bytes) -> bytes:
        """Put the real paths back into text or JSON that the trial wrote."""
        return output

    def environment(self, variables: Mapping[str, str]) -> dict[str, str]:
        """Return the environment that keeps a trial and its children in the view."""
        return dict(variables)

    def may_have_caused(self, failure: bytes) -> bool:
        """Tell whether a failed trial's output shows an error that this kind of view brings."""
        return False

    def for_a_fork(self) -> View:
        """Return the view for one trial that is forked from a process in this view."""
        return self

    def release(self) -> list[Change] | None:
        """Throw away what the trial changed, and return a list of it, or None if it is unknown."""
        return None


class ViewSource(Protocol):
    """Makes views of one kind."""

    def open(self, edits: FileEdits) -> View:
        """Return a view of the checkout as it is now, with these edits, for one trial."""
