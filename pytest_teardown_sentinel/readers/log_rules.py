"""The rules by which the lines of a CI log are recognised.

`RULES` give verdicts. Causes come before their effects: a full disk before the tests that it
failed. The others name the events by which `log_course` follows a job.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import get_args

from ..model.errors import InputError
from ..model.nodeids import WORKERS_DIFFER
from ..model.verdicts import GREEN, Verdict


@dataclass(frozen=True, eq=False)
class Rule:
    """A kind of line, and what it means."""

    meaning: str
    """A verdict in `RULES` and in a user's rules. In all others, the name of an event."""
    hints: tuple[bytes, ...]
    """One of these is in every line that matches. Finding them is what makes a scan fast."""
    pattern: re.Pattern[str]


def _rule(meaning: str, hints: str, pattern: str) -> Rule:
    """Make a rule. `hints` is plain text, with "|" between one hint and the next."""
    encoded_hints = tuple(hint.encode() for hint in hints.split("|"))
    return Rule(meaning, encoded_hints, re.compile(pattern))


#: Begins a pattern that must not match in a test's failure or a traceback's source, where the text
#: may be a mock's, nor in a warning.
_OUTSIDE_TESTS = r"^(?!FAILED |ERROR \S+::|E  |>? {3}|WARNING|(?:##\[|::)(?:warning|notice)).*?"
#: What follows the name of a signal when a shell or make reports it. macOS adds its number.
_AFTER_SIGNAL = r"(?:$|: \d+|  | +\(core dumped\))"
#: Buildkite's agent begins its errors with a picture, which may not have survived.
_BUILDKITE_ERROR = r"^(?:\S{1,8} )?Error: "
_OUR_VERDICT = rf"teardown-sentinel: ({'|'.join(get_args(Verdict))})(?![\w-])"

