"""Words the history's answers, for a terminal and as Markdown."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from ..model.text import count_of
from ..render import markdown, words
from ..render.style import Style, one_line
from .alerts import Alerts, RecoveredJob, SharedBreakage
from .flakiness import FailureRecord, Flakiness, FlakyTeardown, FlakyTest
from .job_failures import FailingJob
from .priorities import FailedRun, Story
from .timeline import Onset, short_commit
from .triage import Triage

#: Sets a user's text off from ours, as Markdown's backticks do. For plain text it is `str`.
_Quote = Callable[[str], str]

#: The titles of the sections for `Alerts.failing`, `Alerts.red` and `Alerts.recovered`.
FAILING_TITLE = "Failing"
RED_TITLE = "Failed last time"
RECOVERED_TITLE = "Recovered"
#: Explains `FailureRecord.recent`.
_MARKS = "F failed, f failed and then passed, . passed"
#: What to do about a history without runs.
NO_RUNS = "The history has no runs yet. After a run of `pytest -p teardown_sentinel`, add it with:"
FIRST_COMMAND = "teardown-sentinel history ingest sentinel-reports"
_STATUS_WORDS = {
    "broken": "broken",
    "flaky": "flaky",
    "new": "newly failing",
    "once": "failed once",
    "fixed": "fixed",
}
_IF_IT_DOES_NOT_SHOW = (
    "If that run is green, download the report folder of one of the failed runs, put it in the "
    "rootdir as sentinel-reports, and search from there."
)
_MOST_JOBS_OF_A_RECORD = 3
_MOST_JOBS_OF_A_GROUP = 10
#: Five sections of this many characters, which is as many as there can be, fit
#: into the 65,536 of a GitHub comment.
_LONGEST_MARKDOWN_SECTION = 12_000
_MOST_TRIAGED_IN_MARKDOWN = 100
#: The longest category, and a space.
_CATEGORY_WIDTH = len("broken-trunk ")
#: From this many seconds on, a duration is shown in minutes.
_MINUTES_FROM = 90


# Pieces


def rate(record: FailureRecord) -> str:
    """Return a phrase such as "4 of 10 runs (likely rate 17-69%)"."""
    interval = f"{record.rate_low * 100:.0f}-{record.rate_high:.0%}"
    return f"{record.failures:,} of {count_of(record.runs, 'run')} (likely rate {interval})"


def status(record: FailureRecord) -> str:
    """Return a phrase such as "flaky" or "broken on main since 4c87c8e1f0"."""
    phrase = _STATUS_WORDS[record.status]
    if record.edited:
        phrase += " with uncommitted edits"
    elif record.branch:
        phrase += f" on {record.branch}"
    if record.first_failed_commit:
        phrase += f" {since(record)}"
    if record.gone:
        phrase += ", but no longer run"
    return phrase


def since(onset: Onset, quote: _Quote = str) -> str:
    """Return a phrase such as "since 4c87c8e1f0". It names no commit alone that may be innocent."""
    first = quote(short_commit(onset.first_failed_commit or ""))
    if onset.since_commit:
        return f"since {first}"
    if onset.last_passed_commit is None:
        return f"as far back as it has run ({first})"
    if onset.last_passed_commit == onset.first_failed_commit:
        return f"though {first} passed before, so look outside the code"
    return f"since a commit after {quote(short_commit(onset.last_passed_commit))}, up to {first}"


def address_of(record: FlakyTest | FlakyTeardown) -> str:
    """Return the text that names one record, for `history show` and in the page's address."""
    name = record.nodeid if isinstance(record, FlakyTest) else record.signature
    return f"{record.path}/{name}" if record.path else name


def title_of(record: FlakyTest | FlakyTeardown) -> str:
    """Return a test's id from the repository's top, or a fault's summary."""
    return address_of(record) if isinstance(record, FlakyTest) else record.summary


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
    if lines:
        return "\n".join([*lines, "", *style.wrap(f"Latest runs, oldest first: {_MARKS}.")])
    if result.index.runs:
        return f"Nothing has failed in the history's {count_of(len(result.index.runs), 'run')}."
    return "\n".join([*style.wrap(NO_RUNS), f"  {FIRST_COMMAND}"])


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


# `history show`


class StoryLine(NamedTuple):
    """One labelled part of a story."""

    label: str
    text: str
    kind: Literal["words", "marks", "lines", "command"] = "words"
    """Marks are `FailureRecord.recent`. Lines keep their breaks, and a command can be copied."""


