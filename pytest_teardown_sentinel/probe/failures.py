"""Describes a test's exception for the journal, with the signature that an entry would cover."""

from __future__ import annotations

import itertools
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
from ..model.sources import Sources
from ..model.text import CALLS, MAX_MESSAGE, clip, code_words, first_line
from ..system.secrets import scrub
from ..system.stored_text import prose
from . import frames, private
from .context import Context
from .differences import safe_repr

#: How many of the statements that led to a failed assertion are shown, and how much of each.
_SHOWN_STATEMENTS = 4
_LONGEST_STATEMENT = 120
_SHOWN_STATEMENT_LINES = 10
_MOST_STATEMENT_LINES = 1_000
_MOST_CAUSES = 50

#: Takes a text and the most characters that may be left of it.
_Shorten = Callable[[str, int], str]
_Report = pytest.TestReport | pytest.CollectReport


def message_of(report: _Report) -> str:
    """Return the reason for a report's failure or skip, as we store it."""
    return prose(_whole_message(report), MAX_MESSAGE)


def describe(error: BaseException, report: _Report, context: Context) -> TestRaised:
    """Return the event for a test's exception. Call it from the hook that has the report."""
    sources = context.sources
    own_lines = _own_lines(error, sources)
    raised = TestRaised(clip(type(error).__name__, 200))
    if own_lines:
        code, _ = own_lines[-1]
        raised.function = clip(f"{sources.short(code.co_filename)}::{code.co_name}", 700)
    raised.site = _site(error, own_lines, prose)
    message = scrub(_whole_message(report))
    causes = _causes(error) + _hidden_values(error, message, context)
    signature = FailureId(
        exception=raised.exception,
        function=raised.function,
        message=message_part(raised.exception, message, raised.site, sources.rootdir),
        site=raised.site,
        calls=_unshown_calls(error, own_lines, raised.site),
        causes=_causes_part(causes, sources.rootdir),
        subtest=subtest_part(scrub(private.subtest_being_reported())),
    )
    raised.signature = clip(signature.text())
    return raised


def broad_signatures(
    error: BaseException, report: _Report, raised: TestRaised, sources: Sources
) -> list[str]:
    """Return the signatures that 0.2.0 may have written for this failure.

    It knew fewer secrets than we do, so its entry may hold a value that we now mask.
    """
    found = []
    for shorten in (prose, clip):
        message = shorten(_whole_message(report), MAX_MESSAGE)
        site = _site(error, _own_lines(error, sources), shorten)
        found.append(broad_signature(raised.exception, raised.function, message, site))
    return found


def _whole_message(report: _Report) -> str:
    if isinstance(report.longrepr, tuple):
        return str(report.longrepr[-1])
    if hasattr(report, "wasxfail"):
        return f"xfail {report.wasxfail}".strip()
    if crash := getattr(report.longrepr, "reprcrash", None):
        return str(crash.message)
    last_line = prose(str(report.longrepr or "")).strip().rpartition("\n")[2]
    return first_line(last_line, MAX_MESSAGE)


def _own_lines(error: BaseException, sources: Sources) -> list[tuple[CodeType, int]]:
    """Return the project's part of the traceback, outermost first."""
    lines = []
    for frame, line in traceback.walk_tb(error.__traceback__):
        code = frame.f_code
        is_comprehension = code.co_name.endswith("comp>")  # newer Pythons have no frame for one
        if sources.is_users(code.co_filename) and not is_comprehension:
            lines.append((code, line))
    return lines


def _is_assertion(error: BaseException) -> bool:
    return isinstance(error, AssertionError | pytest.fail.Exception)


def _is_doctest(error: BaseException) -> bool:
    return type(error).__module__.endswith("doctest")


