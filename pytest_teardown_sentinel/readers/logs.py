"""Says why a CI job failed from its raw log, which may be of any size, in constant memory.

The log is read in chunks of whole lines. Trying each rule's regex on each line would be slow, so
a rule has *hints*: plain bytes, one of which is in every line that it matches. Only the lines in
which a hint is found are decoded and tried.

A `JobCourse` is shown the matches in order, follows the job's course, and keeps the signs of
trouble. `_decide` makes the verdict from those when the log has ended.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import BinaryIO, NamedTuple, cast

from ..model.text import clip
from ..model.verdicts import GREEN, Verdict, worst_first
from . import log_rules
from .log_commands import HunkEraser
from .log_course import JobCourse
from .log_paragraphs import ParagraphFinder
from .log_rules import Rule
from .log_signs import Signs
from .log_text import Chunk, LogReader, MatchedLine

_VERDICT_BY_STATUS_KIND = {"timeout": "timeout", "crash": "aborted", "stopped": "interrupted"}
_DAMAGED = "The gzip data is cut off or damaged, so only its start was read."
_FAILED_AFTER_GREEN_RUN = (
    "The last pytest run was green, yet its step failed. If no earlier failure or later command "
    "explains that, pytest failed as it ended: `pytest -p teardown_sentinel` will say why."
)
_CRASHED_AFTER_GREEN_RUN = (
    "Every test passed. `pytest -p teardown_sentinel` will say who is to blame."
)
_WORKERS_DISAGREE = (
    "xdist's workers collected different tests, so none ran. Look for parameters that differ "
    "between processes, such as a set's order, the time or a random id."
)
_OUR_OWN_VERDICT = "That is teardown-sentinel's own verdict. The job's report.html has the details."
_BUILDKITE_CANCELLED = "Buildkite's log does not say whether a person or a time limit ended a job."


@dataclass
class Explanation:
    """Why a job failed. The fields have the names that Dr. CI's job records use."""

    verdict: str
    failure_lines: list[str] = field(default_factory=list)
    """The line that decided the verdict, if one did."""
    failure_captures: list[str] = field(default_factory=list)
    failure_context: list[str] = field(default_factory=list)
    """The shell commands before it, newest first."""
    notes: list[str] = field(default_factory=list)


class _Decision(NamedTuple):
    verdict: str
    line: MatchedLine | None = None


def explain(stream: BinaryIO, user_rules: Sequence[Rule] = ()) -> Explanation:
    """Read a log, plain or gzip, and say why its job failed. `user_rules` come before ours."""
    user_matches: dict[Rule, MatchedLine] = {}
    course = JobCourse()
    reader = LogReader(stream)
    eraser = HunkEraser()
    paragraphs = ParagraphFinder()
    offset = 0
    last_line = ""
    for data in reader.chunks():
        if reader.has_buildkite_stamps:
            course.is_buildkite = True
        whole = Chunk(data, offset)
        chunk = Chunk(eraser.erase(whole), offset, last_line)
        matches = _our_matches(chunk) + _last_matches(whole, user_rules)
        matches += [(log_rules.PARAGRAPH, paragraph) for paragraph in paragraphs.find(chunk)]
        for rule, match in sorted(matches, key=lambda pair: pair[1].offset):
            line = match._replace(commands=course.commands)
            if rule in user_rules:
                user_matches[rule] = line
            else:
                course.see(rule, line, chunk.text_before(line.offset - offset))
        last_line = chunk.text_before(len(data))
        offset += len(data)

    notes = [_DAMAGED] if reader.is_damaged else []
    if offset == 0:
        return Explanation("unknown", notes=[*notes, "The log is empty."])

    for paragraph in paragraphs.finish():
        course.see(log_rules.PARAGRAPH, paragraph._replace(commands=course.commands), "")
    course.finish()
    verdict, deciding = _first_match(user_rules, user_matches) or _decide(course)
    notes += _notes(verdict, deciding, course)
    if deciding is None:
        return Explanation(verdict, notes=notes)
    return Explanation(
        verdict=verdict,
        failure_lines=[deciding.text],
        failure_captures=deciding.captures,
        failure_context=list(deciding.commands),
        notes=notes,
    )


def _notes(verdict: str, deciding: MatchedLine | None, course: JobCourse) -> Iterator[str]:
    """Yield what the deciding line does not say, and what to do next."""
    pytest = course.pytest
    if pytest.is_unfinished and pytest.running_test:
        yield f"pytest has no summary. The last test to begin was {pytest.running_test}."
    elif verdict == "incomplete" and deciding is None:
        yield "The log ends before the job does."
    elif verdict == "test-failure" and pytest.is_unfinished:
        yield "pytest has no summary, so more may have gone wrong."
    if deciding is None:
        return
    if log_rules.WORKERS_DISAGREE in course.signs.matches:
        yield _WORKERS_DISAGREE
    if verdict == "test-failure":
        yield from _other_faults(course.signs)
    if deciding in course.signs.banners.values():
        yield _OUR_OWN_VERDICT
    elif deciding is course.signs.bad_exit:
        yield _CRASHED_AFTER_GREEN_RUN
    elif verdict in ("test-failure", "unknown") and pytest.is_green and course.failed_after_green:
        yield _FAILED_AFTER_GREEN_RUN
    if verdict == "interrupted" and course.is_buildkite:
        yield _BUILDKITE_CANCELLED


def _other_faults(signs: Signs) -> Iterator[str]:
    """Yield a note on what went wrong beside a failed test, and would outlast its fix."""
    if error := signs.reported_error:
        if error.captures == ["crash"]:
            yield f"A process also crashed: {error.text}"
        else:
            yield f"teardown-sentinel also reported an error ({error.captures[0]}): {error.text}"
    elif signs.crash:
        yield f"A process also crashed: {signs.crash.text}"
    elif signs.status and signs.status_kind in ("killed", "timeout"):
        yield f"A process was also killed or timed out: {signs.status.text}"