#: The machine or a time limit ended the job, whatever its tests did.
JOB_ENDED = (
    _rule("infra", "a shutdown signal", r"(The runner has received a shutdown signal)"),
    _rule("infra", "lost communication", r"runner.{0,100} (lost communication with the server)"),
    _rule("infra", "space left on device", _OUTSIDE_TESTS + r"(No space left on device)"),
    _rule("timeout", "maximum execution time", r"(exceeded the maximum execution time)"),
    _rule("timeout", "Job failed", r"Job failed: (execution took longer) than"),
    _rule("timeout", " timed out", r"(?:##\[error\]The action.{0,200} has|^Build) (timed out)"),
    _rule("timeout", "Timeout has been exceeded", r"^(Timeout has been exceeded)"),
    _rule("timeout", "Too long with no output", r"^(Too long with no output)"),
    _rule(
        "infra", "Agent was removed|ChannelClosedE", r"(Agent was removed|ChannelClosedException)"
    ),
    _rule(
        "infra",
        "One or more containers",
        r"^One or more containers .*(never connected to the agent|stopped communicating)",
    ),
    _rule("out-of-memory", "OOMKilled|ut of memory", r"(OOMKilled|Out of memory: Kill)"),
)
#: pytest-timeout ended a test.
TEST_TIMED_OUT = _rule("timeout", "+ ", r"^\+{3,} (Timeout) \++$")
#: A test failed, by the word of PyTorch's runner, pytest or unittest.
FAILED_TESTS = (
    _rule("test-failure", "FAILED", r"^FAILED CONSISTENTLY: (\S+)"),
    _rule(
        "test-failure", "FAILED", r"^FAILED (?:\[[\d.]+s\] )?(\S+::[^\[]+?(?:\[.*?\])?)(?: - .*)?$"
    ),
    _rule("test-failure", "ERROR", r"^ERROR (\S+\.py(?:::.+?)?)(?: - .*)?$"),
    _rule("test-failure", "FAIL: |ERROR", r"^(?:FAIL|ERROR): (\w+ \([\w.]+\))"),
    _rule("test-failure", " failed", r"^The following tests failed consistently: \['([^']+)"),
)
#: xdist ran no test. It reports that as an error in a "file" that has a worker's name.
WORKERS_DISAGREE = _rule("test-failure", WORKERS_DIFFER, rf"^(?:ERROR \S+ - )?{WORKERS_DIFFER}")
#: A process dies, in the words of Python, a shell, or the C or C++ runtime.
CRASHES = (
    _rule("aborted", "Fatal Python error", _OUTSIDE_TESTS + r"Fatal Python error: (.+)"),
    _rule(
        "aborted",
        "egmentation fault|(core dumped)",
        _OUTSIDE_TESTS + r"""(Segmentation fault(?![]'"])|\b\w+(?= +\(core dumped\)))""",
    ),
    _rule(
        "aborted",
        "Abort| error| trap|Illegal instruction|Floating point exception|Bad system call",
        _OUTSIDE_TESTS + r"(?:^|\d +|\] )(Aborted|Abort trap|Bus error|Trace/\w+ trap"
        r"|Illegal instruction|Floating point exception|Bad system call)" + _AFTER_SIGNAL,
    ),
    _rule(
        "aborted",
        "zsh: ",
        r"^zsh: (?:\d+ )?(segmentation fault|abort|bus error|trace trap|illegal hardware"
        r"|floating point exception)",
    ),
    _rule(
        "aborted",
        "terminate called|libc++abi|ERROR",
        _OUTSIDE_TESTS + r"(terminate called|libc\+\+abi[.\w]*: terminat\w+|ERROR: \w+Sanitizer)",
    ),
)
#: faulthandler prints this even for an exception that the process then handles.
WINDOWS_EXCEPTION = _rule(
    "aborted", "Windows fatal exception", _OUTSIDE_TESTS + r"Windows fatal exception: (.+)"
)
#: Something went wrong that no failed test accounts for.
OTHER_FAULTS = (
    _rule("timeout", " timed out|Command took >", r"(Command took >\d+min|\S+ timed out after)"),
    _rule("out-of-memory", "ut of memory|MemoryError", r"(CUDA out of memory|^\S*MemoryError)"),
    _rule("gate-failure", "Coverage failure", r"(Coverage failure): total of"),
    *CRASHES,
    WINDOWS_EXCEPTION,
    _rule("aborted", "ERROR", r"^INTERNALERROR> ([\w.]+(?:Error|Exception).*)"),
    _rule("interrupted", "KeyboardInterrupt", r"^!* ?(KeyboardInterrupt)"),
    _rule("interrupted", "outcomes.Exit: ", r"^!+ _pytest\.outcomes\.(Exit: .*?) !+$"),
)
#: Trouble with a service, which a job often survives.
SERVICE_TROUBLE = (
    _rule(
        "infra",
        "not resolve host|in name resolution",
        _OUTSIDE_TESTS + r"(Could not resolve host|Temporary failure in name resolution)",
    ),
    _rule(
        "infra", "toomanyrequests|Job failed", r"(toomanyrequests|Job failed \(system failure\))"
    ),
    _rule(
        "infra",
        "##[",
        r"^##\[error\](Forbidden|Internal server error|Service Unavailable"
        r"|Bad Gateway|Failed to download action)",
    ),
)
#: A job is also cancelled because it has failed, so these come late.
CANCELLED = (
    _rule("interrupted", "##[", r"^##\[error\](The operation was canceled)"),
    _rule("interrupted", "Job failed", r"Job failed: (canceled)"),
    _rule("interrupted", "Finished: ", r"^Finished: (ABORTED)"),
    _rule("interrupted", "Received cancellation signal", r"# (Received cancellation signal)"),
)
#: Tests failed, but these do not say which.
FAILURE_COUNTS = (
    _rule("test-failure", " failed", r"^[= ]*(\d+ failed)\b.* in [\d.]+s"),
    _rule("test-failure", " error", r"^[= ]*(?:\d+ \w+, )*(\d+ errors?)\b.* in [\d.]+s"),
    _rule("test-failure", "! stopping after", r"^!+ stopping after (\d+ failures)"),
    _rule("test-failure", "FAILED", r"^FAILED \(((?:failures|errors)=\d+)"),
)
#: Something failed, but this does not say what.
ANY_ERROR = _rule("unknown", "##[", r"^##\[error\](?!Process completed with exit code)(.+)")
RULES = (
    *JOB_ENDED,
    TEST_TIMED_OUT,
    *FAILED_TESTS,
    WORKERS_DISAGREE,
    *OTHER_FAULTS,
    *SERVICE_TROUBLE,
    *CANCELLED,
    *FAILURE_COUNTS,
    ANY_ERROR,
)

