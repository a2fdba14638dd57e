"""Follows a job through its log: its steps, its commands, and how each ended.

No single line shows a teardown failure. It is a green summary that is followed by a crash before
anything else has begun:

    ##[group]Run pytest                                 a step begins
    ===== 953 passed in 97.31s =====                    the session was green
    ##[error]Process completed with exit code 139.      and yet its command crashed

Had another step or another pytest begun between the last two lines, the crash would be that one's.
"""

from __future__ import annotations

from ..model.statuses import StatusKind, decode_status, parse_status
from . import log_rules
from .log_commands import CommandReader
from .log_own_report import OwnReport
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


class JobCourse:
    """What a log has shown so far of its job's course."""

    def __init__(self) -> None:
        self._keeper = SignKeeper()
        self._command_reader = CommandReader()
        self.pytest = PytestOutput(self._keeper)
        self._report = OwnReport(self._keeper, self.pytest)
        self.commands: tuple[str, ...] = ()
        """The latest shell commands, newest first."""
        self.failed_after_green = False
        """A command or the job failed right after a green summary of pytest's."""
        self.succeeded = False
        """The CI service has said that the job succeeded."""
        self.is_cut_off = False
        """A service began a step, and the log lacks the lines with which it ends a job."""
        self.is_buildkite = False
        self._in_after_script = False
        self._windows_exception: MatchedLine | None = None
        """A line that counts as a crash, unless the log goes on to show that it was handled."""
        self._status_in_session: tuple[MatchedLine, int] | None = None
        """An exit status in mid-session. It was only a test's output if pytest lives on."""

    @property
    def signs(self) -> Signs:
        """The lines so far that may decide the verdict."""
        return self._keeper.signs

    def see(self, rule: Rule, line: MatchedLine, previous: str) -> None:
        """Take in the next line that one of our rules has matched, and the line before it."""
        if rule in log_rules.RULES:
            self._see_trouble(rule, line)
        elif self._in_after_script and rule.meaning not in _EVENTS_IN_AFTER_SCRIPT:
            return
        elif rule is log_rules.PARAGRAPH:
            self._report.see_paragraph(line)
        elif rule in log_rules.COURSE:
            self._see_event(rule.meaning, line, previous)
        else:
            self._see_pytest(rule.meaning, line)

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
        if event == "summary" or has_result:
            self._disprove_deaths()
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
        self._report.leave()
        self._count_windows_exception()
        if self._status_in_session:
            line, number = self._status_in_session
            self._see_status(line, number)

    def _disprove_deaths(self) -> None:
        """Forget the signs that pytest may have died, since it has lived on."""
        self._windows_exception = None
        self._status_in_session = None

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
            self._report.leave()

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

    def _see_our_own(self, event: str, line: MatchedLine, previous: str) -> None:
        """Take in a line that teardown-sentinel has printed."""
        match event:
            case "attempt":
                self._end_command()
                self._keeper.see_attempt_of_run(int(line.captures[0]))
                self.pytest.leave()
            case "banner":
                self._disprove_deaths()
                self._report.see_banner(line)
            case "attempts":
                self._report.see_tally(line, previous)
            case "report-end":
                self._report.see_end()
