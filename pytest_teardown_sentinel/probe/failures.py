"""Describes a test's exception for the journal, with the signature that an entry would cover.

`identity.failure` defines a signature. This module finds its parts, while the exception and its
frames are still alive. Suppose that `test_fetch` calls `check(reply)`, and there the statement
`assert reply.status == 200` fails. The parts are then:

    exception   AssertionError
    function    test_api.py::check, the innermost function of the project's own
    message     assert 429 == 200
    site        check(reply) -> assert reply.status == 200

Three more are usually empty. `calls` is a checksum of the statements, if `site` has had to cut
some. `causes` is what the message hides, and `subtest` is the label of the subtest that has failed.
"""

from __future__ import annotations

import contextlib
import linecache
import re
import traceback
from collections.abc import Callable
from types import CodeType

import pytest

from ..identity.failure import FailureId, broad_signature
from ..identity.message import (
    NEXT_LINE,
    checksum,
    has_long_explanation,
    message_part,
    shortened,
    shortened_assertion,
    subtest_part,
)
from ..journal.events import TestRaised
from ..model.nodeids import WORKERS_DIFFER
from ..model.sources import Sources
from ..model.text import CALLS, MAX_MESSAGE, clip, code_words, first_line
from ..system.secrets import scrub
from ..system.stored_text import prose
from . import frames, private
from .context import Context
from .differences import differences, safe_repr

# These limits shape the signatures in users' quarantine files, so changing one breaks entries.
#: How many of the statements that led to a failed assertion are shown, and how much of each.
_SHOWN_STATEMENTS = 4
_SHOWN_STATEMENT_LINES = 10
_LONGEST_STATEMENT = 120
#: The most characters of the name of an exception's class, or of a list of such names.
_LONGEST_TYPES = 200
_LONGEST_FUNCTION = 700
_LONGEST_DOCTEST_SITE = 300
#: Where a statement is read in full, this ends one whose brackets never seem to close.
_MOST_STATEMENT_LINES = 1_000
#: A chain of causes may be a loop.
_MOST_CAUSES = 50

#: Matches a name in source code, unless it is an attribute's.
_VARIABLE = r"(?<![\w.])[^\W\d]\w*"

#: Takes a text and the most characters that may be left of it.
_Shorten = Callable[[str, int], str]
_Report = pytest.TestReport | pytest.CollectReport
#: One entry of a traceback: the function's code and the line's number.
_Line = tuple[CodeType, int]


def note_comparison(op: str, left: object, right: object, context: Context) -> None:
    """Note how the sides of a failed `==` differ, which is part of a failure's signature."""
    context.last_differences = []
    if op == "==":
        with contextlib.suppress(Exception):  # the values' own __eq__ and __repr__ may raise
            context.last_differences = ["\n".join(differences(left, right))]


def raised_event(error: BaseException, report: _Report, context: Context) -> TestRaised:
    """Return the event for a test's exception. Call it from the hook that has the report."""
    sources = context.sources
    own_lines = _own_lines(error, sources)
    exception = clip(type(error).__name__, _LONGEST_TYPES)
    function = _innermost_function(own_lines, sources)
    site = _site(error, own_lines, shorten=prose)
    message = scrub(_whole_message(report))
    causes = _causes(error) + _hidden_values(error, message, context)
    failure = FailureId(
        exception=exception,
        function=function,
        message=message_part(exception, message, site, sources.rootdir),
        site=site,
        calls=_unshown_calls(error, own_lines, site),
        causes=_causes_part(causes, sources.rootdir),
        subtest=subtest_part(scrub(private.subtest_being_reported())),
    )
    raised = TestRaised(exception, function=function, site=site, signature=clip(failure.text()))
    if own_lines:
        _, raised.line = own_lines[-1]
    raised.lost_input = _has_lost_its_input(error)
    return raised


def _has_lost_its_input(error: BaseException) -> bool:
    """Return True if Hypothesis has found an input that fails, and a retry would draw others.

    Its own errors, such as a missed deadline, say nothing against the input.
    """
    if type(error).__module__ == "hypothesis.errors":
        return False
    return private.hypothesis_forgets_input(error)