_STATUS = r"'?(0x[0-9A-Fa-f]{8}|-?\d{1,10})\b"
#: A test begins, as `pytest -v` shows it. The second group is its result, once it has one.
TEST = _rule("test", "::", r"^(?:\[gw\d+\] )?(\S+\.\w+::[^\s\[]+(?:\[.*?\])?)( +[A-Z]{4,})?")
#: What pytest prints in the course of a session. `PytestOutput.see` says what follows from each.
SESSION = (
    _rule("session", "== ", r"test session starts ="),
    _rule("platform", " -- Python", r"^platform (\w+) -- Python"),
    _rule(
        "failed-test",
        "FAILED|ERROR",
        r"^(\S+\.\w+::[^\s\[]+(?:\[.*?\])?)(?: <- \S+)? (?:FAILED|ERROR)(?: |$)"
        r"|^\[gw\d+\] \[ *\d+%\] (?:FAILED|ERROR) (?:\[[\d.]+s\] )?(.+)",
    ),
    _rule(
        "section",
        "== ",
        r"^(?:=* )?(FAILURES|ERRORS|PASSES|XFAILURES|XPASSES|short test summary info) =",
    ),
    _rule("section", "FAIL: |ERROR", r"^(FAIL|ERROR): \w+ \([\w.]+\)"),
    _rule(
        "heading",
        "_ test|_ Test|_ ERROR",
        r"^_+ (?:ERROR at \w+ of |ERROR collecting (?!gw\d+ _)|(?=[Tt]est))(.+?) _+$",
    ),
    _rule("captured", "- Captured ", r"^-+ Captured \w+ (?:setup|call|teardown) -+$"),
    _rule("detail", "E   |FAILED", r"^E   +(\S.*)|^FAILED (?:\[[\d.]+s\] )?(\S+::\S+)"),
    # A line that has only its right half of "=" was cut, and may have lost its "1 failed".
    _rule(
        "summary",
        " passed| failed| error| skipped| deselected| xfailed| xpassed| collected|"
        "no tests ran|Ran ",
        r"^(?: *=+ | *(?!.*=$))((?:\d+ [a-z ]+,? )+|no tests ran )in [\d.]+s|^(Ran) \d+ tests? in",
    ),
)
#: Begins a paragraph of our own report that `log_paragraphs` reads.
PARAGRAPH = _rule("paragraph", "Failed (|ERROR", r"^Failed \([\d,]+\):$|^ERROR [a-z-]+: ")
#: The events in the course of a job. `JobCourse.see` says what follows from each. Where one line
#: is two events, they happen in this order.
COURSE = (
    _rule("after", "section_", r"^section_(start|end):\d+:after_script"),
    # The status of a step or of a command in it, from whatever ran that.
    _rule(
        "status",
        "xit code|xit status|xited with|] Error |: exit |non-zero code",
        r"^(?:##\[error\]|ERROR: (?:Job failed|script returned)|nox > |Exited with|Command exited"
        r"|(?:\S{1,8} )?Error: The command|user command error|The command ['\"]|\S+ :warning: )"
        rf".*?(?:[Ee]xit(?:ed with)? (?:code|status):?|exited with|non-zero code:) {_STATUS}"
        rf"|^(?:g?make.*\] Error|\S+: exit) {_STATUS}",
    ),
    # One that anything may have printed, such as a test.
    _rule(
        "mentioned-status",
        "xit code|xit status|xited with",
        _OUTSIDE_TESTS + rf"[Ee]xit(?:ed with)? (?:code|status):? {_STATUS}",
    ),
    _rule(
        "signal",
        "interrupted by a signal",
        _BUILDKITE_ERROR + r"The command was interrupted by a signal(?:: signal: ([^(]*\w))?",
    ),
    _rule("step", "##[", r"^##\[group\]Run "),
    _rule("step", "[Pipeline] ", r"^\[Pipeline\] (?:sh|bat|powershell|pwsh)$"),
    _rule("step", "section_", r"^section_start:\d+:step_script"),
    _rule("command", "##[", r"^##\[group\]Run "),
    _rule("task", "##[", r"^##\[section\]Starting: "),
    _rule("buildkite", "~~~ ", r"^~~~ (?:Running|Preparing|Uploading|Cleaning) "),
    _rule("group", "~~~ |--- |+ ", r"^(?:~~~|---|\+\+\+) (?!.*[-+~]{3}$)"),
    _rule("prompt", "+ |$ ", r"^(?:\++|\$) "),
    _rule("windows-prompt", "> ", r"^> \S"),
    _rule("exception", "Error|Exception", r"^[\w.]*(?:Error|Exception)(?::|$)"),
    _rule("attempt", "teardown-sentinel: ", r"^teardown-sentinel: attempt (\d{1,9}): "),
    _rule(
        "banner",
        "teardown-sentinel: ",
        rf"^(?:=* |## )?{_OUR_VERDICT}(?:(, clean exit)|( \())?",
    ),
    _rule("attempts", "attempts;", r"(?:^|\d )attempts;"),
    _rule("report-end", "Full report: ", r"^Full report: "),
    _rule(
        "failed",
        "Finished: |Job failed| failed|Error",
        r"^Finished: (FAILURE|UNSTABLE|NOT_BUILT)|^ERROR: Job (failed)|(evaluation failed) :\("
        r"|^\U0001f6a8 Error: (.+)",
    ),
    _rule("succeeded", "Finished: |Job succeeded", r"^(Finished: SUCCESS|Job succeeded)"),
    _rule(
        "closed", "Post job cleanup|Cleaning up orphan", r"^(Post job cleanup|Cleaning up orphan)"
    ),
)


def parse_rules(text: str) -> list[Rule]:
    """Return the rules in a user's file, or raise `InputError`.

    Each line has a verdict, a space and a regex. Lines that start with # are comments.
    """
    rules = []
    # Text that was copied from a web page may have no-break spaces.
    lines = text.replace("\xa0", " ").splitlines()
    for number, line in enumerate(lines, start=1):
        words = line.strip().split(maxsplit=1)
        if not words or words[0].startswith("#"):
            continue
        if len(words) == 1:
            raise InputError(f"line {number}: expected a verdict and a regex")
        verdict, regex = words
        try:
            pattern = re.compile(regex)
        except (re.error, RecursionError, OverflowError) as error:
            raise InputError(f"line {number}: not a valid regex ({error})") from None
        rules.append(Rule(verdict, hints=(), pattern=pattern))
    return rules


def verdict_of_line(line: str) -> str | None:
    """Return the verdict for one line that another classifier has picked out of a log."""
    banner = re.search(_OUR_VERDICT, line)
    if banner and banner[1] not in GREEN:
        return banner[1]
    for rule in RULES:
        if rule.pattern.search(line):
            return rule.meaning
    return None
