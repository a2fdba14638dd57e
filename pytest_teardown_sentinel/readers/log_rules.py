"""The ordered rules that classify a CI log. The first rule that matches anywhere wins."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..model.errors import InputError


class Rule(NamedTuple):
    verdict: str
    hints: tuple[bytes, ...]
    """One of these is in every line that matches. Finding them is what makes a scan fast."""
    pattern: re.Pattern[str]


def _rule(verdict: str, hints: str, pattern: str) -> Rule:
    return Rule(
        verdict, tuple(hint.encode() for hint in hints.split("|") if hint), re.compile(pattern)
    )


#: Not in a test's failure, where it may be a mock's, and not in a warning.
_NOT_A_TESTS = r"^(?!FAILED |ERROR \S+::|E  |>? {3}|WARNING).*?"

RULES = (
    _rule("teardown-failure", "teardown-sentinel: ", r"teardown-sentinel: (teardown-failure)"),
    _rule("infra", "a shutdown signal", r"(The runner has received a shutdown signal)"),
    _rule("infra", "lost communication", r"runner.{0,100} (lost communication with the server)"),
    _rule("infra", "space left on device", _NOT_A_TESTS + r"(No space left on device)"),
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
    _rule("test-failure", "FAILED ", r"^FAILED CONSISTENTLY: (\S+)"),
    _rule(
        "test-failure", "FAILED ", r"^FAILED (?:\[[\d.]+s\] )?(\S+::[^\[]+?(?:\[.*?\])?)(?: - .*)?$"
    ),
    _rule("test-failure", "ERROR ", r"^ERROR (\S+\.py(?:::.+?)?)(?: - .*)?$"),
    _rule("test-failure", "FAIL: |ERROR: ", r"^(?:FAIL|ERROR): (\w+ \([\w.]+\))"),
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
    _rule(
        "infra",
        "not resolve host|in name resolution",
        _NOT_A_TESTS + r"(Could not resolve host|Temporary failure in name resolution)",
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
    _rule("interrupted", "##[error]", r"^##\[error\](The operation was canceled)"),
    _rule("interrupted", "Job failed: cancel", r"Job failed: (canceled)"),
    _rule("interrupted", "Finished: ABORTED", r"^Finished: (ABORTED)"),
    _rule("test-failure", " failed", r"^[= ]*(\d+ failed)\b.* in [\d.]+s"),
    _rule("test-failure", " error", r"^[= ]*(?:\d+ \w+, )*(\d+ errors?)\b.* in [\d.]+s"),
    _rule("unknown", "##[error]", r"^##\[error\](?!Process completed with exit code)(.+)"),
)

# These tell the course of a job, which no single line can. Each is named in place of a verdict.
TEST = _rule("test", "::", r"^(?:\[gw\d+\] )?(\S+\.\w+::\S+)( +[A-Z]{4,})?")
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
CRASH = _rule(
    "crash",
    "Segmentation fault|(core dumped)|Fatal Python error|terminate called",
    r"(Segmentation fault|\w+(?= +\(core dumped\))|Fatal Python error|terminate called)",
)


def parse_rules(text: str) -> list[Rule]:
    """One rule a line: a verdict, a space, and a regex. Lines that start with # are comments."""
    rules = []
    for number, line in enumerate(text.replace("\xa0", " ").splitlines(), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            verdict, *pattern = line.split(None, 1)
            if not pattern:
                raise InputError(f"line {number}: expected a verdict and a regex")
            try:
                rules.append(_rule(verdict, "", pattern[0].rstrip()))
            except (re.error, RecursionError, OverflowError) as error:
                raise InputError(f"line {number}: not a valid regex ({error})") from None
    return rules


def verdict_of_line(line: str) -> str | None:
    """For a line that another classifier has picked out."""
    return next((rule.verdict for rule in RULES if rule.pattern.search(line)), None)
