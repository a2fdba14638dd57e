"""The detector of an event loop that is left running or unset, or is closed with connections."""

from __future__ import annotations

import functools
import sys
import weakref
from typing import Any

from ....model.remnants import RemnantKind
from ....model.text import address_text
from ... import private
from ...context import Context
from ...owners import LiveOrigin, Owner, Owners
from ..detector import Detector
from .ledger import RemnantLedger
from .scene import FailureScene

_NAMES: dict[RemnantKind, str] = {
    "running-loop": "an event loop running in the tests' thread",
    "unset-loop": "the current event loop set to None",
    "closed-loop": "a closed event loop as the current one",
}


class LoopDetector(Detector):
    """Reads the state of the tests' thread's loop, and wraps the closing of asyncio's own loops."""

    def __init__(self, context: Context, owners: Owners, ledger: RemnantLedger) -> None:
        self._context = context
        self._owners = owners
        self._ledger = ledger
        self._state: RemnantKind | None = None
        self._key: int | None = None
        self._began_with_a_loop = False
        context.on_import.patch("asyncio.selector_events", self._watch_closing)

    def begin_tests(self) -> None:
        loop, _ = private.current_event_loop()
        self._began_with_a_loop = loop is not None
        self._state = self._loop_state()

    def leave_wide_fixture(self) -> None:
        """Look here too, since a loop that a fixture keeps running fails other tests."""
        state = self._loop_state()
        if state != self._state and "running-loop" in (state, self._state):
            self._change_to(state)

    def follows_tests(self) -> bool:
        return True

    def end_test(self, owner: Owner) -> None:
        if "asyncio" in sys.modules and (state := self._loop_state()) != self._state:
            self._change_to(state)

    def _loop_state(self) -> RemnantKind | None:
        """Return what is amiss with this thread's event loop, if anything."""
        if private.running_loop() is not None:
            return "running-loop"
        loop, was_set = private.current_event_loop()
        if loop is None:
            return "unset-loop" if was_set or self._began_with_a_loop else None
        return "closed-loop" if loop.is_closed() is True else None

    def _change_to(self, state: RemnantKind | None) -> None:
        self._state = state
        self._ledger.remove(self._key)
        self._key = None
        if state:
            self._key = self._ledger.add(state, _NAMES[state], LiveOrigin(self._owners.current, []))

    def _watch_closing(self, module: Any) -> None:
        original = module.BaseSelectorEventLoop.close

        @functools.wraps(original)
        def close(loop: Any) -> None:
            __tracebackhide__ = True
            with self._context.shield:
                if self._context.in_own_process and not loop.is_closed():
                    self._record_transports(loop)
            original(loop)

        self._context.patches.replace(module.BaseSelectorEventLoop, "close", close)

    def _record_transports(self, loop: Any) -> None:
        """Journal the connections that a loop still has as it is closed, during a test."""
        stack = self._owners.stack
        if len(stack) < 2 or stack[1].item is None:
            return
        # A plugin's fixture may be closing the loop, but it is the test that has used it.
        test = self._owners.running_test_owner() or self._owners.current
        for descriptor, transport in private.transports_of(loop).items():
            if transport.is_closing():
                continue
            peer = address_text(transport.get_extra_info("peername"))
            name = f"a connection to {peer} open on an event loop that was then closed"
            check = functools.partial(_uses_loop, weakref.ref(loop))
            origin = LiveOrigin(test, [], certain=self._owners.is_main_thread())
            self._ledger.add("transport", name, origin, check, descriptor=descriptor, place=peer)


def _uses_loop(reference: weakref.ref[Any], scene: FailureScene) -> str | None:
    loop = reference()
    return "used that closed loop" if loop is not None and scene.holds(loop) else None
