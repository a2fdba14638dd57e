"""pytest's parsed options, and what each kind means for a run that is to be repeated."""

from __future__ import annotations

from collections.abc import Iterable

from .structs import Struct


class Option(Struct):
    """One option of the command line, as pytest's own parser read it."""

    dest: str
    words: list[str]


SELECTING = (
    *("keyword", "markexpr", "deselect", "ignore", "ignore_glob", "pyargs", "maxfail"),
    *("lf", "failedfirst", "newfirst", "last_failed_no_failures", "cacheclear"),
    *("stepwise", "stepwise_skip", "stepwise_reset"),
    *("splits", "group", "shard_id", "num_shards", "store_durations"),
)
DISTRIBUTING = ("numprocesses", "maxprocesses", "dist", "distload", "tx", "maxworkerrestart")
#: Each names a file or folder that a run overwrites.
WRITING = {
    "xmlpath": "--junitxml",
    "log_file": "--log-file",
    "htmlpath": "--html",
    "report_log": "--report-log",
    "json_report_file": "--json-report-file",
    "basetemp": "--basetemp",
    "debug": "--debug",
}
#: What turns each off again, where the project's configuration has turned it on.
UNDOING = {
    "cov_source": "--no-cov",
    "numprocesses": "-n0",
    "reruns": "--reruns=0",
    "sentinel_quarantine": "--sentinel-quarantine=off",
}
RETRYING = ("reruns", "reruns_delay", "force_reruns", "retries", "retry_delay")
_SHOWING = ("verbose", "color", "tbstyle", "reportchars", "durations", "showlocals", "plugins")


def conditions(options: Iterable[Option]) -> set[tuple[str, ...]]:
    """The options that may decide whether a fault shows in the tests that do run."""
    neutral = {*SELECTING, *DISTRIBUTING, *WRITING, *RETRYING, *_SHOWING, "cov_append"}
    own = (one for one in options if one.dest not in neutral)
    return {tuple(one.words) for one in own if not one.dest.startswith("sentinel_")}


def contradict(one: Iterable[Option], other: Iterable[Option]) -> bool:
    """Whether both set some such option, each in its own way."""
    shared = {option.dest for option in one} & {option.dest for option in other}
    first, second = ([o for o in options if o.dest in shared] for options in (one, other))
    return conditions(first) != conditions(second)
