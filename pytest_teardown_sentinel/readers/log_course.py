"""Follows a job through its log: its steps, its pytest sessions, and how each ended.

No single line shows a teardown failure. It is a green summary that is followed by a crash before
anything else has begun:

    ##[group]Run pytest                                 a step begins
    ===== 953 passed in 97.31s =====                    the session was green
    ##[error]Process completed with exit code 139.      and yet its command crashed

Had another step or another pytest begun between the last two lines, the crash would be that one's.
"""

from __future__ import annotations

from typing import NamedTuple

from ..model.statuses import decode_status, parse_status

#: Python's exit status when it cannot flush its output as it ends.
_FLUSH_FAILED = 120
_MOST_COMMANDS = 12
#: A summary with one of these is not green. unittest's "Ran 5 tests" does not say either way.
_NOT_GREEN = (" failed", " error", "no tests", "Ran")


class MatchedLine(NamedTuple):
    """A line of a log that a rule has matched."""

    offset: int
    """Where it is in the log. It serves to tell which of two lines came first."""
    text: str
    captures: list[str]
    """The groups of the rule's pattern that matched something."""
    commands: tuple[str, ...] = ()
    """The shell commands before it, newest first."""


class LogState:
    """What a log has shown so far of its job's course."""

    def __init__(self) -> None:
        self.commands: tuple[str, ...] = ()
        """The latest shell commands, newest first."""
        self.is_green = False
        """The last session has a summary, and nothing failed in it."""
        self.is_unfinished = False
        """The last session has no summary."""
        self.running_test: str | None = None
        """It began in that session, and has no result."""
        self.bad_exit: MatchedLine | None = None
        """The last crash that followed a green summary within one command."""
        self.status: MatchedLine | None = None
        """The last exit status that was not 0."""
        self.failure: MatchedLine | None = None
        """The best sign that the job failed: its status, or else the CI service's word."""
        self.failed_after_green = False
        self.succeeded = False
        """The CI service has said so."""
        self.is_cut_off = False
        """A service began a step, and the log lacks the lines with which it ends a job."""
        self._just_green = False
        """Nothing else has begun since a green summary."""
        self._in_failure_listing = False
        """pytest is showing its failures, whose text may look like anything."""
        self._in_after_script = False

    def see(self, event: str, line: MatchedLine) -> None:
        """Take in the log's next line that a rule for an event has matched. See `log_rules`."""
        # GitLab goes on whatever happens in its after_script, and gives the job's result later.
        if self._in_after_script and event not in ("after", "command", "failed", "succeeded"):
            return
        match event:
            case "after":
                self._in_after_script = line.captures == ["start"]
            case "command":
                self._see_command(line.text)
            case "step":
                self._just_green = False
                self._in_failure_listing = False
                self.is_cut_off = True
            case "session":
                self._expect_a_summary()
                self._in_failure_listing = False
            case "listing":
                self._expect_a_summary()
                self._in_failure_listing = True
            case "test":
                self._see_test(line)
            case "summary":
                self._see_summary(line.captures[0])
            case "crash":
                self._in_failure_listing = False
                if self._just_green:
                    self.bad_exit = line
            case "status":
                self._see_status(line)
            case "failed":
                self.is_cut_off = False
                self.failure = self.failure or line
                if self._just_green:
                    self.failed_after_green = True
            case "succeeded":
                self.is_cut_off = False
                self.succeeded = True
            case "closed":
                self.is_cut_off = False

    def _expect_a_summary(self) -> None:
        """Note that a session is under way, so that an earlier one's summary no longer counts."""
        self.is_green = False
        self._just_green = False
        self.is_unfinished = True
        self.running_test = None

    def _see_command(self, command: str) -> None:
        if self._in_failure_listing:  # there, "+ " begins a line of a diff
            return
        self.commands = (command, *self.commands)[:_MOST_COMMANDS]
        # A shell traces its own clean-up with "+ " too, so not every command is a new beginning.
        is_next_of_script = command.startswith("$ ")
        starts_pytest = "pytest" in command.replace("/", " ").split()
        if (is_next_of_script or starts_pytest) and not self._in_after_script:
            self._just_green = False

    def _see_test(self, line: MatchedLine) -> None:
        if self._in_failure_listing:
            return
        nodeid, *result = line.captures
        self.running_test = None if result else nodeid

    def _see_summary(self, summary: str) -> None:
        self.is_green = not any(word in summary for word in _NOT_GREEN)
        self._just_green = self.is_green
        self.is_unfinished = False
        self._in_failure_listing = False

    def _see_status(self, line: MatchedLine) -> None:
        number = parse_status(line.captures[0])
        if number == 0:
            return
        self.status = line
        self.failure = line
        self.failed_after_green = self._just_green
        crashed = decode_status(number, pytest=False).kind == "crash"
        if self._just_green and (crashed or number == _FLUSH_FAILED):
            self.bad_exit = line
