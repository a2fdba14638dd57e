"""Follows a job through its log: its steps, its pytest sessions, and how each ended."""

from __future__ import annotations

from typing import NamedTuple

from ..model.statuses import decode_status, parse_status

_FLUSH_FAILED = 120
_CONTEXT_LINES = 12


class Hit(NamedTuple):
    offset: int
    line: str
    captures: list[str]
    context: tuple[str, ...] = ()
    """The shell commands before it, newest first."""


class LogState:
    """`see` takes the lines of `log_rules.COURSE`, in order."""

    def __init__(self) -> None:
        self.commands: tuple[str, ...] = ()
        self.green: Hit | None = None
        """The last session's summary, if it has one and nothing failed."""
        self.unfinished = False
        """The last session has no summary."""
        self.test: str | None = None
        """It began in that session, and has no result."""
        self.bad_exit: Hit | None = None
        """The last crash that followed a green summary within one command."""
        self.status: Hit | None = None
        """The last that was not 0."""
        self.failure: Hit | None = None
        """The last sign that the job failed."""
        self.failed_after_green = False
        self.succeeded = False
        self.cut_off = False
        """A service began a step, and the log lacks the lines with which it ends a job."""
        self._just_green = self._listing = self._after_script = False

    def see(self, what: str, hit: Hit) -> None:
        if what == "after":  # GitLab goes on whatever happens there, and gives the status later
            self._after_script = hit.captures == ["start"]
        elif what == "command":
            self._command(hit.line)
        elif self._after_script and what not in ("failed", "succeeded"):
            return
        elif what == "step":
            self._just_green = self._listing = False
            self.cut_off = True
        elif what in ("session", "listing"):
            self._listing = what == "listing"
            self.green, self._just_green, self.unfinished = None, False, True
            self.test = None
        elif what == "test" and not self._listing:
            self.test = None if hit.captures[1:] else hit.captures[0]
        elif what == "summary":
            red = any(word in hit.captures[0] for word in (" failed", " error", "no tests", "Ran"))
            self.green, self._just_green = None if red else hit, not red
            self.unfinished = self._listing = False
        elif what == "crash":
            self.bad_exit, self._listing = hit if self._just_green else self.bad_exit, False
        elif what == "status":
            self._status(hit)
        elif what in ("failed", "succeeded", "closed"):
            self.cut_off, self.succeeded = False, self.succeeded or what == "succeeded"
            self.failure = self.failure or (hit if what == "failed" else None)
            self.failed_after_green |= what == "failed" and self._just_green

    def _command(self, line: str) -> None:
        """Among pytest's failures, "+ " begins a line of a diff."""
        if not self._listing:
            self.commands = (line, *self.commands[: _CONTEXT_LINES - 1])
            another = line.startswith("$ ") or "pytest" in line.replace("/", " ").split()
            self._just_green &= self._after_script or not another

    def _status(self, hit: Hit) -> None:
        if number := parse_status(hit.captures[0]):
            self.status = self.failure = hit
            self.failed_after_green = self._just_green
            crashed = decode_status(number, pytest=False).kind == "crash"
            if self._just_green and (crashed or number == _FLUSH_FAILED):
                self.bad_exit = hit
