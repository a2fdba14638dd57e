"""Draws the table of the tests that need attention, with a filter that can find each of them.

A browser takes many seconds to lay out 20,000 rows. So only the first are in the table, and
report.js brings in those that the filter asks for. It gets them as finished HTML, cut into pieces
so that what rows have in common is stored once. Without scripts, a plain list names the rest.
"""

from __future__ import annotations

import functools
import itertools
import re
from collections import Counter
from collections.abc import Sequence

from ...model import subcommands
from ...model.layout import MAIN
from ...model.nodeids import without_group
from ...model.report import Case, Execution
from ...model.text import count_of, first_line
from .. import words
from ..style import one_line
from . import Markup, joined
from .finding_cards import diagnosis_rows
from .run_page import SIGNS, RunPage, tone_of

_FIRST_ROWS = 200
#: In characters.
_LONGEST_MESSAGE = 200
#: Of all tracebacks together. Past it, a row has only the first line of each message.
_ROOM_FOR_TRACEBACKS = 6_000_000
#: Splits HTML into stretches of tags and the texts between them.
_TAGS = r"((?:<[^>]*>)+)"
_NOT_ASKED = "`diagnose` has not been run on it"
_NOT_COLLECTED = "pytest could not collect it, so there is no test to run"
_NONE_DIAGNOSED = (
    "None of these has a diagnosis, because `diagnose` has not been run. Open a row for its "
    "command, or let CI do it with `teardown-sentinel run --investigate SECONDS`."
)


