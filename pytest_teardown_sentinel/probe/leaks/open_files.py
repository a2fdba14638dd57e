"""The detector of a number of open files that grows from test to test. It works only on Linux.

Counting is too slow to do after every test, so at first it is done only now and then. Once the
count is well above the lowest that we have seen, we count after every test and journal each change.
"""

from __future__ import annotations

from ...journal.events import Growth
from ...system.real import real
from ..context import Context
from ..owners import Owner
from .detector import Detector

_TESTS_PER_COUNT = 8
#: How far the count must have grown for us to follow it test by test.
_MANY_FILES = 16


class OpenFileDetector(Detector):
    """Counts the process's open files after tests, and leaves out those of wide fixtures."""

    def __init__(self, context: Context) -> None:
        self._journal = context.journal
        self._tests = 0
        self._count = 0
        """The latest count, adjusted by what wide fixtures have opened and closed since."""
        self._lowest_count = 0

    def begin_tests(self) -> None:
        self._count = _count_open_files()
        self._lowest_count = self._count

    def enter_wide_fixture(self) -> None:
        self._count -= _count_open_files()  # with `leave_wide_fixture`, this adds the difference

    def leave_wide_fixture(self) -> None:
        self._count += _count_open_files()

    def follows_tests(self) -> bool:
        return True

    def end_test(self, owner: Owner) -> None:
        self._tests += 1
        has_grown = self._count - self._lowest_count >= _MANY_FILES
        if not has_grown and self._tests % _TESTS_PER_COUNT != 0:
            return
        previous = self._count
        self._count = _count_open_files()
        self._lowest_count = min(self._lowest_count, self._count)
        # Only then do we know that the change is this one test's.
        if has_grown and self._count != previous:
            nodeid = owner.data().test or ""
            self._journal.write(Growth("files", self._count - previous, nodeid))


def _count_open_files() -> int:
    """Return how many descriptors this process has open, or 0 if that is unknown."""
    try:
        count = real.stat("/proc/self/fd").st_size  # since Linux 6.2, and 0 before
        if count == 0:
            count = len(real.listdir("/proc/self/fd"))
    except OSError:
        return 0
    return count
