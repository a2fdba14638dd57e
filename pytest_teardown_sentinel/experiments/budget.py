"""How long experiments may go on, and telling the user how far they are."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

from ..model.text import rough_duration


class OutOfBudget(Exception):
    """The time, or the number of runs, that the user has allowed is spent."""


class Budget:
    """A deadline, and a line of progress that says how far off it is."""

    def __init__(self, tell: Callable[[str], None], seconds: float = math.inf) -> None:
        self.tell = tell
        self.deadline = time.monotonic() + seconds

    @property
    def seconds_left(self) -> float:
        return max(self.deadline - time.monotonic(), 0.0)

    def check(self) -> None:
        """Raise `OutOfBudget` if the deadline has passed."""
        if time.monotonic() >= self.deadline:
            raise OutOfBudget

    def announce(self, step: str, seconds: float = 0.0) -> None:
        """Say what is being done, in a form that cannot be taken for an answer.

        `seconds` is how long the step should take, if that is known.
        """
        times = []
        if seconds >= 1:
            times.append(f"this takes {rough_duration(seconds)}")
        if math.isfinite(self.deadline):
            times.append(f"gives up in {rough_duration(self.seconds_left)}")
        suffix = f" ({'; '.join(times)})" if times else ""
        self.tell(f"  ... {step}{suffix}")
