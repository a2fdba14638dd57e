"""The history's answers, for a terminal and as Markdown."""

from __future__ import annotations

from collections.abc import Callable

from ..model.text import count_of
from ..render import markdown, words
from ..render.style import Style
from .alerts import Alerts
from .flakiness import Flakiness, Record
from .priorities import FailedRun, Story
from .triage import Triage

_CATEGORY_COLOURS = {"new": "red", "unknown": "red"}


def rate(record: Record) -> str:
    interval = f"{record.rate_low * 100:.0f}-{record.rate_high:.0%}"
    return f"{record.failures:,} of {count_of(record.runs, 'run')}, {interval}"


def status(record: Record) -> str:
    return record.status + (f" since {record.since_commit[:10]}" if record.since_commit else "")


def flaky(result: Flakiness, style: Style, limit: int) -> str:
    sections: dict[str, list[tuple[Record, str, str | None]]] = {
        "Teardown failures": [
            (one, one.summary, f"{one.signature}; culprit: {one.culprit or 'unknown'}")
            for one in result.teardown
        ],
        "Tests": [
            (one, f"{one.path}/{one.nodeid}".lstrip("/"), one.message) for one in result.tests
        ],
    }
    lines = []
    for title, entries in sections.items():
        lines += [style.paint(title, "bold")] if entries else []
        for record, name, detail in entries[:limit]:
            seen = f"{record.first_seen[:10]} to {record.last_seen[:10]}"
            lines += style.wrap(name, "  ")
            lines += style.wrap(f"{status(record)}: {rate(record)}  {record.recent}", "    ")
            lines += style.wrap(f"seen {seen} in {words.some(record.jobs, 3)}", "    ")
            lines += style.wrap(detail, "    ") if detail else []
        if len(entries) > limit:
            lines.append(f"  ... and {len(entries) - limit:,} more; raise --limit to see them")
    return "\n".join(lines) or "No test or teardown has failed in this history."


def alert_sections(alerts: Alerts, code: Callable[[str], str]) -> dict[str, list[str]]:
    """`code` sets off users' text. With a commit to compare with, old flapping is no news."""
    grouped = {job for group in alerts.groups for job in group.jobs}
    failing = [
        f"{len(group.jobs)} jobs since {code(group.since_commit[:10])}, all with "
        f"{code(group.signature)}: {words.some([code(job) for job in group.jobs], 10)}"
        for group in alerts.groups
    ] + [
        f"{code(one.job)} since {code(one.since_commit[:10])} ({count_of(one.commits, 'commit')})"
        + (f": {code(one.signature)}" if one.signature else "")
        + " (one crash that moves between stacks)" * one.moved
        for one in alerts.failing
        if one.job not in grouped
    ]
    sections = {
        "Started failing": [code(job) for job in alerts.started],
        "Stopped failing": [code(job) for job in alerts.stopped],
        "Failing": failing,
        "Flapping": [
            f"{code(one.job)} failed on {one.failures} of {count_of(one.commits, 'commit')}"
            for one in alerts.flapping
            if one.new
        ],
        "Gone: failing when last seen, and no longer run": [code(job) for job in alerts.gone],
    }
    return {title: entries for title, entries in sections.items() if entries}


def alert_headline(alerts: Alerts, code: Callable[[str], str]) -> str:
    jobs = (
        count_of(len(alerts.failing), "job keeps", "jobs keep")
        if alerts.failing
        else "No job keeps"
    )
    branch = f" of {code(alerts.branch)}" if alerts.branch else ""
    return f"{jobs} failing in the last {count_of(alerts.commits, 'commit')}{branch}"


def alerts_text(alerts: Alerts, style: Style) -> str:
    lines = style.wrap(alert_headline(alerts, str) + ".")
    for title, entries in alert_sections(alerts, str).items():
        lines += ["", style.paint(title, "bold")]
        lines += [line for entry in entries for line in style.wrap(entry, "  ", "    ")]
    return "\n".join(lines)


def alerts_markdown(alerts: Alerts) -> str:
    """Within the 65,536 characters of a GitHub comment."""
    lines = [f"## {alert_headline(alerts, markdown.code)}"]
    for title, entries in alert_sections(alerts, markdown.code).items():
        lines += ["", f"### {title}", ""]
        room = 12_000
        for index, entry in enumerate(entries):
            if (room := room - len(entry) - 3) < 0:
                lines.append(f"- and {len(entries) - index:,} more")
                break
            lines.append(f"- {entry}")
    return "\n".join(lines)


def minutes(seconds: float) -> str:
    return f"{seconds / 60:,.0f} min" if seconds >= 90 else f"{seconds:.0f} s"


def story(told: Story) -> list[str]:
    """All but its name."""

    def when(run: FailedRun) -> str:
        commit = (run.commit or "")[:10]
        return " ".join(filter(None, (run.time[:16], commit, run.branch, run.job)))

    record = told.record
    return [
        f"{status(record)}: {rate(record)}; oldest first: {record.recent}",
        f"cost: {count_of(told.failed_builds, 'failed build')}, {minutes(told.seconds_lost)}",
        *([f"owner: {told.owner}"] if told.owner else ()),
        f"began: {when(told.began)}",
        "failures:",
        *(f"  {count} x {how}" for how, count in told.distinct.items()),
        "latest runs that it failed in:",
        *(f"  {when(run)}" + ", then passed" * run.recovered for run in told.failed_runs),
        f"next: {told.command}",
    ]


def _triage_headline(result: Triage) -> str:
    if not result.failures:
        return f"No job has failed on {result.commit[:10]}."
    open_questions = sum(one.category in ("new", "unknown") for one in result.failures)
    failed = count_of(len(result.failures), "job")
    return f"{failed} failed on {result.commit[:10]}; {open_questions} may be its doing."


def triage_markdown(result: Triage) -> str:
    items = (
        f"- **{one.category}** {markdown.code(one.job)}: {markdown.text(one.reason)}"
        for one in result.failures[:100]
    )
    return "\n".join([f"## {markdown.text(_triage_headline(result))}", "", *items])


def triage(result: Triage, style: Style) -> str:
    lines = style.wrap(_triage_headline(result))
    for one in result.failures:
        first, *rest = style.wrap(one.job, f"{one.category:<13}")
        colour = _CATEGORY_COLOURS.get(one.category, "yellow")
        lines += ["", style.paint(first[:13], colour, "bold") + first[13:], *rest]
        lines += style.wrap(one.reason, " " * 13)
    return "\n".join(lines)
