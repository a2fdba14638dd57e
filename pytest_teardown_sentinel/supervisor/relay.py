"""Passes signals on to pytest, exactly once.

Ctrl-C and `timeout` signal the whole process group, so pytest already has those. `kill` signals
only the supervisor. Nothing in a signal says which it was, so a witness process sits in the group,
and we forward what it did not get. Should the supervisor be killed, the witness ends pytest.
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


class Relay:
    """With `bound`, the child does not outlive us."""

    def __init__(self, *, bound: bool) -> None:
        self._child = 0
        self.asked_to_stop: int | None = None
        questions, self._ask = os.pipe()
        self._answers, answer = os.pipe()
        try:
            self.witness: int | None = os.fork()
        except OSError:
            self.witness = None
        if self.witness == 0:
            _testify(questions, answer, bound)
        self._pipes = [self._ask, self._answers]
        os.close(questions)
        os.close(answer)

    def follow(self, child: int) -> Relay:
        self._child = child
        with contextlib.suppress(OSError):
            os.write(self._ask, child.to_bytes(_PID_BYTES, "big"))
        return self

    def pass_on(self, number: int) -> None:
        real.sleep(_SETTLE_SECONDS)
        reached_group = self._witness_got(number)
        if reached_group:
            _consume(number)  # our own copy of the group's, if it came second
        with contextlib.suppress(ProcessLookupError):
            if not reached_group or os.getpgid(self._child) != os.getpgrp():
                os.kill(self._child, number)

    def wait(self) -> int:
        """Do nothing but relay requests to stop, until the child ends. Returns its wait status."""
        signal.signal(signal.SIGCHLD, lambda *_: None)
        while True:
            pid, status = os.waitpid(self._child, os.WNOHANG)
            if pid and not os.WIFSTOPPED(status):
                return status
            if (number := signal.sigwait({signal.SIGCHLD, *stop_requests()})) != signal.SIGCHLD:
                self.asked_to_stop = number
                self.pass_on(number)

    def _witness_got(self, number: int) -> bool:
        try:
            os.write(self._ask, bytes([number]))
            if select.select([self._answers], [], [], _ANSWER_SECONDS)[0]:
                return os.read(self._answers, 64)[-1:] == b"y"
        except OSError:
            pass
        return False

    def close(self) -> None:
        if self.witness is not None:
            with contextlib.suppress(OSError):
                os.kill(self.witness, signal.SIGKILL)
                os.waitpid(self.witness, 0)
            self.witness = None
        while self._pipes:
            os.close(self._pipes.pop())


def _consume(number: int) -> bool:
    if number not in signal.sigpending():
        return False
    signal.sigwait({number})
    return True


def _testify(questions: int, answer: int, bound: bool) -> NoReturn:
    """Signals stay blocked here, as inherited, so each waits until it is asked about."""
    try:
        low, high = sorted((questions, answer))
        for first, last in ((0, low), (low + 1, high), (high + 1, 1024)):
            os.closerange(first, last)
        child = int.from_bytes(os.read(questions, _PID_BYTES), "big")
        while question := os.read(questions, 1):
            os.write(answer, b"y" if _consume(question[0]) else b"n")
        if bound and child:  # an orderly `close` ends us before the pipe
            os.kill(child, signal.SIGKILL)
    finally:
        os._exit(0)
