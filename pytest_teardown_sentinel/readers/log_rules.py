"""The rules by which the lines of a CI log are recognised.

Of `RULES`, the first that matches anywhere in a log gives the verdict, so causes come before their
effects: a full disk before the tests that it failed. The others name the events by which
`log_course` follows a job.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from ..model.errors import InputError


class Rule(NamedTuple):
    """A kind of line, and what it means."""

    verdict: str
    """Or, in a rule for the course of a job, the name of an event."""
    hints: tuple[bytes, ...]
    """One of these is in every line that matches. Finding them is what makes a scan fast."""
    pattern: re.Pattern[str]


def _rule(verdict: str, hints: str, pattern: str) -> Rule:
    """Make a rule. `hints` is plain text, with "|" between one hint and the next."""
    encoded_hints = tuple(hint.encode() for hint in hints.split("|"))
    return Rule(verdict, encoded_hints, re.compile(pattern))


#: Begins a pattern that must not match in a test's failure, where the text may be a mock's, nor in
#: a warning.
_OUTSIDE_TESTS = r"^(?!FAILED |ERROR \S+::|E  |>? {3}|WARNING).*?"

RULES = (
    # Our own verdict.
    _rule("teardown-failure", "teardown-sentinel: ", r"teardown-sentinel: (teardown-failure)"),
    # The machine or a time limit ended the job, whatever its tests did.
    _rule("infra", "a shutdown signal", r"(The runner has received a shutdown signal)"),
    _rule("infra", "lost communication", r"runner.{0,100} (lost communication with the server)"),
    _rule("infra", "space left on device", _OUTSIDE_TESTS + r"(No space left on device)"),
    _rule("timeout", "maximum execution time", r"(exceeded the maximum execution time)"),
    _rule("timeout", "execution took longer", r"Job failed: (execution took longer) than"),
    _rule("timeout", " timed out", r"(?:##\[error\]The action.{0,200} has|^Build) (timed out)"),
    _rule("timeout", "Timeout has been exceeded", r"^(Timeout has been exceeded)"),
    _rule("timeout", "Too long with no output", r"^(Too long with no output)"),
    _rule(
        "infra", "Agent was removed|ChannelClosedE", r"(Agent was removed|ChannelClosedException)"
    ),
    _rule("timeout", "+++ Timeout +++", r"^\++ (Timeout) \++$"),
    _rule("out-of-memory", "OOMKilled|ut of memory", r"(OOMKilled|Out of memory: Kill)"),
    # A test failed, by the word of PyTorch's runner, pytest or unittest.
    _rule("test-failure", "FAILED ", r"^FAILED CONSISTENTLY: (\S+)"),
    _rule(
        "test-failure", "FAILED ", r"^FAILED (?:\[[\d.]+s\] )?(\S+::[^\[]+?(?:\[.*?\])?)(?: - .*)?$"
    ),
    _rule("test-failure", "ERROR ", r"^ERROR (\S+\.py(?:::.+?)?)(?: - .*)?$"),
    _rule("test-failure", "FAIL: |ERROR: ", r"^(?:FAIL|ERROR): (\w+ \([\w.]+\))"),
    # Something went wrong that no failed test accounts for.
    _rule("timeout", " timed out|Command took >", r"(Command took >\d+min|\S+ timed out after)"),
    _rule("out-of-memory", "ut of memory|MemoryError", r"(CUDA out of memory|^\S*MemoryError)"),
    _rule("gate-failure", "Coverage failure", r"(Coverage failure): total of"),
    _rule("aborted", "Fatal Python error", r"Fatal Python error: (.+)"),
    _rule(
        "aborted",
        "Segmentation fault|(core dumped)",
        r"(Segmentation fault|\w+(?= +\(core dumped\)))",
    ),
    _rule("aborted", "INTERNALERROR>", r"^INTERNALERROR> ([\w.]+(?:Error|Exception).*)"),
    _rule("interrupted", "KeyboardInterrupt", r"^!* ?(KeyboardInterrupt)"),
    _rule("interrupted", "outcomes.Exit: ", r"^!+ _pytest\.outcomes\.(Exit: .*?) !+$"),
    # Trouble with a service, which a job often survives.
    _rule(
        "infra",
        "not resolve host|in name resolution",
        _OUTSIDE_TESTS + r"(Could not resolve host|Temporary failure in name resolution)",
    ),
    _rule(
        "infra",
        "toomanyrequests|system failure",
        r"(toomanyrequests|Job failed \(system failure\))",
    ),
    _rule(
        "infra",
        "##[error]",
        r"^##\[error\](Forbidden|Internal server error|Service Unavailable"
        r"|Bad Gateway|Failed to download action)",
    ),
    # A job is also cancelled because it has failed, so these come late.
    _rule("interrupted", "##[error]", r"^##\[error\](The operation was canceled)"),
    _rule("interrupted", "Job failed: cancel", r"Job failed: (canceled)"),
    _rule("interrupted", "Finished: ABORTED", r"^Finished: (ABORTED)"),
    # Lines that say that something failed, but not what.
    _rule("test-failure", " failed", r"^[= ]*(\d+ failed)\b.* in [\d.]+s"),
    _rule("test-failure", " error", r"^[= ]*(?:\d+ \w+, )*(\d+ errors?)\b.* in [\d.]+s"),
    _rule("unknown", "##[error]", r"^##\[error\](?!Process completed with exit code)(.+)"),
)

#: A test begins, as `pytest -v` shows it. The second group is its result, once it has one.
TEST = _rule("test", "::", r"^(?:\[gw\d+\] )?(\S+\.\w+::\S+)( +[A-Z]{4,})?")
#: The events in the course of a job. `LogState.see` says what follows from each.
COURSE = (
    _rule("after", ":after_script", r"^section_(start|end):\d+:after_script"),
    _rule("step", "##[group]Run ", r"^##\[group\]Run "),
    _rule("step", "[Pipeline] ", r"^\[Pipeline\] (?:sh|bat|powershell|pwsh)$"),
    _rule("step", ":step_script", r"^section_start:\d+:step_script"),
    _rule("command", "+ |$ |##[group]Run ", r"^(?:\++ |\$ |##\[group\]Run )"),
    _rule("session", "test session starts", r"test session starts ="),
    _rule(
        "listing",
        " FAILURES =| ERRORS =|short test summary|FAIL: ",
        r"^=+ (?:FAILURES|ERRORS|short test summary info) =|^FAIL: \w+ \(",
    ),
    _rule(
        "summary",
        " passed| failed| error| skipped| deselected|no tests ran|Ran ",
        r"^[= ]*((?:\d+ [a-z ]+,? )+|no tests ran )in [\d.]+s|^(Ran) \d+ tests? in",
    ),
    _rule(
        "status",
        "xit code|xit status|xited with|] Error |: exit ",
        r"(?:[Ee]xit(?:ed with)? (?:code|status):? '?|^make.*\] Error |^\S+: exit )"
        r"(0x[0-9A-Fa-f]{8}|-?\d{1,10})\b",
    ),
    _rule(
        "failed",
        "Finished: |Job failed|evaluation failed|FAIL code",
        r"^Finished: (FAILURE|UNSTABLE|NOT_BUILT)|^ERROR: Job (failed)|(evaluation failed) :\(",
    ),
    _rule("succeeded", "Finished: SUCCESS|Job succeeded", r"^(Finished: SUCCESS|Job succeeded)"),
    _rule(
        "closed", "Post job cleanup|Cleaning up orphan", r"^(Post job cleanup|Cleaning up orphan)"
    ),
)
#: A process dies. Whether that was in a teardown depends on what came before.
CRASH = _rule(
    "crash",
    "Segmentation fault|(core dumped)|Fatal Python error|terminate called",
    r"(Segmentation fault|\w+(?= +\(core dumped\))|Fatal Python error|terminate called)",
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
    for rule in RULES:
        if rule.pattern.search(line):
            return rule.verdict
    return None
