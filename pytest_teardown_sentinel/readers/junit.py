"""Reads the tests in any producer's JUnit XML.

Only the testcases are believed, because producers disagree on what their counters mean.

Our *sidecar* is the file NAME.sentinel.xml that we write beside pytest's NAME.xml. Its properties
identify the run, and its one testcase tells how the session ended.
"""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from junitparser import Attr, Skipped, TestCase, TestSuite
from junitparser.xunit2 import FlakyFailure

from ..model.kinds import Phase
from ..model.nodeids import of_failed_collector
from ..model.report import Case, Execution, Outcome
from ..model.structs import replace
from ..model.text import MAX_MESSAGE, clip, first_line
from ..model.times import PYTESTS_TIMESTAMP
from ..system.stored_text import bounded_id, prose
from .junit_tree import parse_tree

#: Names the suite of our own sidecar, and the class of its one testcase.
_SIDECAR = "teardown-sentinel"
_PYTESTS_SUITE_NAMES = ("pytest", "pytest tests")
#: pytest's message for an error in a fixture.
_FIXTURE_ERROR = re.compile(
    r'failed on (?P<phase>setup|teardown) with "(?P<message>.*)"', re.DOTALL
)
#: Some producers give an outcome in an attribute, and have no child element for it.
_WORDS_FOR_FAILED = ("fail", "failed", "failure", "error")
_WORDS_FOR_NOT_RUN = ("notrun", "disabled", "skipped", "suppressed", "ignored")
_WORST_OUTCOME_LAST: tuple[Outcome, ...] = ("skipped", "passed", "flaky", "failed")

#: The property of a suite in our own files that holds its `RunOutline`.
OUTLINE = "sentinel_outline"

#: Leaves room for the test's own name within the limit of an id.
_LONGEST_CLASSNAME = 900
_LONGEST_PROPERTY = 1_000_000
#: Python refuses to convert a huge number.
_MOST_COUNT_DIGITS = 12
#: Over 30 years, so a larger "duration" is a point in time, or nonsense.
_MOST_SECONDS = 1e9


class JunitRun(NamedTuple):
    """The tests of one run, and the properties by which our own files identify it."""

    properties: dict[str, str]
    tests: list[Case]


@dataclass
class JunitFile:
    """What one file says, before anything is concluded from it."""

    tests: list[Case] = field(default_factory=list)
    damage: Literal["missing", "empty", "cut off"] | None = None
    """The tests before a cut are kept."""
    interrupted: bool = False
    """pytest wrote a testcase with no attributes, as it does for the one that Ctrl-C ended."""
    by_pytest: bool = False
    also_in_teardown: list[Case] = field(default_factory=list)
    """The teardown errors of tests that had failed already."""
    properties: dict[str, str] = field(default_factory=dict)
    """The properties of our sidecar's suite."""
    runs: list[JunitRun] = field(default_factory=list)
    """For our own merged.xml, each of the runs in it."""
    timestamp: str | None = None
    session: Case | None = None
    """The testcase of our own sidecar, which is not a test."""

    @property
    def exact_time(self) -> str | None:
        """The timestamp that identifies this file, or None unless it has pytest's microseconds."""
        if self.timestamp and re.fullmatch(PYTESTS_TIMESTAMP, self.timestamp):
            return self.timestamp
        return None


class _SuiteElement(TestSuite):  # type: ignore[misc]
    """A <testsuite>, with its count as written. junitparser would compute one that is missing."""

    tests = Attr()


class _CaseElement(TestCase):  # type: ignore[misc]
    """A <testcase>, with its time as written and the attributes that some producers add."""

    time = Attr()
    status = Attr()
    outcome = Attr()


class _GoogleCaseElement(TestCase):  # type: ignore[misc]
    """A <testcase> of GoogleTest. Its attribute hides junitparser's own `result`."""

    result = Attr()


