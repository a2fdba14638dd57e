"""Makes the page of `history html`, from the fragments, the style and the script beside it.

`jobs` makes the part about CI jobs, and `faults` the part about tests and teardowns.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ...model.text import count_of
from ...render.html import Fragments, Markup, asset
from ..alerts import Alerts
from ..flakiness import FlakyTest
from ..priorities import Priority, Story, prioritise
from ..text.alerts import alert_headline
from ..text.phrases import FIRST_COMMAND, NO_RUNS
from ..timeline import JobRow
from . import faults, jobs

_HERE = Path(__file__).parent


@dataclass(kw_only=True)
class HistoryContent:
    """All that the page shows."""

    run_count: int
    grid: dict[str, JobRow]
    commits: Sequence[str]
    """All of the branch's. The grid has the last `alerts.commits` of them."""
    alerts: Alerts
    stories: Sequence[Story]
    functions: Sequence[str]
    """See `Store.functions`."""


def render(content: HistoryContent) -> str:
    """Return the history as one HTML page that needs no other file."""
    html = Fragments("common.html", str(_HERE / "history.html"))
    style = asset(str(_HERE / "history.css"))
    if not content.run_count:
        command = html("copyable", text=FIRST_COMMAND)
        empty = html("empty", advice=NO_RUNS, command=command)
        return html.page("History", [empty], style=style, script="")

    priorities = prioritise(content.stories, content.alerts.branch)
    tests = [story for story in content.stories if isinstance(story.record, FlakyTest)]
    teardowns = [story for story in content.stories if not isinstance(story.record, FlakyTest)]
    shown_commits = content.commits[len(content.commits) - content.alerts.commits :]
    grid = jobs.grid(html, content.grid, shown_commits, total=len(content.commits))
    parts = [
        _top(html, content, priorities),
        html.section("Fix first", faults.priority_table(html, priorities)),
        html.section("Alerts", jobs.alert_cards(html, content.alerts)),
        html.section("Jobs by commit", grid),
        html.section("Crashes, hangs and leaks", faults.record_table(html, "teardown", teardowns)),
        html.section("Tests that have failed", faults.record_table(html, "tests", tests)),
        html("story", legend=faults.LEGEND),
        html.data("teardown-data", faults.script_data(teardowns, priorities)),
        html.data("tests-data", faults.script_data(tests, priorities)),
        html.data("functions", list(content.functions)),
    ]
    return html.page("History", parts, style=style, script=asset(str(_HERE / "history.js")))


def _top(html: Fragments, content: HistoryContent, priorities: Sequence[Priority]) -> Markup:
    """Return the headline and the filter. It is green only if nothing needs attention."""
    alerts = content.alerts
    if alerts.failing or alerts.red:
        tone = "bad"
    elif alerts.flapping or priorities:
        tone = "iffy"
    else:
        tone = "good" if alerts.commits else "quiet"
    tally = f"The history has {count_of(content.run_count, 'run')}."
    if priorities:
        tally = f"{count_of(len(priorities), 'fault')} to fix. {tally}"
    return html("top", tone=tone, headline=alert_headline(alerts), tally=tally)
