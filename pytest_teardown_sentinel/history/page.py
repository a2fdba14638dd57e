"""The page of `history html`."""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..model.text import clip, count_of
from ..render import words
from ..render.html import Fragments, Markup, asset, joined
from ..render.style import visible
from . import text
from .alerts import Alerts
from .flakiness import FlakyTest, Record
from .priorities import Story, prioritise
from .timeline import Cell

_HERE = Path(__file__).parent
_MOST_ROWS = 300
_MOST_ALERTS = 100
_MOST_PRIORITIES = 10
_HEADINGS = ("Status", "Failed, with 95% interval", "Recent runs", "Last seen", "Jobs")
_RECENT = str.maketrans({".": "·", "F": "✖", "f": "▲"})
_LEGEND = "✖ failed, ▲ failed and then passed, · passed"


def render(
    grid: dict[str, dict[str, Cell]],
    commits: Sequence[str],
    alerts: Alerts,
    stories: Sequence[Story],
) -> str:
    html = Fragments("common.html", str(_HERE / "history.html"))
    tests, teardown = [], []
    for story in stories:
        row = [clip(story.name, 300), "\n".join(text.story(story)), *_cells(story.record)]
        if isinstance(story.record, FlakyTest):
            tests.append(row)
        else:
            teardown.append([*row, story.record.culprit or "unknown"])
    script = asset(str(_HERE / "history.js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    rest = [list(map(visible, row)) for row in tests[_MOST_ROWS:]]
    counts = (
        count_of(len(grid), "job"),
        count_of(len(tests), "test"),
        count_of(len(teardown), "teardown signature"),
    )
    content = [
        html(
            "top",
            tone="bad" if alerts.failing else "good",
            headline=text.alert_headline(alerts, str),
            tally="{}; {} and {} with failures".format(*counts),
        ),
        html.section("Fix first", _priorities(html, stories)),
        html.section("Alerts", _alerts(html, alerts)),
        html.section("Jobs by commit", _grid(html, grid, commits)),
        html.section(
            "Teardown failures",
            _records(html, "teardown", ["Fault", *_HEADINGS, "Culprit"], teardown),
        ),
        html.section(
            "Tests that have failed", _records(html, "tests", ["Test", *_HEADINGS], tests)
        ),
        html("script", data=Markup(json.dumps(rest).replace("<", "\\u003c")), script=script),
    ]
    return html(
        "page",
        title="History - teardown-sentinel",
        style=asset("page.css"),
        scripts=f"'sha256-{digest}'",
        content=joined(content),
    )


def _priorities(html: Fragments, stories: Sequence[Story]) -> Iterator[Markup]:
    rows = []
    for priority in prioritise(stories)[:_MOST_PRIORITIES]:
        first, *others = priority.stories
        lines = [*text.story(first), *(f"with it: {one.name}" for one in others[:50])]
        name = clip(first.name, 300) + f" and {len(others):,} more that fail with it" * bool(others)
        owners = words.some(list(dict.fromkeys(o.owner for o in priority.stories if o.owner)), 3)
        cost = f"{priority.failed_builds:,}", text.minutes(priority.seconds_lost)
        rows.append(_row(html, [name, "\n".join(lines), *cost, first.record.status, owners]))
    headings = ["Fault", "Failed builds", "Time lost", "Status", "Owners"]
    yield html.table("Fix first", headings, rows)


def _row(html: Fragments, row: list[str]) -> Markup:
    name, story, *cells = row
    told = html("story", name=name, text=story)
    return html("row", name=told, cells=joined(html("cell", text=text) for text in cells))


def _cells(record: Record) -> list[str]:
    return [
        text.status(record),
        text.rate(record),
        record.recent.translate(_RECENT),
        record.last_seen[:10],
        words.some(record.jobs, 3),
    ]


def _records(
    html: Fragments, name: str, headings: list[str], rows: list[list[str]]
) -> Iterator[Markup]:
    if rows:
        shown = (_row(html, row) for row in rows[:_MOST_ROWS])
        yield html("records", id=name, table=html.table(name, headings, shown))
        hidden = len(rows) - _MOST_ROWS
        more = f" The filter also searches {hidden:,} more." if hidden > 0 else ""
        yield html("aside", text=f"Oldest run first: {_LEGEND}.{more}")


def _alerts(html: Fragments, alerts: Alerts) -> Iterator[Markup]:
    for title, entries in text.alert_sections(alerts, str).items():
        more = [f"and {len(entries) - _MOST_ALERTS:,} more"] if len(entries) > _MOST_ALERTS else []
        items = html.bullets([*entries[:_MOST_ALERTS], *more])
        yield html("alerts", tone="bad" if title == "Failing" else "iffy", title=title, items=items)


def _grid(
    html: Fragments, grid: dict[str, dict[str, Cell]], commits: Sequence[str]
) -> Iterator[Markup]:
    def trouble(job: str) -> tuple[int, str]:
        return -sum(bool(cell.failed) for cell in grid[job].values()), job

    rows = (
        html(
            "row", name=job, cells=joined(_mark(html, grid[job].get(commit)) for commit in commits)
        )
        for job in sorted(grid, key=trouble)
    )
    headings = ["Job", *(html("commit", text=commit[:7]) for commit in commits)]
    if table := html.table("Jobs by commit", headings, rows):
        yield html("grid", table=table)
        yield html(
            "aside", text=f"Oldest commit first: {_LEGEND}, ○ pending, skipped or cancelled."
        )


def _mark(html: Fragments, cell: Cell | None) -> Markup:
    if cell is None:
        return html("cell", text="")
    if cell.failed is None:
        return html("mark", tone="quiet", title="no outcome", sign="○")
    if not cell.failed:
        tone, title, sign = (
            ("iffy", "failed, then passed", "▲") if cell.flaked else ("good", "passed", "·")
        )
        return html("mark", tone=tone, title=title, sign=sign)
    run = cell.failures[0]
    why = clip(run.failures[0].name, 200) if run.failures else "failed"
    linked = run.url and run.url.startswith(("https://", "http://"))
    return html(
        "mark", tone="bad", title=why, sign=html("link", url=run.url, text="✖") if linked else "✖"
    )
