"""Draws a card for each attempt: what it was, its command, and how its processes ended."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from ...model.command import SCRIPT
from ...model.report import Assignment, Attempt, Finding
from ...model.text import count_of
from .. import words
from . import Markup, joined, timeline
from .run_page import RunPage, pasteable, tone_of

_LEGEND = "▲ a leak began, ✖ the process died or hung. Short phases are drawn wider than they were."
_MASKED = "*** stands for a secret. Put it back before you run this."


def attempts(page: RunPage, findings: Sequence[Finding]) -> list[Markup]:
    """Return the attempts side by side, each with a timeline for each of its processes."""
    html = page.html
    labels = words.attempt_labels(page.report)
    cards = []
    for number, attempt in enumerate(page.report.attempts, start=1):
        own_findings = [finding for finding in findings if finding.attempt == number]
        card = html(
            "attempt",
            number=number,
            label=labels[number - 1],
            tone=tone_of(attempt.verdict),
            verdict=attempt.verdict,
            what=joined(_what_ran(page, attempt)),
            processes=joined(timeline.processes(page, attempt, own_findings)),
        )
        cards.append(card)
    return [page.where_to_run, html("attempts", columns=joined(cards)), html("aside", text=_LEGEND)]


def _what_ran(page: RunPage, attempt: Attempt) -> list[Markup]:
    html = page.html
    started = html("copyable", text=pasteable(_command_line(attempt)))
    assignment = attempt.assignment
    parts = []
    if assignment:
        parts.append(html("purpose", text=assignment.purpose))
    if assignment and assignment.command:
        parts.append(html("copyable", text=pasteable(assignment.command)))
        parts.append(_tests_given(page, assignment))
        parts.append(page.fold("How it was started", html("started_by_run", command=started)))
    elif attempt.planned and not assignment:  # an earlier release has made the report
        parts.append(html("started_by_run", command=started))
    else:
        parts.append(started)
    if attempt.random_seed is not None:
        parts.append(html("aside", text=f"pytest-randomly's seed was {attempt.random_seed}."))
    if attempt.masked:
        parts.append(html("aside", text=_MASKED))
    return parts


def _command_line(attempt: Attempt) -> str:
    """Return the command that started an attempt's pytest."""
    parts = [attempt.program or SCRIPT, *map(shlex.quote, attempt.args)]
    if attempt.hash_seed is not None:
        parts.insert(0, f"PYTHONHASHSEED={attempt.hash_seed}")
    return " ".join(parts)


def _tests_given(page: RunPage, assignment: Assignment) -> Markup:
    """Return a fold with the first of the tests that `run` chose."""
    count = assignment.test_count or 0
    items: list[str] = [page.html("code", text=test) for test in assignment.first_tests]
    if count > len(items):
        items.append(f"and {count - len(items):,} more")
    return page.fold(f"Its {count_of(count, 'test')}", page.html.bullets(items))
