"""How a command of ours tells the pytest that it starts what to run.

The command writes a `Plan` into a scratch folder, and names that folder in `VARIABLE`. The plugin
reads it from there. A file is used, and not arguments, so that any number of node ids fit.
"""

from __future__ import annotations

from .structs import Struct

VARIABLE = "TEARDOWN_SENTINEL_PLAN"
#: The plan itself, in the scratch folder.
FILE = "plan.json"
#: Beside it, pytest writes the path of its attempt's folder into this file.
RECEIPT = "receipt"
#: Beside it too is the folder that holds each `tmp_path` of an isolated run.
BASETEMP = "tmp"
#: And into this one an experiment writes what it has seen, as one JSON list of strings a line.
EVIDENCE = "evidence"


class Plan(Struct, kw_only=True):
    """One start of pytest. The user's arguments stay as they are, and the rest overrides them."""

    args: list[str]
    cwd: str | None = None
    rootdir: str | None = None
    """pytest's rootdir, if known. An isolated run gets a view of the repository that holds it."""
    replay: bool = False
    """Repeat a run: serially unless a field below says otherwise, and leaving its files alone."""
    attempt: int = 1
    """The attempt's number within its run. The log files of a later attempt get this number."""
    worker: str | None = None
    """Run in one xdist worker of this name."""
    distributed: bool = False
    """Keep the xdist workers that the user's arguments ask for."""
    to_the_end: bool = False
    """Ignore -x and --maxfail."""
    tests: list[str] | None = None
    """The ids to run, in this order. None for all that the arguments select."""
    files: list[str] | None = None
    """Collect only these files. None for all."""
    is_fork_server: bool = False
    """Collect, and then run only what is asked for. See `forks`."""
    seed: int | None = None
    """The seed for pytest-randomly."""
    previous: str | None = None
    """The id of the attempt that this one retries."""
    job: str | None = None
    """See `AttemptInfo.job`. Under tox, only the command that starts pytest can tell it."""
    isolated: bool = False
    """An experiment: it has no terminal, and what it writes in the checkout is thrown away."""
    pause: float = 0.0
    """Seconds to wait after the tests, in place of some that are left out."""
    victim_last: bool = False
    """Make that pause before the last test instead."""
    exit_timeout: float | None = None
    teardown_timeout: float | None = None
    test_timeout: float | None = None
    fallback_test_timeout: float | None = None
    """The limit for a test, if the project has set none."""
    longest_exit_timeout: float | None = None
    """Lowers the project's limit for the exit, in a trial whose result is known before that."""
    spent: float = 0.0
    """Seconds of --sentinel-deadline that earlier attempts have used."""