def broad_signatures(
    error: BaseException, report: _Report, raised: TestRaised, sources: Sources
) -> list[str]:
    """Return the signatures that 0.2.0 may have written for this failure: masked, and not.

    It knew fewer secrets than we do, so its entry may hold a value that we now mask.
    """
    own_lines = _own_lines(error, sources)
    signatures = []
    for shorten in (prose, clip):
        message = shorten(_whole_message(report), MAX_MESSAGE)
        site = _site(error, own_lines, shorten)
        signatures.append(broad_signature(raised.exception, raised.function, message, site))
    return signatures


# The message


def message_of(report: _Report) -> str:
    """Return the reason for a report's failure or skip, as we store it."""
    return prose(_whole_message(report), MAX_MESSAGE)


def _whole_message(report: _Report) -> str:
    """Return the reason for a report's failure or skip. It may be long, and may hold secrets."""
    if isinstance(report.longrepr, tuple):  # a skip's file, line and reason
        return str(report.longrepr[-1])
    if hasattr(report, "wasxfail"):
        return f"xfail {report.wasxfail}".strip()
    message = private.crash_message(report)
    if message is not None:
        return message
    text = prose(str(report.longrepr or ""))
    if text.startswith(WORKERS_DIFFER):
        return f"{WORKERS_DIFFER} by xdist's workers"
    _, _, last_line = text.strip().rpartition("\n")
    return first_line(last_line, MAX_MESSAGE)


# The function and the site


def _own_lines(error: BaseException, sources: Sources) -> list[_Line]:
    """Return the project's part of the traceback, outermost first."""
    lines = []
    for frame, line in traceback.walk_tb(error.__traceback__):
        code = frame.f_code
        is_comprehension = code.co_name.endswith("comp>")  # newer Pythons have no frame for one
        if sources.is_users(code.co_filename) and not is_comprehension:
            lines.append((code, line))
    return lines


def _innermost_function(own_lines: list[_Line], sources: Sources) -> str:
    """Return "FILE::NAME" for the last of these lines, or "" if there are none."""
    if not own_lines:
        return ""
    code, _ = own_lines[-1]
    return clip(f"{sources.short(code.co_filename)}::{code.co_name}", _LONGEST_FUNCTION)


def _site(error: BaseException, own_lines: list[_Line], shorten: _Shorten) -> str:
    """Return what tells this failure from another of the same type and message.

    That is the statements that led to an assertion, a doctest's examples, the types of a group's
    members, or else the type of the exception that this one was raised from.
    """
    site = ""
    if _is_assertion(error):
        statements = _statements(own_lines[-_SHOWN_STATEMENTS:], _SHOWN_STATEMENT_LINES)
        site = CALLS.join(shorten(statement, _LONGEST_STATEMENT) for statement in statements)
    elif _is_doctest(error):
        site = shorten(_failed_examples(error), _LONGEST_DOCTEST_SITE)
    elif members := _group_members(error):
        types = {type(member).__name__ for member in members}
        site = clip(", ".join(sorted(types)), _LONGEST_TYPES)
    if not site and error.__cause__:
        site = clip(type(error.__cause__).__name__, _LONGEST_TYPES)
    return site


def _unshown_calls(error: BaseException, own_lines: list[_Line], site: str) -> str:
    """Return a checksum of all the source behind a failure, if `site` has had to cut some."""
    if _is_assertion(error):
        source = CALLS.join(_statements(own_lines, _MOST_STATEMENT_LINES))
    elif _is_doctest(error):
        source = _failed_examples(error)
    else:
        return ""
    source = scrub(source)
    if not source or source == site:
        return ""
    return checksum(source)


def _is_assertion(error: BaseException) -> bool:
    return isinstance(error, AssertionError | pytest.fail.Exception)


def _is_doctest(error: BaseException) -> bool:
    return type(error).__module__.endswith("doctest")  # Python's own module, or pytest's


