"""Words the history's answers, for a terminal and as Markdown."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..model.text import count_of
from ..render import markdown, words
from ..render.style import Style
from .alerts import Alerts, FailingJob, SharedBreakage
from .flakiness import FailureRecord, Flakiness, FlakyTeardown, FlakyTest
from .priorities import FailedRun, Story
from .timeline import short_commit
from .triage import Triage

#: Sets a user's text off from ours, as Markdown's backticks do. For plain text it is `str`.
_Quote = Callable[[str], str]

#: The title of the section for `Alerts.failing`.
FAILING_TITLE = "Failing"
_MOST_JOBS_OF_A_RECORD = 3
_MOST_JOBS_OF_A_GROUP = 10
#: Five sections of this many characters fit into the 65,536 of a GitHub comment.
_LONGEST_MARKDOWN_SECTION = 12_000
_MOST_TRIAGED_IN_MARKDOWN = 100
#: The categories of failure that may be a commit's own doing.
_UNEXCUSED = ("new", "unknown")
#: The longest category, and a space.
_CATEGORY_WIDTH = len("broken-trunk ")
#: From this many seconds on, a duration is shown in minutes.
_MINUTES_FROM = 90


# Pieces


def rate(record: FailureRecord) -> str:
    """Return a phrase such as "4 of 10 runs, 17-69%"."""
    interval = f"{record.rate_low * 100:.0f}-{record.rate_high:.0%}"
    return f"{record.failures:,} of {count_of(record.runs, 'run')}, {interval}"


def status(record: FailureRecord) -> str:
    """Return a phrase such as "flaky" or "broken since 4c87c8e1f0"."""
    if record.since_commit:
        return f"{record.status} since {short_commit(record.since_commit)}"
    return record.status


def some_jobs(record: FailureRecord) -> str:
    """Return the first few of the suites in which it has failed."""
    return words.some(record.jobs, _MOST_JOBS_OF_A_RECORD)


def duration(seconds: float) -> str:
    """Return a phrase such as "45 s" or "12 min"."""
    if seconds >= _MINUTES_FROM:
        return f"{seconds / 60:,.0f} min"
    return f"{seconds:.0f} s"


def day_of(time: str) -> str:
    """Return the date of a time from `format_time`."""
    return time.partition("T")[0]


# `history flaky`


def flaky(result: Flakiness, style: Style, limit: int) -> str:
    """Return the worst `limit` teardown failures and as many tests, for a terminal."""
    lines = _flaky_section("Teardown failures", result.teardown, style, limit)
    lines += _flaky_section("Tests", result.tests, style, limit)
    return "\n".join(lines) or "No test or teardown has failed in this history."


def _flaky_section(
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
        name = f"{record.path}/{record.nodeid}".lstrip("/")
        detail = record.message
    else:
        name = record.summary
        detail = f"{record.signature}; culprit: {record.culprit or 'unknown'}"
    period = f"{day_of(record.first_seen)} to {day_of(record.last_seen)}"
    lines = style.wrap(name, "  ")
    lines += style.wrap(f"{status(record)}: {rate(record)}  {record.recent}", "    ")
    lines += style.wrap(f"seen {period} in {some_jobs(record)}", "    ")
    if detail:
        lines += style.wrap(detail, "    ")
    return lines


# `history show`


def story(told: Story) -> list[str]:
    """Return the lines of a story that go below its name."""
    record = told.record
    lines = [
        f"{status(record)}: {rate(record)}; oldest first: {record.recent}",
        f"cost: {count_of(told.failed_builds, 'failed build')}, {duration(told.seconds_lost)}",
    ]
    if told.owner:
        lines.append(f"owner: {told.owner}")
    lines.append(f"began: {_when_and_where(told.began)}")
    lines.append("failures:")
    for failure, count in told.distinct.items():
        lines.append(f"  {count} x {failure}")
    lines.append("latest runs that it failed in:")
    for run in told.failed_runs:
        ending = ", then passed" if run.recovered else ""
        lines.append(f"  {_when_and_where(run)}{ending}")
    lines.append(f"next: {told.command}")
    return lines


def _when_and_where(run: FailedRun) -> str:
    without_seconds = run.time.rpartition(":")[0]
    parts = [without_seconds, short_commit(run.commit or ""), run.branch, run.job]
    return " ".join(part for part in parts if part)


# `history alerts`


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


def alert_headline(alerts: Alerts, quote: _Quote = str) -> str:
    """Return a phrase such as "2 jobs keep failing in the last 50 commits of main"."""
    subject = "No job keeps"
    if alerts.failing:
        subject = count_of(len(alerts.failing), "job keeps", "jobs keep")
    headline = f"{subject} failing in the last {count_of(alerts.commits, 'commit')}"
    if alerts.branch:
        headline += f" of {quote(alerts.branch)}"
    return headline


def alert_sections(alerts: Alerts, quote: _Quote = str) -> dict[str, list[str]]:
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
    for flapper in alerts.flapping:
        if flapper.new:  # with a commit to compare with, old flapping is no news
            commits = count_of(flapper.commits, "commit")
            flapping.append(f"{quote(flapper.job)} failed on {flapper.failures} of {commits}")

    sections = {
        "Started failing": [quote(job) for job in alerts.started],
        "Stopped failing": [quote(job) for job in alerts.stopped],
        FAILING_TITLE: failing,
        "Flapping": flapping,
        "Gone: failing when last seen, and no longer run": [quote(job) for job in alerts.gone],
    }
    return {title: entries for title, entries in sections.items() if entries}


def _shared_breakage_entry(group: SharedBreakage, quote: _Quote) -> str:
    since = quote(short_commit(group.since_commit))
    jobs = words.some([quote(job) for job in group.jobs], _MOST_JOBS_OF_A_GROUP)
    return f"{len(group.jobs)} jobs since {since}, all with {quote(group.signature)}: {jobs}"


def _failing_entry(failing: FailingJob, quote: _Quote) -> str:
    since = quote(short_commit(failing.since_commit))
    entry = f"{quote(failing.job)} since {since} ({count_of(failing.commits, 'commit')})"
    if failing.signature:
        entry += f": {quote(failing.signature)}"
    if failing.moved:
        entry += " (one crash that moves between stacks)"
    return entry


# `history triage`


def triage(result: Triage, style: Style) -> str:
    """Return each failed job with its category and reason, for a terminal."""
    lines = style.wrap(_triage_headline(result))
    for failure in result.failures:
        label = failure.category.ljust(_CATEGORY_WIDTH)
        colour = "red" if failure.category in _UNEXCUSED else "yellow"
        # Wrap before painting, since a colour's escape codes would count towards the width.
        first, *rest = style.wrap(failure.job, label)
        painted = style.paint(first[:_CATEGORY_WIDTH], colour, "bold") + first[_CATEGORY_WIDTH:]
        lines += ["", painted, *rest]
        lines += style.wrap(failure.reason, " " * _CATEGORY_WIDTH)
    return "\n".join(lines)


def triage_markdown(result: Triage) -> str:
    """Return each failed job with its category and reason, as Markdown."""
    lines = [f"## {markdown.text(_triage_headline(result))}", ""]
    for failure in result.failures[:_MOST_TRIAGED_IN_MARKDOWN]:
        job = markdown.code(failure.job)
        lines.append(f"- **{failure.category}** {job}: {markdown.text(failure.reason)}")
    return "\n".join(lines)


def _triage_headline(result: Triage) -> str:
    commit = short_commit(result.commit)
    if not result.failures:
        return f"No job has failed on {commit}."
    unexcused = [failure for failure in result.failures if failure.category in _UNEXCUSED]
    failed = count_of(len(result.failures), "job")
    return f"{failed} failed on {commit}; {len(unexcused)} may be its doing."
