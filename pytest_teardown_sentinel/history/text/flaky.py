"""Words the answer of `history flaky`."""

from __future__ import annotations

from collections.abc import Sequence

from ...model.text import count_of
from ...render.style import Style
from ..flakiness import Flakiness, FlakyTeardown, FlakyTest
from .phrases import FIRST_COMMAND, MARKS_LEGEND, NO_RUNS, day_of, rate, some_jobs, status, title_of


def flaky_text(result: Flakiness, style: Style, limit: int) -> str:
    """Return the worst `limit` teardown failures and as many tests, for a terminal."""
    lines = _section("Teardown failures", result.teardown, style, limit)
    lines += _section("Tests", result.tests, style, limit)
    if lines:
        return "\n".join([*lines, "", *style.wrap(f"Latest runs, oldest first: {MARKS_LEGEND}.")])
    if result.index.runs:
        return f"Nothing has failed in the history's {count_of(len(result.index.runs), 'run')}."
    return "\n".join([*style.wrap(NO_RUNS), f"  {FIRST_COMMAND}"])


def _section(
    title: str, records: Sequence[FlakyTest | FlakyTeardown], style: Style, limit: int
) -> list[str]:
    if not records:
        return []
    lines = [style.paint(title, "bold")]
    for record in records[:limit]:
        lines += _record_lines(record, style)
    if len(records) > limit:
        lines.append(f"  ... and {len(records) - limit:,} more; raise --limit to see them")
    return lines


def _record_lines(record: FlakyTest | FlakyTeardown, style: Style) -> list[str]:
    if isinstance(record, FlakyTest):
        detail = record.message
    else:
        detail = f"{record.signature}; to blame: {record.culprit or 'unknown'}"
    period = f"{day_of(record.first_seen)} to {day_of(record.last_seen)}"
    lines = style.wrap(title_of(record), "  ")
    lines += style.wrap(f"{status(record)}; failed {rate(record)}  {record.recent}", "    ")
    lines += style.wrap(f"seen {period} in job {some_jobs(record)}", "    ")
    if detail:
        lines += style.wrap(detail, "    ")
    return lines
