"""Passes signals on to a child, so that it gets each exactly once.

Ctrl-C and `timeout` signal the whole process group, so the child already has those. `kill PID`
signals only us. Nothing in a signal says which it was. So a third process, the witness, sits in
the group with its signals blocked, and we forward only what is not pending there.

We talk to the witness over two pipes. It is sent the child's pid, and then one byte for each
signal's number, which it answers with yes or no.
"""

from __future__ import annotations

import sys

assert sys.platform != "win32"

import contextlib
import os
import select
import signal
from typing import NoReturn

from ..model.signals import stop_requests
from ..system.real import real

#: `timeout` signals the process and then its group. This is time for the second to arrive.
_SETTLE_SECONDS = 0.05
_ANSWER_SECONDS = 1.0
_PID_BYTES = 8
_YES = b"y"
_NO = b"n"
_MAX_ANSWERS_PER_READ = 64
_DESCRIPTOR_LIMIT = 1024


class SignalRelay:
    """Forwards signals to one child. Block them before creating this, as the witness needs that.

    With `child_dies_with_us`, the witness kills the child if we are killed.
    """

    def __init__(self, *, child_dies_with_us: bool) -> None:
        self.last_stop_request: int | None = None
        """The last signal that `wait_for_child` has passed on."""
        self._child = 0
        witness_input, self._questions = os.pipe()
        self._answers, witness_output = os.pipe()
        try:
            self.witness: int | None = os.fork()
        except OSError:
            self.witness = None  # then every signal is forwarded
        if self.witness == 0:
            _run_witness(witness_input, witness_output, child_dies_with_us)
        self._open_descriptors = [self._questions, self._answers]
        os.close(witness_input)
        os.close(witness_output)

    def set_child(self, child: int) -> None:
        """Name the process that is to get the signals. Call this once, before `pass_on`."""
        self._child = child
        with contextlib.suppress(OSError):
            os.write(self._questions, child.to_bytes(_PID_BYTES, "big"))

    def pass_on(self, number: int) -> None:
        """Send the child a signal that we have got, unless it has got that too."""
        real.sleep(_SETTLE_SECONDS)
        reached_group = self._witness_got(number)
        if reached_group:
            _take_if_pending(number)  # our own copy of the group's, if it came second
        with contextlib.suppress(ProcessLookupError):
            if not reached_group or self._child_has_left_group():
                os.kill(self._child, number)

    def wait_for_child(self) -> int:
        """Pass on requests to stop until the child ends, and return its wait status."""
        # Without a handler, some systems discard SIGCHLD even while it is blocked.
        signal.signal(signal.SIGCHLD, lambda *_: None)
        while True:
            pid, status = os.waitpid(self._child, os.WNOHANG)
            if pid and not os.WIFSTOPPED(status):
                return status
            number = signal.sigwait({signal.SIGCHLD, *stop_requests()})
            if number != signal.SIGCHLD:
                self.last_stop_request = number
                self.pass_on(number)

    def forget_witness(self) -> None:
        """Keep `close` from killing the witness, which has ended or belongs to our parent."""
        self.witness = None

    def close(self) -> None:
        """End the witness and close the pipes, leaving the child alone."""
        if self.witness is not None:
            with contextlib.suppress(OSError):
                os.kill(self.witness, signal.SIGKILL)
                os.waitpid(self.witness, 0)
            self.witness = None
        while self._open_descriptors:
            os.close(self._open_descriptors.pop())

    def _child_has_left_group(self) -> bool:
        return os.getpgid(self._child) != os.getpgrp()

    def _witness_got(self, number: int) -> bool:
        """Ask the witness whether it has the signal too. No answer counts as no."""
        try:
            os.write(self._questions, bytes([number]))
            readable, _, _ = select.select([self._answers], [], [], _ANSWER_SECONDS)
            if not readable:
                return False
            # Late answers to earlier questions may come before the one to this.
            return os.read(self._answers, _MAX_ANSWERS_PER_READ).endswith(_YES)
        except OSError:
            return False


def _take_if_pending(number: int) -> bool:
    """Consume a blocked signal if it is pending, and return whether it was."""
    if number not in signal.sigpending():
        return False
    signal.sigwait({number})
    return True


def _run_witness(questions: int, answers: int, kill_child_at_end: bool) -> NoReturn:
    """Answer the relay's questions until its pipe closes. This is all that the witness does."""
    try:
        _close_all_except(questions, answers)
        child = int.from_bytes(os.read(questions, _PID_BYTES), "big")
        while question := os.read(questions, 1):
            got_signal = _take_if_pending(question[0])
            os.write(answers, _YES if got_signal else _NO)
        # `SignalRelay.close` kills us before it closes the pipe, so the relay's process has died.
        if kill_child_at_end and child:
            os.kill(child, signal.SIGKILL)
    finally:
        os._exit(0)


def _close_all_except(first: int, second: int) -> None:
    """Close every descriptor but two, so that the witness keeps no one's pipe open."""
    low, high = sorted((first, second))
    os.closerange(0, low)
    os.closerange(low + 1, high)
    os.closerange(high + 1, _DESCRIPTOR_LIMIT)
