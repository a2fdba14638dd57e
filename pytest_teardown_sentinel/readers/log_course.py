"""Follows a job through its log: its steps, its commands, and how each ended.

No single line shows a teardown failure. It is a green summary that is followed by a crash before
anything else has begun:

    ##[group]Run pytest                                 a step begins
    ===== 953 passed in 97.31s =====                    the session was green
    ##[error]Process completed with exit code 139.      and yet its command crashed

Had another step or another pytest begun between the last two lines, the crash would be that one's.
"""

from __future__ import annotations

import re

from ..model.statuses import StatusKind, decode_status, parse_status
from ..model.verdicts import GREEN
from . import log_report, log_rules
from .log_commands import CommandReader
from .log_rules import Rule
from .log_session import PytestOutput
from .log_signs import SignKeeper, Signs
from .log_text import MatchedLine

#: Python's exit status when it cannot flush its output as it ends.
_FLUSH_FAILED = 120
_MOST_COMMANDS = 12
#: What Go, and so Buildkite's agent, calls each signal that is a fault, on Linux and on macOS.
_FAULT_DESCRIPTIONS = (
    "segmentation fault",
    "aborted",
    "abort trap",
    "bus error",
    "illegal instruction",
    "floating point exception",
    "trace/breakpoint trap",
    "trace/BPT trap",
    "bad system call",
)
#: GitLab goes on whatever happens in its after_script, and gives the job's result later.
_EVENTS_IN_AFTER_SCRIPT = ("after", "prompt", "failed", "succeeded")


