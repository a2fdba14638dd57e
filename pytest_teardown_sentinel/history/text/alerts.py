"""Words the answer of `history alerts`, whose sections the page shows too."""

from __future__ import annotations

from ...model.text import count_of
from ...render import markdown, words
from ...render.style import Style
from ..alerts import Alerts, FlappingJob, RecoveredJob, SharedBreakage
from ..job_failures import FailingJob
from ..timeline import short_commit
from .phrases import Quote, since

#: The titles of the sections for `Alerts.failing`, `Alerts.red` and `Alerts.recovered`.
FAILING_TITLE = "Failing"
RED_TITLE = "Failed last time"
RECOVERED_TITLE = "Recovered"
_MOST_JOBS_OF_A_GROUP = 10
#: Five sections of this many characters, which is as many as there can be, fit
#: into the 65,536 of a GitHub comment.
_LONGEST_MARKDOWN_SECTION = 12_000


def alerts_text(alerts: Alerts, style: Style) -> str:
    """Return the alerts for a terminal."""
    lines = style.wrap(alert_headline(alerts) + ".")
    for title, entries in alert_sections(alerts).items():
        lines += ["", style.paint(title, "bold")]
        for entry in entries:
            lines += style.wrap(entry, "  ", "    ")
    return "\n".join(lines)


def alerts_markdown(alerts: Alerts) -> str:
    """Return the alerts as Markdown that fits into a GitHub comment."""
    lines = [f"## {alert_headline(alerts, markdown.code)}"]
    for title, entries in alert_sections(alerts, markdown.code).items():
        lines += ["", f"### {title}", ""]
        length = 0
        for shown, entry in enumerate(entries):
            line = f"- {entry}"
            length += len(line) + len("\n")
            if length > _LONGEST_MARKDOWN_SECTION:
                lines.append(f"- and {len(entries) - shown:,} more")
                break
            lines.append(line)
    return "\n".join(lines)


def alert_headline(alerts: Alerts, quote: Quote = str) -> str:
    """Return a phrase such as "2 jobs keep failing in the last 50 commits of main"."""
    of_branch = f" of {quote(alerts.branch)}" if alerts.branch else ""
    if not alerts.commits:
        return f"The history has no run of a commit{of_branch}"
    period = f"in the last {count_of(alerts.commits, 'commit')}{of_branch}"
    if alerts.failing:
        headline = f"{count_of(len(alerts.failing), 'job keeps', 'jobs keep')} failing {period}"
        if alerts.red and not alerts.since:
            headline += f", and {len(alerts.red):,} more failed last time"
        return headline
    if alerts.red and not alerts.since:
        on_branch = f" on {quote(alerts.branch)}" if alerts.branch else ""
        return f"{count_of(len(alerts.red), 'job')} failed last time{on_branch}"
    return f"No job keeps failing {period}"


def alert_sections(alerts: Alerts, quote: Quote = str) -> dict[str, list[str]]:
    """Return the entries of each section that has any, by its title."""
    failing = []
    grouped_jobs = set()
    for group in alerts.groups:
        failing.append(_shared_breakage_entry(group, quote))
        grouped_jobs.update(group.jobs)
    for job in alerts.failing:
        if job.job not in grouped_jobs:
            failing.append(_failing_entry(job, quote))

    flapping = []
    red_jobs = {job.job for job in alerts.red}
    for flapper in alerts.flapping:
        if flapper.new:  # with a commit to compare with, old flapping is no news
            flapping.append(_flapping_entry(flapper, quote, is_red=flapper.job in red_jobs))

    red = []
    recovered = []
    if not alerts.since:  # then the question is what has changed, and one red run is no change
        flappers = {flapper.job for flapper in alerts.flapping}
        red = [_red_entry(job, quote) for job in alerts.red if job.job not in flappers]
        recovered = [_recovered_entry(job, quote) for job in alerts.recovered]

    sections = {
        "Started failing": [quote(job) for job in alerts.started],
        "Stopped failing": [quote(job) for job in alerts.stopped],
        FAILING_TITLE: failing,
        RED_TITLE: red,
        "Flapping": flapping,
        RECOVERED_TITLE: recovered,
        "Gone: failing when last seen, and no longer run": [quote(job) for job in alerts.gone],
    }
    return {title: entries for title, entries in sections.items() if entries}


def _shared_breakage_entry(group: SharedBreakage, quote: Quote) -> str:
    jobs = words.some([quote(job) for job in group.jobs], _MOST_JOBS_OF_A_GROUP)
    return (
        f"{len(group.jobs)} jobs {since(group, quote)}, all with {quote(group.signature)}: {jobs}"
    )


def _failing_entry(failing: FailingJob, quote: Quote) -> str:
    entry = f"{quote(failing.job)}, red for {count_of(failing.commits, 'commit')}"
    if failing.signature and failing.persists:
        entry += f": {quote(failing.signature)} {since(failing, quote)}"
    else:
        entry += f" {since(failing, quote)}"
        if failing.signature:
            entry += f", most recently with {quote(failing.signature)}"
    if failing.moved:
        entry += " (one crash that moves between stacks)"
    return entry


def _flapping_entry(flapper: FlappingJob, quote: Quote, *, is_red: bool) -> str:
    commits = count_of(flapper.commits, "commit")
    entry = f"{quote(flapper.job)} failed or needed a retry on {flapper.failures} of {commits}"
    if is_red:
        entry += ", and is red now"
    return entry


def _red_entry(failing: FailingJob, quote: Quote) -> str:
    if failing.signature:
        return f"{quote(failing.job)}: {quote(failing.signature)}"
    return quote(failing.job)


def _recovered_entry(recovered: RecoveredJob, quote: Quote) -> str:
    commit = quote(short_commit(recovered.commit))
    streak = count_of(recovered.failed_commits, "red commit")
    return f"{quote(recovered.job)} passed again on {commit}, after {streak}"
