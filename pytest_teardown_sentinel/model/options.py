"""pytest's parsed options, grouped by what they mean for a run that is to be repeated.

Options are known here by their `dest`, the name under which pytest's parser stores them.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from .structs import Struct


class Option(Struct):
    """One option of the command line, as pytest's own parser read it."""

    dest: str
    words: list[str]


#: These choose which tests run.
SELECTING = (
    "keyword",
    "markexpr",
    "deselect",
    "ignore",
    "ignore_glob",
    "pyargs",
    "maxfail",
    # By the results in pytest's cache.
    "lf",
    "failedfirst",
    "newfirst",
    "last_failed_no_failures",
    "cacheclear",
    "stepwise",
    "stepwise_skip",
    "stepwise_reset",
    # pytest-split's and pytest-shard's.
    "splits",
    "group",
    "shard_id",
    "num_shards",
    "store_durations",
)
#: These share the tests out among xdist's workers.
DISTRIBUTING = ("numprocesses", "maxprocesses", "dist", "distload", "tx", "maxworkerrestart")
#: These name a file or folder that a run overwrites. The values are their flags.
WRITING = {
    "xmlpath": "--junitxml",
    "log_file": "--log-file",
    "htmlpath": "--html",
    "report_log": "--report-log",
    "json_report_file": "--json-report-file",
    "basetemp": "--basetemp",
    "debug": "--debug",
}
#: The argument that turns each of these off again, where the project's configuration turned it on.
UNDOING = {
    "cov_source": "--no-cov",
    "numprocesses": "-n0",
    "reruns": "--reruns=0",
    "sentinel_quarantine": "--sentinel-quarantine=off",
}
#: These make a plugin run a failed test again.
RETRYING = ("reruns", "reruns_delay", "force_reruns", "retries", "retry_delay")
#: These change only what pytest prints, or which plugins it loads.
_SHOWING = ("verbose", "color", "tbstyle", "reportchars", "durations", "showlocals", "plugins")
_NEUTRAL = {*SELECTING, *DISTRIBUTING, *WRITING, *RETRYING, *_SHOWING, "cov_append"}


def conditions(options: Iterable[Option]) -> set[tuple[str, ...]]:
    """Return the words of each option that may decide whether a test that runs shows a fault.

    Any option that we do not know may, such as a project's own `--backend=old`.
    """
    found = set()
    for option in options:
        if option.dest not in _NEUTRAL and not option.dest.startswith("sentinel_"):
            found.add(tuple(option.words))
    return found


def contradict(first: Sequence[Option], second: Sequence[Option]) -> bool:
    """Return True if two command lines both set one of their `conditions`, but differently."""
    shared = {option.dest for option in first} & {option.dest for option in second}
    in_first = conditions(option for option in first if option.dest in shared)
    in_second = conditions(option for option in second if option.dest in shared)
    return in_first != in_second