class LogState:
    """What a log has shown so far of its job's course."""

    def __init__(self) -> None:
        self._keeper = SignKeeper()
        self._command_reader = CommandReader()
        self.pytest = PytestOutput(self._keeper)
        self.commands: tuple[str, ...] = ()
        """The latest shell commands, newest first."""
        self.failed_after_green = False
        self.succeeded = False
        """The CI service has said so."""
        self.is_cut_off = False
        """A service began a step, and the log lacks the lines with which it ends a job."""
        self.is_buildkite = False
        self._in_after_script = False
        self._windows_exception: MatchedLine | None = None
        """One that has been fatal, unless the log goes on to show that it was handled."""
        self._status_in_session: tuple[MatchedLine, int] | None = None
        """One that was a test's output, if the session goes on to its summary."""
        self._signs_before_report: Signs | None = None
        """Set while our own report is being printed under its banner."""
        self._uncounted_banner: MatchedLine | None = None
        """That banner, if only the report's count of attempts can tell where its run began."""
        self._has_seen_banner = False
        self._is_report_red = False

    @property
    def signs(self) -> Signs:
        """The lines so far that may decide the verdict."""
        return self._keeper.signs

    def see(self, rule: Rule, line: MatchedLine, previous: str) -> None:
        """Take in the next line that one of our rules has matched, and the line before it."""
        if rule in log_rules.RULES:
            self._see_trouble(rule, line)
        elif self._in_after_script and rule.verdict not in _EVENTS_IN_AFTER_SCRIPT:
            return
        elif rule is log_rules.PARAGRAPH:
            self._see_paragraph(line)
        elif rule in log_rules.COURSE:
            self._see_event(rule.verdict, line, previous)
        else:
            self._see_pytest(rule.verdict, line)

    def finish(self) -> None:
        """Note that the log has ended."""
        self._end_command()

    def _see_trouble(self, rule: Rule, line: MatchedLine) -> None:
        if rule is log_rules.WINDOWS_EXCEPTION:
            if not self._in_after_script:
                self._windows_exception = line
        elif rule in log_rules.CRASHES:
            self._see_crash(rule, line)
        elif rule is log_rules.WORKERS_DISAGREE:
            if not self.pytest.in_captured_output:
                self.signs.matches[rule] = line._replace(captures=[])
        else:
            self.signs.matches[rule] = line

    def _see_crash(self, rule: Rule, line: MatchedLine) -> None:
        self.signs.matches[rule] = line
        if self._in_after_script:
            return
        if self.pytest.section is None:
            self.signs.crash = line
        if self.pytest.just_green:
            self.signs.bad_exit = line

    def _see_pytest(self, event: str, line: MatchedLine) -> None:
        if event == "session" and not self.pytest.in_captured_output:
            self._end_healthy_command()
        has_result = event == "test" and len(line.captures) > 1
        if event == "summary" or has_result:  # so the process has lived on
            self._windows_exception = None
            self._status_in_session = None
            self._command_reader.end_message()
        self.pytest.see(event, line)

    def _see_event(self, event: str, line: MatchedLine, previous: str) -> None:
        match event:
            case "after":
                self._in_after_script = line.captures == ["start"]
            case "step":
                self._begin_step()
                self.is_cut_off = True
            case "task":
                self._begin_step()
            case "buildkite":
                self.is_buildkite = True
                self._begin_step()
            case "group":
                if self.is_buildkite and not self.pytest.is_unfinished:
                    self._begin_step()
            case "command":
                self._see_command(line.text)
            case "prompt":
                self._see_prompt(line.text, previous)
            case "windows-prompt":
                if previous.startswith("~~~ "):  # anywhere else, ">" marks a traceback's line
                    self._see_command(line.text)
            case "exception":
                self._command_reader.see_exception(line.text)
            case "status":
                self._see_status(line, parse_status(line.captures[0]))
                self.pytest.end_listing()
                self.pytest.awaits_verdict = False
            case "mentioned-status":
                self._see_mentioned_status(line)
            case "signal":
                self._see_signal(line)
            case "attempt" | "banner" | "attempts" | "report-end":
                if not self.pytest.in_captured_output:
                    self._see_our_own(event, line, previous)
            case "failed":
                self._see_job_failed(line)
            case "succeeded":
                self._see_job_ended()
                self.succeeded = True
            case "closed":
                self._see_job_ended()

    # Steps and commands

    def _begin_step(self) -> None:
        self._end_healthy_command()
        self._keeper.end_run()
        self._command_reader.end_message()
        self.pytest.leave()

    def _end_healthy_command(self) -> None:
        """End a command after which the job goes on, as it would not have after a crash at exit."""
        if not self.pytest.is_unfinished:
            self._windows_exception = None
        self._end_command()

    def _end_command(self) -> None:
        """Count the signs that a process which had lived on would have disproved by now."""
        self._leave_report()
        self._count_windows_exception()
        if self._status_in_session:
            line, number = self._status_in_session
            self._see_status(line, number)

    def _count_windows_exception(self) -> None:
        if self._windows_exception:
            self._see_crash(log_rules.WINDOWS_EXCEPTION, self._windows_exception)
            self._windows_exception = None

    def _see_prompt(self, text: str, previous: str) -> None:
        """Take in a line that begins like a command."""
        if self.pytest.section is not None:
            return
        if self.is_buildkite and text.startswith("+++ "):  # the header of a group
            return
        if self._command_reader.is_command(text, previous):
            self._see_command(text)

    def _see_command(self, command: str) -> None:
        self.commands = (command, *self.commands)[:_MOST_COMMANDS]
        if self._in_after_script:
            return
        # A shell traces its own clean-up with "+ " too, so not every command is a new beginning.
        is_next_of_script = command.startswith("$ ")
        starts_pytest = "pytest" in command.replace("/", " ").split()
        if is_next_of_script or starts_pytest:
            self.pytest.just_green = False
        if starts_pytest or not self.pytest.is_unfinished:
            self.pytest.awaits_verdict = False
            self._leave_report()

    # How they end

    def _see_mentioned_status(self, line: MatchedLine) -> None:
        if self.signs.status and self.signs.status.offset == line.offset:
            return
        number = parse_status(line.captures[0])
        if not self.pytest.is_unfinished:
            self._see_status(line, number)
        elif number != 0:
            self._status_in_session = (line, number)

    def _see_status(self, line: MatchedLine, number: int) -> None:
        if number == 0:
            return
        # Hardly anything dies of SIGUSR1, so 138 is macOS's SIGBUS unless pytest ran elsewhere.
        macos = self.pytest.platform in (None, "darwin")
        kind = decode_status(number, pytest=False, macos=macos).kind
        self._see_failed_command(line, kind)
        if number == _FLUSH_FAILED and self.pytest.just_green:
            self.signs.bad_exit = line

    def _see_signal(self, line: MatchedLine) -> None:
        """Take in Buildkite's word that a signal ended the command. Older agents name none."""
        description = "".join(line.captures)
        if description in _FAULT_DESCRIPTIONS:
            self._see_failed_command(line, "crash")
        elif description == "killed":
            self._see_failed_command(line, "killed")
        else:
            self._see_failed_command(line, "stopped")

    def _see_failed_command(self, line: MatchedLine, kind: StatusKind) -> None:
        self._status_in_session = None
        self._count_windows_exception()
        signs = self.signs
        signs.status = line
        signs.status_kind = kind
        signs.failure = line
        self.failed_after_green = self.pytest.just_green
        if kind == "crash":
            signs.crash = signs.crash or line
        if kind == "crash" and self.pytest.just_green:
            signs.bad_exit = line

    def _see_job_failed(self, line: MatchedLine) -> None:
        self._end_command()
        self.is_cut_off = False
        self.signs.failure = self.signs.failure or line
        if self.pytest.just_green:
            self.failed_after_green = True

    def _see_job_ended(self) -> None:
        self.is_cut_off = False
        if not self.pytest.is_unfinished:
            self._windows_exception = None

    # Our own lines

    def _see_our_own(self, event: str, line: MatchedLine, previous: str) -> None:
        if event == "banner":
            self._see_banner(line)
        elif event == "attempt":
            self._end_command()
            self._keeper.see_attempt_of_run(int(line.captures[0]))
            self.pytest.leave()
        elif event == "attempts":
            tally = f"{previous} {line.text}"  # it may have been wrapped
            self._see_count_of_attempts(tally)
            if re.search(r"\d flaky\b", tally):
                for signs in self._signs_of_red_report():
                    signs.overruled_before = line.offset
        elif self._signs_before_report is not None:
            # What the report quotes, such as a child's crash, it has already judged.
            self._keeper.signs = self._signs_before_report
            self._leave_report()

    def _see_banner(self, line: MatchedLine) -> None:
        """Take in our verdict on a run, or on the first attempt of one that goes on."""
        verdict, *ending = line.captures
        banner = line._replace(captures=[verdict])
        follows_pytest = self.pytest.awaits_verdict
        # `report` repeats a verdict, perhaps after other tests. `reconcile` gives a first one.
        is_repeated = self._has_seen_banner and not follows_pytest
        self._has_seen_banner = True
        self._uncounted_banner = None if is_repeated or self._keeper.is_in_run else banner
        if not follows_pytest and verdict not in GREEN:  # under -q, pytest may die without a word
            self._keeper.begin_attempt()
            follows_pytest = True
        attempts = 1 if follows_pytest else 0
        ends_run = ending == [" ("]  # the last line of `run`, which repeats its report's verdict
        if not ends_run:
            self._keeper.begin_report(attempts)
        self._keeper.see_verdict(banner, attempts)
        self._is_report_red = verdict not in GREEN
        self._signs_before_report = self.signs.copy()

        self._windows_exception = None
        self._status_in_session = None
        self.pytest.end(is_green=verdict in GREEN)
        self.pytest.awaits_verdict = False
        if ending:  # the exit was watched, so a later crash is not pytest's
            self.pytest.just_green = False
        if ends_run:
            self._keeper.end_run()

    def _see_count_of_attempts(self, text: str) -> None:
        """Extend the last verdict to the earlier attempts that its report counts."""
        count = re.search(r"\b(\d{1,9}) attempts;", text)
        if self._uncounted_banner is None or count is None:
            return
        self._keeper.begin_report(attempts=int(count[1]))
        self._keeper.see_verdict(self._uncounted_banner, attempts=int(count[1]))
        self._uncounted_banner = None
        self._signs_before_report = self.signs.copy()

    def _see_paragraph(self, paragraph: MatchedLine) -> None:
        """Take in the failed tests or the error that a paragraph of our report names."""
        tests = list(log_report.failed_tests(paragraph))
        error = log_report.other_error(paragraph)
        for signs in self._signs_of_red_report():
            signs.reported_error = signs.reported_error or error
            if not tests:
                continue
            signs.overruled_before = paragraph.offset
            signs.reported_failure = tests[0]
            shown = signs.pytests_failure
            if shown and any(test.captures == shown.captures for test in tests):
                signs.reported_failure = shown

    def _signs_of_red_report(self) -> list[Signs]:
        """Return the signs now and those to be restored after our report, if it is a red one."""
        if self._signs_before_report is None or not self._is_report_red:
            return []
        return [self.signs, self._signs_before_report]

    def _leave_report(self) -> None:
        self._signs_before_report = None
        self._uncounted_banner = None