def parse(text: str) -> JunitFile:
    """Return what a JUnit file's text says, or raise `InputError` if it is no such file."""
    text = text.rstrip("\0\x1a")  # what a crash, or Windows's `copy`, may leave at the end
    if not text.strip():
        return JunitFile(damage="empty")
    tree = parse_tree(text)
    file = JunitFile(damage="cut off" if tree.is_cut_off else None)
    root = _SuiteElement.fromelem(tree.root)
    _read_suite(root, file)

    distinct_ids = {test.nodeid for test in file.tests}
    if len(distinct_ids) == len(file.tests):
        return file
    if file.by_pytest:
        # pytest does not count reruns, so more testcases than it declares are the sign of them.
        has_reruns = 0 < _declared_tests(root) < len(file.tests)
        file.also_in_teardown += _repeated_teardown_errors(file.tests)
        file.tests = _merge_repeats(file.tests, has_reruns=has_reruns)
    else:
        _number_repeats(file.tests)
    return file


def seconds(text: str | None) -> float:
    """Return a testcase's duration, or 0 if it makes no sense.

    Producers write 1e-3, 1,234.5, 0,5, 2s and negative numbers.
    """
    if not text:
        return 0.0
    has_decimal_comma = text.count(",") == 1 and text.rfind(",") > text.rfind(".")
    if has_decimal_comma:
        text = text.replace(".", "").replace(",", ".")
    text = text.replace(",", "")  # any that is left separates thousands
    try:
        value = float(text.strip().removesuffix("s"))
    except ValueError:
        return 0.0
    return value if 0 < value < _MOST_SECONDS else 0.0


# Suites and testcases


def _read_suite(suite: _SuiteElement, file: JunitFile) -> None:
    """Add the tests and properties of a suite, and of the suites in it, to `file`."""
    name = suite.name or ""
    if name in _PYTESTS_SUITE_NAMES:
        file.by_pytest = True
    file.timestamp = file.timestamp or suite.timestamp

    first_own_test = len(file.tests)
    # Iterating over the suite itself would also give the testcases of the suites in it.
    for case in suite.iterchildren(_CaseElement):
        _read_case(case, name, file)

    properties = {}
    for entry in suite.properties():
        properties[entry.name or ""] = (entry.value or "")[:_LONGEST_PROPERTY]
    if name == _SIDECAR:
        file.properties |= properties
    elif "sentinel_run" in properties or OUTLINE in properties:
        # Copies, since the same test in two runs is about to be merged or renamed.
        own_tests = [replace(test) for test in file.tests[first_own_test:]]
        file.runs.append(JunitRun(properties, own_tests))

    for nested in suite.iterchildren(_SuiteElement):
        _read_suite(nested, file)


def _declared_tests(suite: _SuiteElement) -> int:
    """Return how many tests a suite and the suites in it say that they have."""
    total = sum(_declared_tests(nested) for nested in suite.iterchildren(_SuiteElement))
    count = suite.tests or ""
    if count.isdecimal():
        total += int(count[:_MOST_COUNT_DIGITS])
    return total


def _read_case(case: _CaseElement, suite_name: str, file: JunitFile) -> None:
    """Add one testcase to `file`."""
    results = case.result
    earlier_failures = [_execution_of(result) for result in case.iterchildren(FlakyFailure)]
    if file.by_pytest and case.name is None and not results and not earlier_failures:
        file.interrupted = True
        return

    classname = case.classname
    if classname is None:
        classname = "" if file.by_pytest else suite_name
    classname = clip(classname, _LONGEST_CLASSNAME)
    name = case.name or "(unnamed)"
    nodeid = bounded_id(f"{classname}::{name}" if classname else name)
    test = Case(nodeid, "passed", duration=seconds(case.time), classname=classname)

    executions = [_execution_of(result) for result in results]
    failures = [execution for execution in executions if execution.outcome == "failed"]
    if not failures and (case.status or "").lower() in _WORDS_FOR_FAILED:
        failures = [Execution("failed")]
    if failures:
        main_failure = _main_failure(failures)
        test.outcome = "failed"
        test.attempts = [*earlier_failures, main_failure]
        if main_failure.phase == "collect":
            test.nodeid = of_failed_collector(nodeid, main_failure.text)
        last = failures[-1]
        if last.phase == "teardown" and last is not main_failure:
            file.also_in_teardown.append(replace(test, attempts=[last]))
    elif any(result.type == "not-run" for result in results):
        test.outcome = "not_run"
    elif executions:
        test.outcome = "skipped"
        test.attempts = [executions[0]]
    elif _is_marked_as_not_run(case):
        test.outcome = "skipped"
        test.attempts = [Execution("skipped")]
    elif earlier_failures:
        test.outcome = "flaky"
        test.attempts = [*earlier_failures, Execution("passed")]

    is_our_session = classname == _SIDECAR and name.partition(":")[0] == "session"
    if not is_our_session:
        file.tests.append(test)
    elif file.session is None or not file.session.attempts:  # a pass never hides a failed one
        file.session = test


