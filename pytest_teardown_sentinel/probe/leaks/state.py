"""The detector of what a test changes in the process and does not put back.

All of the state is read after each test, which takes a few microseconds and patches nothing. If
test_a changes the working directory, the journal gets a `StateLeft` that names test_a. If test_b
changes it back, it gets another, which is not `in_force`.
"""

from __future__ import annotations

from ...journal.events import StateLeft
from ...model.signals import signal_number
from ..context import Context
from ..owners import Owner, Owners
from . import private
from .detector import Detector
from .state_items import CLOSED, Alarm, ProcessItem, StandardStream, StateReader


class StateDetector(Detector):
    """Compares the state after each test with that after the one before.

    Each list of values here is in the order of `StateReader.items`, and is empty outside the tests.
    """

    def __init__(self, context: Context, owners: Owners) -> None:
        self._journal = context.journal
        self._owners = owners
        self._reader = StateReader()
        self._expected: list[object] = []
        """What the running test has found, and should leave."""
        self._baseline: list[object] = []
        """What the session began with, or what a wide fixture has made of that."""
        self._before_fixtures: list[list[object]] = []
        """The values before each wide fixture whose setup or teardown is running."""
        context.on_error = self._record_closed_stream

    def begin_tests(self) -> None:
        self._expected = self._reader.read()
        self._baseline = list(self._expected)

    def enter_wide_fixture(self) -> None:
        self._before_fixtures.append(self._reader.read())

    def leave_wide_fixture(self) -> None:
        """Accept what the fixture's setup or teardown has changed, since that is meant to last."""
        before = self._before_fixtures.pop()
        if not self._expected:
            return
        after = self._reader.read()
        for index, item in enumerate(self._reader.items):
            if isinstance(item, StandardStream):  # pytest's capture swaps those around each phase
                continue
            if before[index] != after[index]:
                self._expected[index] = after[index]
                self._baseline[index] = after[index]

    def follows_tests(self) -> bool:
        return True

    def end_test(self, owner: Owner) -> None:
        values = self._reader.read()
        if values == self._expected or not self._expected:
            return
        for index, item in enumerate(self._reader.items):
            if self._expected[index] != values[index] and not self._is_timeout_plugins(item):
                self._record_change(index, values[index], owner)

    def release(self) -> None:
        self._expected = []
        self._baseline = []

    def _is_timeout_plugins(self, item: ProcessItem) -> bool:
        """Return True for pytest-timeout's alarm and handler, which outlast a test's turn."""
        if not isinstance(item, Alarm) and item.name != "SIGALRM":
            return False
        handler = self._reader.handler_of(signal_number("SIGALRM"))
        return private.is_timeout_plugins_handler(handler)

    def _record_change(self, index: int, new: object, owner: Owner) -> None:
        """Journal that an owner has left an item with a new value, and expect that from now on."""
        item = self._reader.items[index]
        old = self._expected[index]
        self._expected[index] = new
        event = StateLeft(
            name=item.name,
            old=item.show(old),
            new=item.show(new),
            origin=owner.data(),
            in_force=new != self._baseline[index],
            risky=item.is_risky(old, new),
        )
        if isinstance(item, Alarm) and new:
            event.due = self._journal.now() + self._reader.seconds_to_alarm()
        self._journal.write(event)

    def _record_closed_stream(self) -> None:
        """Journal the first standard stream that the running test has closed, if there is one.

        This is called when pytest itself raises, which it does on a closed stream before the
        test's turn has ended.
        """
        owner = self._owners.stack[-1]
        if not self._expected or owner.item is None:
            return
        for index, item in enumerate(self._reader.items):
            if not isinstance(item, StandardStream):
                continue
            if item.is_closed() and self._expected[index] is not CLOSED:
                self._record_change(index, CLOSED, owner)
                return
