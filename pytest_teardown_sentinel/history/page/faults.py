"""Makes the page's tables of tests and teardowns, and the data from which its script tells more."""

from __future__ import annotations

from collections.abc import Sequence
from urllib.parse import quote

from ...model.text import clip, count_of
from ...render import words
from ...render.html import Fragments, Markup, joined
from ...render.style import one_line, visible
from ..flakiness import FlakyTeardown, address_of
from ..priorities import Priority, Story
from ..text import phrases
from ..text.show import story_lines

LEGEND = "✖ failed, ▲ failed and then passed, · passed"
#: Turns the marks of `FailureRecord.recent` into those of the legend.
_SIGNS = str.maketrans({".": "·", "F": "✖", "f": "▲"})
#: A browser is slow with many more rows in a table. The script adds the others when asked.
_FIRST_ROWS = 100
_MOST_PRIORITIES = 10
_MOST_COMPANIONS = 50
_MOST_OWNERS = 3
_LONGEST_NAME = 300
_HEADINGS = ("Status", "Failed in", "Latest runs", "Last failed", "Jobs")


def priority_table(html: Fragments, priorities: Sequence[Priority]) -> list[Markup]:
    """Return the table of what to fix first, or nothing if there is nothing to fix."""
    rows = [_priority_row(html, priority) for priority in priorities[:_MOST_PRIORITIES]]
    table = html.table("Fix first", ["Fault", "Status", "Cost", "Owners"], rows)
    if not table:
        return []
    parts = [html("priorities", table=table)]
    if len(priorities) > _MOST_PRIORITIES:
        remark = (
            f"These are the costliest {_MOST_PRIORITIES} of {len(priorities):,}. All are below."
        )
        parts.append(html("aside", text=remark))
    return parts


def _priority_row(html: Fragments, priority: Priority) -> Markup:
    """Return the row for tests that fail together. The first of them stands for all."""
    first, *companions = priority.stories
    name: list[object] = [_link(html, first)]
    if companions:
        verb = "fails" if len(companions) == 1 else "fail"
        name.append(f" and {count_of(len(companions), 'test')} that {verb} with it")
    owners = dict.fromkeys(story.owner for story in priority.stories if story.owner)
    builds = count_of(priority.failed_builds, "failed build")
    cells = [
        phrases.status(first.record),
        f"{builds}, {phrases.duration(priority.seconds_lost)}",
        words.some(list(owners), _MOST_OWNERS),
    ]
    return _row(html, joined(name), cells)


def record_table(html: Fragments, element_id: str, stories: Sequence[Story]) -> list[Markup]:
    """Return a table of the first stories and its legend, or nothing if there are none."""
    if not stories:
        return []
    headings = ["Test", *_HEADINGS]
    if isinstance(stories[0].record, FlakyTeardown):
        headings = ["Fault", *_HEADINGS, "To blame"]
    rows = [_row(html, _link(html, story), _cells(story)) for story in stories[:_FIRST_ROWS]]
    table = html(
        "records",
        id=element_id,
        step=_FIRST_ROWS,
        table=html.table(element_id, headings, rows),
        count=f"{len(rows):,} of {len(stories):,} shown.",
        legend=LEGEND,
    )
    return [table]


def script_data(stories: Sequence[Story], priorities: Sequence[Priority]) -> list[object]:
    """Return what history.js needs of each story: [address, title, cells, parts]."""
    groups = {priority.stories[0].together: priority.stories for priority in priorities}
    data: list[object] = []
    for story in stories:
        parts = []
        for label, content, kind in story_lines(story):
            shown = content.translate(_SIGNS) if kind == "marks" else visible(content)
            parts.append([label, shown, kind])
        group = groups.get(story.together, [])
        if len(group) > 1 and group[0] is story:
            parts.append(["fails with it", _companions(group[1:]), "lines"])
        cells = [visible(cell) for cell in _cells(story)]
        data.append([_address(story), one_line(phrases.title_of(story.record)), cells, parts])
    return data


def _companions(stories: Sequence[Story]) -> str:
    names = [one_line(phrases.title_of(story.record)) for story in stories[:_MOST_COMPANIONS]]
    if len(stories) > _MOST_COMPANIONS:
        names.append(f"and {len(stories) - _MOST_COMPANIONS:,} more")
    return "\n".join(names)


def _cells(story: Story) -> list[str]:
    record = story.record
    cells = [
        phrases.status(record),
        phrases.rate(record),
        record.recent.translate(_SIGNS),
        phrases.day_of(record.last_seen),
        phrases.some_jobs(record),
    ]
    if isinstance(record, FlakyTeardown):
        cells.append(record.culprit or "unknown")
    return cells


def _address(story: Story) -> str:
    return one_line(address_of(story.record))


def _link(html: Fragments, story: Story) -> Markup:
    title = clip(one_line(phrases.title_of(story.record)), _LONGEST_NAME)
    return html("link", url=f"#show={quote(_address(story), safe='')}", text=title)


def _row(html: Fragments, name: Markup, cells: Sequence[str]) -> Markup:
    return html("row", name=name, cells=joined(html("cell", text=cell) for cell in cells))
