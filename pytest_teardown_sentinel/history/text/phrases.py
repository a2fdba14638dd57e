"""Words the facts that several of the history's answers give."""

from __future__ import annotations

from collections.abc import Callable

from ...model.text import count_of
from ...render import words
from ..flakiness import FailureRecord, FlakyTeardown, FlakyTest, address_of
from ..timeline import Onset, short_commit

#: Sets a user's text off from ours, as Markdown's backticks do. For plain text it is `str`.
Quote = Callable[[str], str]

#: Explains `FailureRecord.recent`.
MARKS_LEGEND = "F failed, f failed and then passed, . passed"
#: What to do about a history without runs.
NO_RUNS = (
    "There are no test results to show. After a run of `pytest -p teardown_sentinel`, add it with:"
)
FIRST_COMMAND = "teardown-sentinel history ingest sentinel-reports"
_STATUS_WORDS = {
    "broken": "broken",
    "flaky": "flaky",
    "new": "newly failing",
    "once": "failed once",
    "fixed": "fixed",
}
_MOST_JOBS_OF_A_RECORD = 3
#: From this many seconds on, a duration is shown in minutes.
_MINUTES_FROM = 90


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


def since(onset: Onset, quote: Quote = str) -> str:
    """Return a phrase such as "since 4c87c8e1f0". It names no commit alone that may be innocent."""
    first = quote(short_commit(onset.first_failed_commit or ""))
    if onset.since_commit:
        return f"since {first}"
    if onset.last_passed_commit is None:
        return f"as far back as it has run ({first})"
    if onset.last_passed_commit == onset.first_failed_commit:
        return f"though {first} passed before, so look outside the code"
    return f"since a commit after {quote(short_commit(onset.last_passed_commit))}, up to {first}"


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