def _main_failure(failures: list[Execution]) -> Execution:
    """Return the failure that stands for a testcase. Several, as from subtests, are one run."""
    for failure in failures:
        if failure.phase != "teardown":
            return failure
    return failures[0]


def _is_marked_as_not_run(case: _CaseElement) -> bool:
    """Return True if one of a testcase's attributes says that it was left out."""
    outcome = _GoogleCaseElement.fromelem(case).result
    if outcome is None:
        outcome = case.outcome
    return any(word.lower() in _WORDS_FOR_NOT_RUN for word in (case.status, outcome) if word)


def _execution_of(result: Any) -> Execution:
    """Return the execution for one of junitparser's results, such as a `Failure`."""
    text = prose((result.text or "").strip())
    message = result.message or first_line(text)
    phase: Phase = "call"
    if fixture_error := _FIXTURE_ERROR.fullmatch(message):
        phase = "setup" if fixture_error["phase"] == "setup" else "teardown"
        message = fixture_error["message"]
    elif message == "collection failure":
        phase = "collect"
    return Execution(
        outcome="skipped" if isinstance(result, Skipped) else "failed",
        phase=phase,
        message=prose(message, MAX_MESSAGE),
        text=text,
        quarantined=result.type == "quarantined",
    )


# Testcases that share a name


def _repeated_teardown_errors(tests: list[Case]) -> list[Case]:
    """Return the testcases that pytest added for the teardown errors of tests that had failed."""
    errors = []
    failed_ids = set()
    for test in tests:
        if test.outcome != "failed":
            continue
        if test.nodeid in failed_ids and test.attempts[-1].phase == "teardown":
            errors.append(test)
        failed_ids.add(test.nodeid)
    return errors


def _merge_repeats(tests: list[Case], *, has_reruns: bool) -> list[Case]:
    """Return one test for each id in a file of pytest's.

    pytest repeats a test that fails in two phases, and then the worst outcome counts. It also adds
    a testcase for each rerun, but leaves that empty, so that the failure looks like a pass.
    """
    merged: dict[str, Case] = {}
    for test in tests:
        earlier = merged.setdefault(test.nodeid, test)
        if earlier is test or "not_run" in (earlier.outcome, test.outcome):
            continue
        if has_reruns and earlier.outcome in ("passed", "flaky"):
            merged[test.nodeid] = _as_rerun(earlier, test)
        elif _WORST_OUTCOME_LAST.index(test.outcome) > _WORST_OUTCOME_LAST.index(earlier.outcome):
            merged[test.nodeid] = test
    return list(merged.values())


def _as_rerun(earlier: Case, rerun: Case) -> Case:
    """Return a rerun with the executions before it, the last of which only seemed to pass."""
    hidden_failure = Execution("failed", message="It was rerun. pytest's XML omits the failure.")
    own_executions = rerun.attempts or [Execution("passed")]
    return replace(
        rerun,
        outcome="flaky" if rerun.outcome == "passed" else rerun.outcome,
        attempts=[*earlier.attempts[:-1], hidden_failure, *own_executions],
    )


def _number_repeats(tests: list[Case]) -> None:
    """Add " #2" and so on to repeated ids.

    Mocha and TestNG give different tests one name, so a repeat proves no retry.
    """
    seen: Counter[str] = Counter()
    for test in tests:
        seen[test.nodeid] += 1
        if seen[test.nodeid] > 1:
            test.nodeid += f" #{seen[test.nodeid]}"