def _site(error: BaseException, own_lines: list[tuple[CodeType, int]], shorten: _Shorten) -> str:
    """Return what tells this failure from another of the same type and message. See `site`."""
    site = ""
    members = frames.leaves(error)
    if _is_assertion(error):
        statements = [
            shorten(_statement(code, line, _SHOWN_STATEMENT_LINES), _LONGEST_STATEMENT)
            for code, line in own_lines[-_SHOWN_STATEMENTS:]
        ]
        site = CALLS.join(filter(None, statements))
    elif _is_doctest(error):
        site = shorten("; ".join(map(_example, _doctest_failures(error))), 300)
    elif members != [error]:
        site = clip(", ".join(sorted({type(member).__name__ for member in members})), 200)
    if error.__cause__ and not site:
        site = clip(type(error.__cause__).__name__, 200)
    return site


def _unshown_calls(error: BaseException, own_lines: list[tuple[CodeType, int]], site: str) -> str:
    """Return a checksum of all the source behind a failure, if `site` has had to cut some."""
    if _is_assertion(error):
        statements = [_statement(code, line, _MOST_STATEMENT_LINES) for code, line in own_lines]
        whole = scrub(CALLS.join(filter(None, statements)))
    elif _is_doctest(error):
        whole = scrub("; ".join(map(_example, _doctest_failures(error))))
    else:
        return ""
    return checksum(whole) if whole and whole != site else ""


def _statement(code: CodeType, first: int, most_lines: int) -> str:
    """Return the statement at a line, to its last bracket. A `with` gets one line of its body."""
    start = max(first - 1, 0)
    text = ""
    for line in itertools.islice(linecache.getlines(code.co_filename), start, start + most_lines):
        text = code_words(f"{text}\n{line}")
        opened = sum(map(text.count, "([{"))
        closed = sum(map(text.count, ")]}"))
        if opened <= closed and not text.endswith(":"):
            break
    return text


def _doctest_failures(error: BaseException) -> list[object]:
    return list(getattr(error, "failures", [error]))


def _example(failure: object) -> str:
    source = code_words(getattr(getattr(failure, "example", None), "source", ""))
    raised = getattr(failure, "exc_info", None)
    return f"{source} raising {raised[0].__name__}" if raised else source


def _causes(error: BaseException) -> list[str]:
    """Return what lies behind an exception whose own message may say little.

    That is a group's members, the exceptions that it was raised from or while handling, and what a
    doctest's examples gave.
    """
    messages = []
    if _is_doctest(error):
        for failure in _doctest_failures(error):
            raised = getattr(failure, "exc_info", None)
            messages.append(_text_of(raised[1]) if raised else getattr(failure, "got", ""))
    members = frames.leaves(error)
    if members != [error]:
        messages += map(_with_type, members)
    cause = _cause_of(error)
    while cause is not None and len(messages) < _MOST_CAUSES:
        messages.append(_with_type(cause))
        cause = _cause_of(cause)
    return messages


def _cause_of(error: BaseException) -> BaseException | None:
    if error.__cause__ is not None or error.__suppress_context__:
        return error.__cause__
    return error.__context__


def _with_type(error: BaseException) -> str:
    text = _text_of(error)
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def _hidden_values(error: BaseException, message: str, context: Context) -> list[str]:
    """Return in full the values of an assertion that pytest has shortened."""
    if not isinstance(error, AssertionError):
        return []
    assertion = shortened_assertion(message)
    if assertion and " == " in assertion and context.last_differences:
        return context.last_differences
    if assertion or has_long_explanation(message):
        return _variables_of(error) or [assertion or ""]
    return []


def _variables_of(error: AssertionError) -> list[str]:
    """Return the values of the local variables that the failed statement names."""
    frame, line = list(traceback.walk_tb(error.__traceback__))[-1]
    statement = _statement(frame.f_code, line, _MOST_STATEMENT_LINES)
    names = set(re.findall(r"(?<![\w.])[^\W\d]\w*", statement))
    values = {name: frame.f_locals[name] for name in names if name in frame.f_locals}
    return [f"{name} = {safe_repr(value)}" for name, value in values.items()]


def _causes_part(messages: list[str], rootdir: str) -> str:
    parts = {message_part("", scrub(text), "", rootdir) for text in messages}
    return shortened(NEXT_LINE.join(sorted(filter(None, parts))))


def _text_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:  # the project's own __str__
        return ""
