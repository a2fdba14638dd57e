"""Follows pytest's own output in a log: its progress, its list of failures, and its summary."""

from __future__ import annotations

from .log_signs import SignKeeper
from .log_text import MatchedLine

#: A summary with one of these is not green. unittest's "Ran 5 tests" does not say either way.
_NOT_GREEN = (" failed", " error", "no tests", " collected", "Ran")
_SECTIONS_OF_FAILURES = ("FAILURES", "ERRORS")


class PytestOutput:
    """What a log has shown so far of its latest pytest session."""

    def __init__(self, keeper: SignKeeper) -> None:
        self._keeper = keeper
        self.is_green = False
        """It has a summary, and nothing failed in it."""
        self.just_green = False
        """Nothing else has begun since a green summary."""
        self.is_unfinished = False
        """It has no summary."""
        self.awaits_verdict = False
        """Nothing else has begun since this session, so a verdict of ours would be about it."""
        self.running_test: str | None = None
        """The test that began last, unless it has a result."""
        self.platform: str | None = None
        self.section: str | None = None
        """The title under which pytest is showing its tests, whose text may look like anything."""
        self.in_captured_output = False
        self._inner_sessions = 0
        """How many sessions have begun in a test's captured output, and not ended."""
        self._may_be_cut = True
        """Nothing has shown yet where the log begins, which may be in the middle of a failure."""
        self._has_named_failure = False
        self._failure_is_a_guess = False

    def see(self, event: str, line: MatchedLine) -> None:
        """Take in the next line that one of `log_rules.SESSION` has matched, or `TEST`."""
        if event == "session" and self.in_captured_output:
            self._inner_sessions += 1
            return
        if self._inner_sessions:
            if event == "summary":
                self._inner_sessions -= 1
            return
        match event:
            case "session":
                self.leave()
                self._begin()
            case "platform":
                self.platform = line.captures[0]
            case "test":
                self._see_test(line)
            case "failed-test":
                self._see_failed_test(line)
            case "section":
                self._see_section(line)
            case "heading":
                self._see_heading(line)
            case "captured":
                self._see_part_of_failure(line._replace(captures=[]))
                self.in_captured_output = self.section is not None
            case "detail":
                self._see_part_of_failure(line)
            case "summary":
                self._see_summary(line.captures[0])

    def leave(self) -> None:
        """Note that whatever follows is not from this session, even if it has no summary."""
        self.end_listing()
        self.just_green = False
        self.awaits_verdict = False

    def end(self, *, is_green: bool) -> None:
        """Note that the session is over, and how it went."""
        self.end_listing()
        self.is_green = is_green
        self.is_unfinished = False

    def end_listing(self) -> None:
        """Note that pytest is no longer showing its tests under a title such as FAILURES."""
        self.section = None
        self.in_captured_output = False
        self._inner_sessions = 0
        self._may_be_cut = False

    def _begin(self) -> None:
        """Note that a session is under way, so that an earlier one's summary no longer counts."""
        self._keeper.begin_attempt()
        self.is_green = False
        self.just_green = False
        self.is_unfinished = True
        self.awaits_verdict = True
        self.running_test = None
        self._has_named_failure = False
        self._failure_is_a_guess = False

    def _begin_unless_begun(self) -> None:
        """Begin a session whose first line is missing, as under -q or in a log that was cut."""
        if not (self.is_unfinished and self.awaits_verdict):
            self._begin()

    def _see_test(self, line: MatchedLine) -> None:
        if self.section is not None:
            return
        nodeid, *result = line.captures
        if self._may_be_cut:
            self._begin_unless_begun()
        self.running_test = None if result else nodeid

    def _see_failed_test(self, line: MatchedLine) -> None:
        if self.section is not None:
            return
        self._begin_unless_begun()
        self._keeper.signs.early_failure = line
        self._has_named_failure = True

    def _see_section(self, line: MatchedLine) -> None:
        self._begin_unless_begun()
        self.end_listing()
        self.section = line.captures[0]
        self.running_test = None
        if self.section in _SECTIONS_OF_FAILURES:
            signs = self._keeper.signs
            signs.listed_failure = signs.early_failure if self._has_named_failure else line
            self._failure_is_a_guess = False

    def _see_heading(self, line: MatchedLine) -> None:
        """Take a failed test's name from its heading, unless the progress gave its whole id."""
        self._see_part_of_failure(line)
        self.in_captured_output = False
        if self.section in _SECTIONS_OF_FAILURES and not self._has_named_failure:
            self._keeper.signs.listed_failure = line

    def _see_part_of_failure(self, line: MatchedLine) -> None:
        """If the log begins in the middle of a test's report, assume that it is under FAILURES."""
        if not self._may_be_cut:
            return
        self._see_section(line._replace(captures=["FAILURES"]))
        self._keeper.signs.listed_failure = line
        self._failure_is_a_guess = True

    def _see_summary(self, summary: str) -> None:
        self._begin_unless_begun()
        self.end(is_green=not any(word in summary for word in _NOT_GREEN))
        self.just_green = self.is_green
        if self.is_green and self._failure_is_a_guess:  # it began under PASSES
            self._keeper.signs.listed_failure = None
