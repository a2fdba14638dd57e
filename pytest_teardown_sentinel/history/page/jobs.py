"""Makes the page's part about CI jobs: the alerts, and each job's outcome on each commit."""

from __future__ import annotations

from collections.abc import Sequence

from ...model.text import clip
from ...render.html import Fragments, Markup, joined
from ..alerts import Alerts
from ..text.alerts import FAILING_TITLE, RECOVERED_TITLE, RED_TITLE, alert_sections
from ..timeline import CommitOutcome, JobRow
from .faults import LEGEND

_LONGEST_TOOLTIP = 200
#: As much of a commit's hash as heads a column of the grid.
_COMMIT_HEADING_LENGTH = 7
_TONES = {FAILING_TITLE: "bad", RED_TITLE: "bad", RECOVERED_TITLE: "good"}


def alert_cards(html: Fragments, alerts: Alerts) -> list[Markup]:
    """Return a card for each kind of alert that there is."""
    cards = []
    for title, entries in alert_sections(alerts).items():
        tone = _TONES.get(title, "iffy")
        cards.append(html("alerts", tone=tone, title=title, items=html.bullets(entries)))
    return cards


def grid(
    html: Fragments, rows_by_job: dict[str, JobRow], commits: Sequence[str], *, total: int
) -> list[Markup]:
    """Return the table of each job's outcome on each commit and its legend, or nothing.

    `total` is the number of commits that the branch has in the history.
    """
    if not rows_by_job:
        return []

    def most_failures_first(job: str) -> tuple[int, str]:
        failed = [outcome for outcome in rows_by_job[job].values() if outcome.failed]
        return -len(failed), job

    rows = []
    for job in sorted(rows_by_job, key=most_failures_first):
        cells = joined(_outcome_cell(html, rows_by_job[job].get(commit)) for commit in commits)
        rows.append(html("row", name=job, cells=cells))
    commit_headings = [html("commit", text=commit[:_COMMIT_HEADING_LENGTH]) for commit in commits]
    table = html.table("Jobs by commit", ["Job", *commit_headings], rows)
    legend = f"Oldest commit first: {LEGEND}, ○ pending, skipped or cancelled."
    if total > len(commits):
        legend += f" These are the last {len(commits):,} of {total:,} commits; --window shows more."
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
