"""What to run."""

from __future__ import annotations

from .structs import Struct, field

#: Holds the path of a folder with `FILE` in it. A file, so that any number of ids fit.
VARIABLE = "TEARDOWN_SENTINEL_PLAN"
FILE = "plan.json"
#: Beside it, pytest writes the path of the run's own folder here.
RECEIPT = "receipt"
#: And here an experiment writes what it has seen, as one JSON list of strings a line.
EVIDENCE = "evidence"


class Plan(Struct, kw_only=True):
    """One start of pytest. The user's arguments stay as they are, and the rest overrides them."""

    args: list[str]
    cwd: str | None = None
    rootdir: str | None = None
    """pytest's, if it is known. An isolated run gets a view of the repository that holds it."""
    replay: bool = False
    """Repeat a run: serially unless a field below says otherwise, and leaving its files alone."""
    attempt: int = 1
    """Which one of its run it is. The logs of a later one get this number."""
    worker: str | None = None
    """Run in one xdist worker of this name."""
    distributed: bool = False
    """Keep the user's workers."""
    to_the_end: bool = False
    """Ignore -x and --maxfail."""
    tests: list[str] | None = None
    """The ids to run, in this order. None for all that the arguments select."""
    files: list[str] | None = None
    """Collect only these."""
    collect_only: bool = False
    environment: list[str] = field(default_factory=list)
    """NAME=VALUE"""
    seed: int | None = None
    """pytest-randomly's."""
    previous: str | None = None
    """The id of the run that this one retries."""
    job: str | None = None
    """See `RunInfo.job`. Under tox, only the command that starts pytest can tell it."""
    isolated: bool = False
    """An experiment: it has no terminal, and what it writes in the checkout is thrown away."""
    pause: float = 0.0
    """Seconds to wait after the tests, in place of some that are left out."""
    victim_last: bool = False
    """The pause then comes before the last test."""
    exit_timeout: float | None = None
    teardown_timeout: float | None = None
    test_timeout: float | None = None
    spent: float = 0.0
    """Seconds of --sentinel-deadline that earlier attempts have used."""
    time_limit: float | None = None
    """Seconds after which an isolated run is ended, and is inconclusive."""