def _group_members(error: BaseException) -> list[BaseException]:
    """Return all that an exception group holds, and nothing for any other exception."""
    leaves = frames.leaves(error)
    return [] if leaves == [error] else leaves


def _statements(lines: list[_Line], most_lines: int) -> list[str]:
    """Return the statement at each of these lines, leaving out any whose source is gone."""
    statements = [_statement(code, line, most_lines) for code, line in lines]
    return [statement for statement in statements if statement]


def _statement(code: CodeType, first_line_number: int, most_lines: int) -> str:
    """Return the statement at a line, to its last bracket. A `with` gets one line of its body."""
    start = max(first_line_number - 1, 0)
    lines = linecache.getlines(code.co_filename)
    text = ""
    for line in lines[start : start + most_lines]:
        text = code_words(f"{text}\n{line}")
        opened = sum(text.count(bracket) for bracket in "([{")
        closed = sum(text.count(bracket) for bracket in ")]}")
        if opened <= closed and not text.endswith(":"):
            break
    return text


def _failed_examples(error: BaseException) -> str:
    """Return the source of each example of a doctest that has failed, and what it has raised."""
    examples = []
    for failure in private.doctest_failures(error):
        example = getattr(failure, "example", None)
        text = code_words(getattr(example, "source", ""))
        exc_info = getattr(failure, "exc_info", None)
        if exc_info:
            text += f" raising {exc_info[0].__name__}"
        examples.append(text)
    return "; ".join(examples)


# The causes


def _causes_part(causes: list[str], rootdir: str) -> str:
    """Return the distinct causes as one text, the same in whatever order they have come."""
    parts = set()
    for cause in causes:
        part = message_part(exception="", message=scrub(cause), site="", rootdir=rootdir)
        if part:
            parts.add(part)
    return shortened(NEXT_LINE.join(sorted(parts)))


def _causes(error: BaseException) -> list[str]:
    """Return what lies behind an exception whose own message may say little.

    That is what a doctest's examples gave, a group's members, and the exceptions that it was raised
    from or while handling.
    """
    messages = []
    if _is_doctest(error):
        messages += [_doctest_outcome(failure) for failure in private.doctest_failures(error)]
    messages += [_type_and_text(member) for member in _group_members(error)]
    cause = _cause_of(error)
    while cause is not None and len(messages) < _MOST_CAUSES:
        messages.append(_type_and_text(cause))
        cause = _cause_of(cause)
    return messages


def _doctest_outcome(failure: object) -> str:
    """Return the message of what a failed example has raised, or else what it has printed."""
    exc_info = getattr(failure, "exc_info", None)
    if exc_info:
        return _text_of(exc_info[1])
    return getattr(failure, "got", "")


def _cause_of(error: BaseException) -> BaseException | None:
    """Return the exception that Python would print before this one."""
    if error.__cause__ is not None or error.__suppress_context__:
        return error.__cause__
    return error.__context__


def _type_and_text(error: BaseException) -> str:
    name = type(error).__name__
    text = _text_of(error)
    return f"{name}: {text}" if text else name


def _text_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:  # the project's own __str__
        return ""


def _hidden_values(error: BaseException, message: str, context: Context) -> list[str]:
    """Return in full the values that pytest has shortened in an assertion's message.

    For an `==`, how its sides differ is enough. For any other, we take the statement's variables,
    and failing those the shortened line itself.
    """
    if not isinstance(error, AssertionError):
        return []
    shortened_line = shortened_assertion(message)
    if shortened_line is None:
        return _variables_of(error) if has_long_explanation(message) else []
    if " == " in shortened_line and context.last_differences:
        return context.last_differences
    return _variables_of(error) or [shortened_line]


def _variables_of(error: AssertionError) -> list[str]:
    """Return "NAME = VALUE" for each local variable that the failed statement names."""
    frame, line = list(traceback.walk_tb(error.__traceback__))[-1]
    statement = _statement(frame.f_code, line, _MOST_STATEMENT_LINES)
    variables = frame.f_locals
    names = set(re.findall(_VARIABLE, statement))
    return [f"{name} = {safe_repr(variables[name])}" for name in names if name in variables]