class CaseTable:
    """The table for one run."""

    def __init__(self, page: RunPage) -> None:
        report = page.report
        self._page = page
        self._html = page.html
        self._labels = words.attempt_labels(report)
        self._order_dependent = report.order_dependent_tests()
        self._reasons = words.reasons_for_no_diagnosis(report)
        self._diagnoses = {without_group(found.test): found for found in report.diagnoses}
        self._precedents = {found.subject: found.summary for found in report.history}
        self._culprits = {
            without_group(finding.victim or ""): finding
            for finding in report.findings
            if finding.kind == "order-dependence" and finding.culprit
        }
        self._entries: dict[str, list[str]] = {}
        for entry in report.quarantine:
            lines = self._entries.setdefault(without_group(entry.test or ""), [])
            lines.append(words.entry_terms(entry))
        self._was_searched = bool(self._diagnoses or self._reasons or self._culprits)
        self._room = _ROOM_FOR_TRACEBACKS
        self._tracebacks: set[str] = set()
        # Thousands of rows have these in common, and making them for each would take seconds.
        self._attempt_line = functools.cache(self._make_attempt_line)
        self._prose = functools.cache(page.prose)

    def parts(self, tests: Sequence[Case]) -> list[Markup]:
        """Return the filter, the table, and the rows that are not in it at first."""
        html = self._html
        results = [words.final_result(test, self._order_dependent) for test in tests]
        rows = [self._row(test, result) for test, result in zip(tests, results, strict=True)]
        options = [
            html("option", result=result, count=f"{count:,}")
            for result, count in Counter(results).items()
        ]
        parts = []
        if not self._was_searched and any(test.has_failed for test in tests):
            parts.append(html("aside", text=self._page.prose(_NONE_DIAGNOSED)))
        table = html(
            "cases",
            id=f"{self._page.id}-cases",
            invocation=f"invocation {self._page.number} ({self._page.report.verdict})",
            options=joined(options),
            rows=joined(rows[:_FIRST_ROWS]),
            without_scripts=self._plain_list(tests[_FIRST_ROWS:], results[_FIRST_ROWS:]),
            data=html.data(f"{self._page.id}-rows", _script_data(tests, results, rows)),
        )
        return [*parts, table]

    def _plain_list(self, tests: Sequence[Case], results: Sequence[str]) -> Markup:
        """Return the names of the tests beyond the table, for a browser that runs no scripts."""
        if not tests:
            return Markup()
        lines = [
            f"{result}: {one_line(test.nodeid)}"
            for test, result in zip(tests, results, strict=True)
        ]
        return self._html(
            "without_scripts",
            shown=_FIRST_ROWS,
            rest=count_of(len(tests), "more test"),
            file=self._page.report_file,
            lines="\n".join(lines),
        )

    def _row(self, test: Case, result: str) -> Markup:
        tone = tone_of(test.outcome)
        return self._html(
            "case",
            tone=tone,
            sign=SIGNS[tone],
            result=result,
            name=test.nodeid,
            attempts=joined(self._attempts(test)),
            more=self._details(test),
        )

    def _label(self, number: int) -> str:
        """Return what an attempt was, as in "2. retry alone"."""
        if 0 < number <= len(self._labels):
            return f"{number}. {self._labels[number - 1]}"
        return f"{number}."

    def _attempts(self, test: Case) -> list[Markup]:
        """Return a line for each attempt in which a test ran, with each of its outcomes there."""
        lines = []
        by_attempt = itertools.groupby(test.attempts, lambda execution: execution.attempt)
        for number, executions in by_attempt:
            outcomes = tuple(_outcome_word(execution) for execution in executions)
            lines.append(self._attempt_line(number, outcomes))
        return lines

    def _make_attempt_line(self, number: int, outcomes: tuple[str, ...]) -> Markup:
        parts: list[str] = []
        for word, alike in itertools.groupby(outcomes):
            if parts:
                parts.append(", then ")
            parts.append(self._outcome(word, times=len(list(alike))))
        return self._html("attempt_line", label=self._label(number), outcomes=joined(parts))

    def _outcome(self, word: str, *, times: int) -> Markup:
        tone = tone_of(word)
        text = "failed, in quarantine" if word == "quarantined" else word
        if times > 1:
            text += f" {times:,} times"
        return self._html("outcome", tone=tone, sign=SIGNS[tone], outcome=text)

    def _details(self, test: Case) -> Markup:
        """Return what is known of a test's cause, and a fold with its failures."""
        page = self._page
        if test.unfinished:
            return page.facts([("why", f"{words.why_no_result(test).capitalize()}.")])
        if not test.failures:
            return Markup()
        cause, details = self._cause(test)
        rows = [("quarantine", line) for line in self._entries.get(without_group(test.nodeid), ())]
        rows.append(("history", self._precedents.get(test.nodeid, "")))
        if self._was_searched:
            rows.insert(0, ("cause", cause))
        else:
            details.insert(0, ("cause", cause))
        title = first_line(words.last_failure(test), _LONGEST_MESSAGE) or "Details"
        panel = self._html("panel", content=joined([*self._failures(test), page.facts(details)]))
        return joined([page.facts(rows), page.fold(title, panel)])

    def _cause(self, test: Case) -> tuple[str, list[tuple[str, str]]]:
        """Return a sentence on why a test fails, or why nobody knows, and the lines below it."""
        page = self._page
        plain_id = without_group(test.nodeid)
        diagnosis = self._diagnoses.get(plain_id)
        finding = self._culprits.get(plain_id)
        if diagnosis and (diagnosis.is_conclusive or not finding):
            cause = diagnosis.cause.capitalize() if diagnosis.is_conclusive else "Not found"
            return f"{cause}. {diagnosis.summary}", diagnosis_rows(page, [diagnosis])
        if finding and finding.culprit:
            details: list[tuple[str, str]] = [("fix", page.prose(finding.advice))]
            if finding.command:
                details.append(("repeat", page.command(finding.command)))
            return f"It fails after {words.culprit_name(finding.culprit)}.", details
        if all(failure.phase == "collect" for failure in test.failures):
            return f"Not diagnosed, because {_NOT_COLLECTED}.", []
        reason = self._reasons.get(plain_id, _NOT_ASKED)
        command = subcommands.diagnose_test(test.nodeid, reports=page.own_folder)
        sentence = self._prose(f"Not diagnosed, because {reason}.")
        return sentence, [("next", page.command(command))]

    def _place(self, failure: Execution) -> str:
        """Say where a failure happened, as in "1. first run (setup, gw0)"."""
        worker = None if failure.process == MAIN else failure.process
        return f"{self._label(failure.attempt)} ({words.join_known(', ', failure.phase, worker)})"

    def _failures(self, test: Case) -> list[Markup]:
        """Return each distinct traceback of a test, under the attempts that had it."""
        by_text: dict[str, list[Execution]] = {}
        for failure in test.failures:
            by_text.setdefault(failure.text or failure.message, []).append(failure)
        parts = []
        for text, failures in by_text.items():
            places = [self._place(failure) for failure in failures]
            remark = ""
            if not self._makes_room_for(text):
                text = first_line(failures[0].message, _LONGEST_MESSAGE)
                remark = f"The page has no room for the rest. See {self._page.report_file}."
            elif not failures[0].text:
                remark = "No traceback was recorded."
            title = "; ".join(dict.fromkeys(places))
            parts.append(self._html("failure", title=title, text=text, remark=remark))
        return parts

    def _makes_room_for(self, text: str) -> bool:
        """Return True if a traceback fits on the page. One that is there already takes no room."""
        if len(text) <= _LONGEST_MESSAGE or text in self._tracebacks:
            return True
        if len(text) > self._room:
            return False
        self._room -= len(text)
        self._tracebacks.add(text)
        return True


def _outcome_word(execution: Execution) -> str:
    if execution.quarantined:
        return "quarantined"
    if execution.xfail:
        return "xfailed"
    return execution.outcome


def _script_data(
    tests: Sequence[Case], results: Sequence[str], rows: Sequence[Markup]
) -> dict[str, object]:
    """Return what report.js needs: each test's name and result, and the rows beyond the first.

    Each of those rows is a list of indexes into "pieces".
    """
    numbers: dict[str, int] = {}
    later_rows = []
    for row in rows[_FIRST_ROWS:]:
        pieces = [piece for piece in re.split(_TAGS, row) if piece]
        for piece in pieces:
            numbers.setdefault(piece, len(numbers))
        later_rows.append([numbers[piece] for piece in pieces])
    return {
        "names": [test.nodeid for test in tests],
        "results": results,
        "pieces": list(numbers),
        "laterRows": later_rows,
    }
