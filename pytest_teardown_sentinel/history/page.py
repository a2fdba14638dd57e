"""Makes the page of `history html`, from the fragments in history.html and the script beside it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..model.text import clip, count_of
from ..render import words
from ..render.html import Fragments, Markup, asset, joined
from . import text
from .alerts import Alerts
from .flakiness import FlakyTeardown, FlakyTest
from .priorities import Priority, Story, prioritise
from .timeline import CommitOutcome, JobRow

_HERE = Path(__file__).parent
#: A browser is slow with more rows in a table. The filter adds the other tests when they match.
_MOST_ROWS = 300
_MOST_ALERTS = 100
_MOST_PRIORITIES = 10
_MOST_COMPANIONS = 50
_MOST_OWNERS = 3
_LONGEST_NAME = 300
_LONGEST_TOOLTIP = 200
#: As much of a commit's hash as heads a column of the grid.
_COMMIT_HEADING_LENGTH = 7
_RECORD_HEADINGS = ("Status", "Failed, with 95% interval", "Recent runs", "Last seen", "Jobs")
#: Turns the marks of `FailureRecord.recent` into those of the legend.
_RECENT_SIGNS = str.maketrans({".": "·", "F": "✖", "f": "▲"})
_LEGEND = "✖ failed, ▲ failed and then passed, · passed"


class _StoryRow(NamedTuple):
    """A row of a table, whose name unfolds to a story."""

    name: str
    story: str
    cells: list[str]


def render(
    grid: dict[str, JobRow], commits: Sequence[str], alerts: Alerts, stories: Sequence[Story]
) -> str:
    """Return the history as one HTML page that needs no other file."""
    html = Fragments("common.html", str(_HERE / "history.html"))
    tests = [_record_row(story) for story in stories if isinstance(story.record, FlakyTest)]
    faults = [_record_row(story) for story in stories if isinstance(story.record, FlakyTeardown)]
    fault_headings = ["Fault", *_RECORD_HEADINGS, "Culprit"]
    test_headings = ["Test", *_RECORD_HEADINGS]
    tally = (
        f"{count_of(len(grid), 'job')}; {count_of(len(tests), 'test')} and "
        f"{count_of(len(faults), 'teardown signature')} with failures"
    )
    tone = "bad" if alerts.failing else "good"
    script = asset(str(_HERE / "history.js"))
    content = [
        html("top", tone=tone, headline=text.alert_headline(alerts), tally=tally),
        html.section("Fix first", [_priority_table(html, stories)]),
        html.section("Alerts", _alert_cards(html, alerts)),
        html.section("Jobs by commit", _job_grid(html, grid, commits)),
        html.section("Teardown failures", _record_table(html, "teardown", fault_headings, faults)),
        html.section("Tests that have failed", _record_table(html, "tests", test_headings, tests)),
        html.data("more-tests", [[row.name, row.story, *row.cells] for row in tests[_MOST_ROWS:]]),
    ]
    return html.page("History", content, style=asset(str(_HERE / "history.css")), script=script)


# Tables of stories


def _priority_table(html: Fragments, stories: Sequence[Story]) -> Markup:
    priorities = prioritise(stories)[:_MOST_PRIORITIES]
    rows = [_row_markup(html, _priority_row(priority)) for priority in priorities]
    headings = ["Fault", "Failed builds", "Time lost", "Status", "Owners"]
    return html.table("Fix first", headings, rows)


def _priority_row(priority: Priority) -> _StoryRow:
    """Return the row for tests that fail together. The first of them stands for all."""
    first, *companions = priority.stories
    name = clip(first.name, _LONGEST_NAME)
    if companions:
        name += f" and {len(companions):,} more that fail with it"
    lines = text.story(first)
    lines += [f"with it: {story.name}" for story in companions[:_MOST_COMPANIONS]]
    owners = dict.fromkeys(story.owner for story in priority.stories if story.owner)
    cells = [
        f"{priority.failed_builds:,}",
        text.duration(priority.seconds_lost),
        first.record.status,
        words.some(list(owners), _MOST_OWNERS),
    ]
    return _StoryRow(name, "\n".join(lines), cells)


def _record_table(
    html: Fragments, element_id: str, headings: list[str], rows: list[_StoryRow]
) -> list[Markup]:
    """Return a table of the first rows and its legend, or nothing if there are none."""
    if not rows:
        return []
    shown = [_row_markup(html, row) for row in rows[:_MOST_ROWS]]
    legend = f"Oldest run first: {_LEGEND}."
    if len(rows) > _MOST_ROWS:
        legend += f" The filter also searches {len(rows) - _MOST_ROWS:,} more."
    table = html.table(element_id, headings, shown)
    return [html("records", id=element_id, table=table), html("aside", text=legend)]


def _record_row(story: Story) -> _StoryRow:
    record = story.record
    cells = [
        text.status(record),
        text.rate(record),
        record.recent.translate(_RECENT_SIGNS),
        text.day_of(record.last_seen),
        text.some_jobs(record),
    ]
    if isinstance(record, FlakyTeardown):
        cells.append(record.culprit or "unknown")
    return _StoryRow(clip(story.name, _LONGEST_NAME), "\n".join(text.story(story)), cells)


def _row_markup(html: Fragments, row: _StoryRow) -> Markup:
    name = html("story", name=row.name, text=row.story)
    cells = joined(html("cell", text=cell) for cell in row.cells)
    return html("row", name=name, cells=cells)


# Jobs


def _alert_cards(html: Fragments, alerts: Alerts) -> list[Markup]:
    cards = []
    for title, entries in text.alert_sections(alerts).items():
        shown = entries[:_MOST_ALERTS]
        if len(entries) > _MOST_ALERTS:
            shown.append(f"and {len(entries) - _MOST_ALERTS:,} more")
        tone = "bad" if title == text.FAILING_TITLE else "iffy"
        cards.append(html("alerts", tone=tone, title=title, items=html.bullets(shown)))
    return cards


def _job_grid(html: Fragments, grid: dict[str, JobRow], commits: Sequence[str]) -> list[Markup]:
    """Return the table of each job's outcome on each commit and its legend, or nothing."""
    if not grid:
        return []

    def most_failures_first(job: str) -> tuple[int, str]:
        failed = [outcome for outcome in grid[job].values() if outcome.failed]
        return -len(failed), job

    rows = []
    for job in sorted(grid, key=most_failures_first):
        cells = joined(_outcome_cell(html, grid[job].get(commit)) for commit in commits)
        rows.append(html("row", name=job, cells=cells))
    commit_headings = [html("commit", text=commit[:_COMMIT_HEADING_LENGTH]) for commit in commits]
    table = html.table("Jobs by commit", ["Job", *commit_headings], rows)
    legend = f"Oldest commit first: {_LEGEND}, ○ pending, skipped or cancelled."
    return [html("grid", table=table), html("aside", text=legend)]


def _outcome_cell(html: Fragments, outcome: CommitOutcome | None) -> Markup:
    """Return the cell for one job on one commit. A failure links to its run."""
    if outcome is None:
        return html("cell", text="")
    if outcome.failed is None:
        return html("mark", tone="quiet", title="no outcome", sign="○")
    if outcome.flaked:
        return html("mark", tone="iffy", title="failed, then passed", sign="▲")
    if not outcome.failed:
        return html("mark", tone="good", title="passed", sign="·")

    run = outcome.failed_runs[0]
    title = clip(run.failures[0].name, _LONGEST_TOOLTIP) if run.failures else "failed"
    sign = "✖"
    # The URL comes from an ingested file, so it could be "javascript:...".
    if run.url and run.url.startswith(("https://", "http://")):
        sign = html("link", url=run.url, text=sign)
    return html("mark", tone="bad", title=title, sign=sign)