def story_lines(told: Story) -> list[StoryLine]:
    """Return the parts of a story that go below its name."""
    record = told.record
    cost = f"{count_of(told.failed_builds, 'failed build')}, {duration(told.seconds_lost)}"
    # A flaky test may well have been so before it first failed.
    start = "broken by" if record.since_commit else "first failed"
    latest = f"latest runs of {record.branch}" if record.branch else "latest runs"
    if told.failed_builds < record.failures:
        cost += " (without retries that passed, older bugs and branches' own bugs)"
    lines = [
        StoryLine("status", status(record)),
        StoryLine("failed in", rate(record)),
        StoryLine(latest, record.recent, "marks"),
        StoryLine("cost", cost),
        StoryLine("owner", told.owner or ""),
        StoryLine(start, _when_and_where(told.began)),
        StoryLine("to blame", told.suspect or ""),
        StoryLine("stack", told.stack or "", "lines"),
        StoryLine("failures", _ways_of_failing(told), "lines"),
        StoryLine("failed runs", _failed_runs(told), "lines"),
        StoryLine("next", told.command or "", "command"),
    ]
    if isinstance(record, FlakyTeardown):
        lines.append(StoryLine("else", _IF_IT_DOES_NOT_SHOW))
        lines.append(StoryLine("then", _bisect_command(record), "command"))
    return [line for line in lines if line.text]


def story(told: Story) -> list[str]:
    """Return a story for a terminal."""
    lines = [one_line(title_of(told.record))]
    for part in story_lines(told):
        if part.kind == "lines":
            lines.append(f"  {part.label}:")
            lines += [f"    {one_line(line)}" for line in part.text.split("\n")]
        elif part.kind == "marks":
            lines.append(f"  {part.label}: {part.text}  (oldest first: {_MARKS})")
        else:
            lines.append(f"  {part.label}: {one_line(part.text)}")
    return lines


def _bisect_command(record: FlakyTeardown) -> str:
    command = shlex.join(["teardown-sentinel", "bisect", "--finding", record.signature])
    return f"cd {shlex.quote(record.path)} && {command}" if record.path else command


def _ways_of_failing(told: Story) -> str:
    lines = [f"{count} x {one_line(way) or 'no message'}" for way, count in told.distinct.items()]
    others = told.record.failures - sum(told.distinct.values())
    if others:
        lines.append(f"and {others:,} more in other ways")
    return "\n".join(lines)


def _failed_runs(told: Story) -> str:
    lines = []
    earlier = told.record.failures - len(told.failed_runs)
    if earlier:
        lines.append(f"{earlier:,} earlier ones, and then:")
    for run in told.failed_runs:
        ending = ", then passed" if run.recovered else ""
        lines.append(one_line(_when_and_where(run)) + ending)
    return "\n".join(lines)


def _when_and_where(run: FailedRun) -> str:
    without_seconds = run.time.rpartition(":")[0].replace("T", " ")
    parts = [f"{without_seconds} UTC", short_commit(run.commit or ""), run.branch, run.job]
    if run.ci_run:
        parts.append(f"CI run {run.ci_run}")
    if run.edited:
        parts.append("with uncommitted edits")
    return words.join_known(", ", *parts)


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
    red_jobs = {job.job for job in alerts.red}
    for flapper in alerts.flapping:
        if flapper.new:  # with a commit to compare with, old flapping is no news
            commits = count_of(flapper.commits, "commit")
            entry = (
                f"{quote(flapper.job)} failed or needed a retry on {flapper.failures} of {commits}"
            )
            flapping.append(entry + (", and is red now" if flapper.job in red_jobs else ""))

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


def _shared_breakage_entry(group: SharedBreakage, quote: _Quote) -> str:
    jobs = words.some([quote(job) for job in group.jobs], _MOST_JOBS_OF_A_GROUP)
    return (
        f"{len(group.jobs)} jobs {since(group, quote)}, all with {quote(group.signature)}: {jobs}"
    )


def _failing_entry(failing: FailingJob, quote: _Quote) -> str:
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


def _red_entry(failing: FailingJob, quote: _Quote) -> str:
    if failing.signature:
        return f"{quote(failing.job)}: {quote(failing.signature)}"
    return quote(failing.job)


def _recovered_entry(recovered: RecoveredJob, quote: _Quote) -> str:
    commit = quote(short_commit(recovered.commit))
    streak = count_of(recovered.failed_commits, "red commit")
    return f"{quote(recovered.job)} passed again on {commit}, after {streak}"


# `history triage`


def triage(result: Triage, style: Style) -> str:
    """Return each failed job with its category and reason, for a terminal."""
    lines = style.wrap(_triage_headline(result))
    for failure in result.failures:
        label = failure.category.ljust(_CATEGORY_WIDTH)
        colour = "yellow" if failure.excused else "red"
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
    if len(result.failures) > _MOST_TRIAGED_IN_MARKDOWN:
        lines.append(f"- and {len(result.failures) - _MOST_TRIAGED_IN_MARKDOWN:,} more")
    return "\n".join(lines)


def _triage_headline(result: Triage) -> str:
    commit = short_commit(result.commit)
    if not result.failures:
        return f"No job has failed on {commit}."
    unexcused = [failure for failure in result.failures if not failure.excused]
    failed = count_of(len(result.failures), "job")
    if not unexcused:
        return f"{failed} failed on {commit}, and nothing points to the commit as the cause."
    return f"{failed} failed on {commit}; the commit may have caused {len(unexcused)}."