# Deciding


def _decide(course: JobCourse) -> _Decision:
    """Return the verdict for a whole log: the first that its signs give, from cause to effect."""
    signs = course.signs
    pytest = course.pytest
    ours = _our_worst_verdict(signs)
    failed_test = _failed_test(signs)
    if ours and ours.verdict == "teardown-failure":
        return ours
    # Tests that failed before that green session have been retried since.
    if signs.bad_exit and not _failed_after(signs.bad_exit, signs):
        return _Decision("teardown-failure", signs.bad_exit)
    is_ours_red = ours is not None and ours.verdict not in GREEN
    all_is_green = pytest.is_green and not is_ours_red and not _failed_after(None, signs)
    if course.succeeded and all_is_green:
        return _green(ours)
    if job_ended := _first_match(log_rules.JOB_ENDED, signs.matches):
        return job_ended
    if ours and is_ours_red:
        if ours.verdict == "test-failure" and failed_test:  # which names the test
            return failed_test
        return ours

    decision = (
        _first_match([log_rules.TEST_TIMED_OUT], signs.matches)
        or failed_test
        or _first_match(log_rules.OTHER_FAULTS, signs.matches)
        or _service_trouble(course)
        or _first_match(log_rules.CANCELLED, signs.matches)
        or _first_match(log_rules.FAILURE_COUNTS, signs.matches)
        or _by_status(course)
    )
    if decision:
        return decision
    if signs.early_failure:
        return _Decision("test-failure", signs.early_failure)
    if error := _first_match([log_rules.ANY_ERROR], signs.matches):
        return error
    if signs.failure:
        return _Decision("unknown", signs.failure)
    if pytest.is_unfinished or (course.is_cut_off and pytest.is_green):
        return _Decision("incomplete")
    if pytest.is_green:
        return _green(ours)
    return _Decision("unknown")


def _first_match(rules: Iterable[Rule], matches: dict[Rule, MatchedLine]) -> _Decision | None:
    for rule in rules:
        if rule in matches:
            return _Decision(rule.meaning, matches[rule])
    return None


def _our_worst_verdict(signs: Signs) -> _Decision | None:
    """Return the worst of the verdicts that we printed ourselves, if there is one."""
    if not signs.banners:
        return None
    verdict = min(signs.banners, key=lambda verdict: worst_first(cast(Verdict, verdict)))
    return _Decision(verdict, signs.banners[verdict])


def _green(ours: _Decision | None) -> _Decision:
    """Return the verdict for a green job. "flaky" and "quarantined" are only known from us."""
    if ours is None or ours.verdict == "passed":
        return _Decision("passed")
    return ours


def _failed_test(signs: Signs) -> _Decision | None:
    """Return a line that shows a failed test, and none that our retries may have cleared."""
    line = signs.pytests_failure
    if line is None or line.offset < signs.overruled_before:
        line = signs.reported_failure
    return _Decision("test-failure", line) if line else None


def _failed_after(earlier: MatchedLine | None, signs: Signs) -> bool:
    """Return True if a test failed after a line, or with None, anywhere."""
    lines = [line for rule, line in signs.matches.items() if rule.meaning == "test-failure"]
    if signs.listed_failure:
        lines.append(signs.listed_failure)
    return any(earlier is None or line.offset > earlier.offset for line in lines)


def _service_trouble(course: JobCourse) -> _Decision | None:
    """Return trouble with a service, unless the job has passed its tests and not failed."""
    signs = course.signs
    has_failed = signs.failure is not None or log_rules.ANY_ERROR in signs.matches
    if course.pytest.is_green and not has_failed:
        return None
    return _first_match(log_rules.SERVICE_TROUBLE, signs.matches)


def _by_status(course: JobCourse) -> _Decision | None:
    """Return the verdict for an exit status that says more than that something failed."""
    signs = course.signs
    if signs.status_kind == "killed" and course.pytest.is_unfinished:
        return _Decision("aborted", signs.status)
    if verdict := _VERDICT_BY_STATUS_KIND.get(signs.status_kind):
        return _Decision(verdict, signs.status)
    return None


# Matching


def _our_matches(chunk: Chunk) -> list[tuple[Rule, MatchedLine]]:
    """Return the matches of our own rules. Of the many tests that begin, only the last counts."""
    matches = []
    for rule in (*log_rules.COURSE, *log_rules.SESSION, *log_rules.RULES):
        candidates: dict[int, str] = {}
        for hint in rule.hints:
            candidates.update(chunk.lines_with(hint))
        matches += [(rule, line) for line in _matching(rule, candidates.items(), chunk.offset)]
    return matches + _last_matches(chunk, [log_rules.TEST])


def _last_matches(chunk: Chunk, rules: Iterable[Rule]) -> list[tuple[Rule, MatchedLine]]:
    """Return the last line of a chunk that each rule matches."""
    matches = []
    for rule in rules:
        for hint in rule.hints or (b"\n",):  # a user's rule has none, and is tried on every line
            if line := next(_matching(rule, chunk.lines_backwards(hint), chunk.offset), None):
                matches.append((rule, line))
    return matches


def _matching(rule: Rule, lines: Iterable[tuple[int, str]], offset: int) -> Iterator[MatchedLine]:
    """Yield those lines that a rule matches. Their positions count from `offset`."""
    for start, text in lines:
        if found := rule.pattern.search(text):
            groups = found.groups() or [found[0]]
            captures = [clip(group) for group in groups if group]
            yield MatchedLine(offset + start, text, captures)
