"""Words the answer of `history show`, whose parts the page shows too."""

from __future__ import annotations

import shlex
from typing import Literal, NamedTuple

from ...model.text import count_of
from ...render import words
from ...render.style import one_line
from ..flakiness import FlakyTeardown
from ..priorities import FailedRun, Story, in_rootdir
from ..timeline import short_commit
from .phrases import MARKS_LEGEND, duration, rate, status, title_of

_IF_IT_DOES_NOT_SHOW = (
    "If that run is green, download the report folder of one of the failed runs, put it in the "
    "rootdir as sentinel-reports, and search from there."
)


class StoryLine(NamedTuple):
    """One labelled part of a story."""

    label: str
    text: str
    kind: Literal["words", "marks", "lines", "command"] = "words"
    """Marks are `FailureRecord.recent`. Lines keep their breaks, and a command can be copied."""


def story_lines(story: Story) -> list[StoryLine]:
    """Return the parts of a story that go below its name."""
    record = story.record
    cost = f"{count_of(story.failed_builds, 'failed build')}, {duration(story.seconds_lost)}"
    if story.failed_builds < record.failures:
        cost += " (without retries that passed, older bugs and branches' own bugs)"
    # A flaky test may well have been so before it first failed.
    start = "broken by" if record.since_commit else "first failed"
    latest = f"latest runs of {record.branch}" if record.branch else "latest runs"
    lines = [
        StoryLine("status", status(record)),
        StoryLine("failed in", rate(record)),
        StoryLine(latest, record.recent, "marks"),
        StoryLine("cost", cost),
        StoryLine("owner", story.owner or ""),
        StoryLine(start, _when_and_where(story.began)),
        StoryLine("to blame", story.suspect or ""),
        StoryLine("stack", story.stack or "", "lines"),
        StoryLine("failures", _ways_of_failing(story), "lines"),
        StoryLine("failed runs", _failed_runs(story), "lines"),
        StoryLine("next", story.command or "", "command"),
    ]
    if isinstance(record, FlakyTeardown):
        lines.append(StoryLine("else", _IF_IT_DOES_NOT_SHOW))
        lines.append(StoryLine("then", _bisect_command(record), "command"))
    return [line for line in lines if line.text]


def story_text(story: Story) -> str:
    """Return a story for a terminal."""
    lines = [one_line(title_of(story.record))]
    for part in story_lines(story):
        if part.kind == "lines":
            lines.append(f"  {part.label}:")
            lines += [f"    {one_line(line)}" for line in part.text.split("\n")]
        elif part.kind == "marks":
            lines.append(f"  {part.label}: {part.text}  (oldest first: {MARKS_LEGEND})")
        else:
            lines.append(f"  {part.label}: {one_line(part.text)}")
    return "\n".join(lines)


def _bisect_command(record: FlakyTeardown) -> str:
    command = shlex.join(["teardown-sentinel", "bisect", "--finding", record.signature])
    return in_rootdir(record, command)


def _ways_of_failing(story: Story) -> str:
    lines = [f"{count} x {one_line(way) or 'no message'}" for way, count in story.distinct.items()]
    others = story.record.failures - sum(story.distinct.values())
    if others:
        lines.append(f"and {others:,} more in other ways")
    return "\n".join(lines)


def _failed_runs(story: Story) -> str:
    lines = []
    earlier = story.record.failures - len(story.failed_runs)
    if earlier:
        lines.append(f"{earlier:,} earlier ones, and then:")
    for run in story.failed_runs:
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
