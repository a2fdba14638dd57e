"""What is known about one start of pytest before it begins. It is stored as runs/ID/run.json."""

from __future__ import annotations

from typing import Literal

from .layout import DEFAULT_FOLDER
from .structs import Struct, field

#: How long a process may take to exit, unless the user has said otherwise.
EXIT_SECONDS = 60.0

#: Who started this pytest, which decides what it reports and to whom.
#:
#: ============= ================================== ===============================================
#: Role          Started by                         What is special
#: ============= ================================== ===============================================
#: standalone    the user                           Only it speaks on the CI system's page.
#: first-attempt `teardown-sentinel run`            It notes the project's files, for the retries.
#: retry         `run`, after an attempt            It adds to `previous`, and prints no summary.
#: trial         `bisect`, `diagnose` or `stress`   It has no quarantine, history or retries.
#: inner         a watched test, with our plugin    The outer run may take over its findings.
#: silent        a watched test, without our plugin It only records. Its output and status stay.
#: ============= ================================== ===============================================
Role = Literal["standalone", "first-attempt", "retry", "trial", "inner", "silent"]

#: Where the supervisor is. As the "parent" it sees the exit status and has the last word on it. It
#: is "beside" a program that has called pytest and must keep its pid. With "none", pytest's own
#: process makes the report, and nobody sees the exit.
Supervision = Literal["parent", "beside", "none"]


class Settings(Struct):
    """The plugin's options, checked. docs/options.md describes each."""

    dir: str = DEFAULT_FOLDER
    supervise: Literal["auto", "off"] = "auto"
    exit_code: str = "auto"
    """auto, keep, or a number."""
    exit_timeout: float | None = None
    """None if the user set none, since xdist's workers then have another default."""
    teardown_timeout: float = 0.0
    native_stacks: Literal["auto", "off"] = "auto"
    github: Literal["auto", "off"] = "auto"
    reap: bool = False
    harmless: list[str] = field(default_factory=list)
    order: str = ""
    test_timeout: float = 0.0
    slow_after: float = 300.0
    deadline: float = 0.0
    vary: list[str] = field(default_factory=list)
    quarantine: str = ""
    """The file that the user named, "off" if none is in force, or empty for the default one."""
    name: str = ""
    history: str = ""
    """The database, with its password masked. `folder.real_args` keeps the real one."""

    def exit_limit(self, default: float = EXIT_SECONDS) -> float:
        """Return the seconds that a process may take to exit. 0 is no limit."""
        if self.exit_timeout is None:
            return default
        return self.exit_timeout


class QuarantineEntry(Struct):
    """One [[entry]] of the quarantine file, as it stood on the day of a run."""

    test: str | None
    """None for a fault outside the tests, such as a crash at exit."""
    signature: str
    owner: str
    until: str
    """Its last day, in ISO 8601."""
    reason: str
    state: Literal["active", "expired"] = "active"
    days_left: int = 0


class Build(Struct):
    """Which code ran, and in which CI job. report.schema.json describes each field."""

    ci: str | None = None
    commit: str | None = None
    branch: str | None = None
    job: str | None = None
    run: str | None = None
    attempt: int | None = None
    instance: str | None = None
    fork: str | None = None
    """Whose repository `branch` is in, if it is not the project's own."""
    base: str | None = None
    """The branch that a pull request is for."""
    edits: str | None = None
    """Outside CI, a digest of the checkout's uncommitted edits, if it has any."""
    # With `job`, the rest make the suite.
    workflow: str | None = None
    name: str | None = None
    python: str | None = None
    platform: str | None = None
    path: str | None = None
    """Where the rootdir is within the repository."""


class AttemptInfo(Struct, kw_only=True):
    """All that is needed to read one attempt's journals, on this machine or another."""

    journal_version: int
    run_id: str
    """The name of the attempt's folder, runs/ID."""
    started: float
    """Seconds since the epoch."""
    clock: float
    """`real.clock()` at that moment. Times in the journals count from it."""

    role: Role = "standalone"
    previous: str | None = None
    """For a retry, the id of the attempt before it."""
    keeps_earlier: bool = False
    """The folder's top files keep what they say of earlier runs. Opening the attempt sets it."""
    outer_test: str | None = None
    """For an inner or silent run, the test that started it."""
    supervision: Supervision = "parent"
    unsupervised: str | None = None
    """Why there is no supervisor, where `supervision` is "none"."""

    folder: str
    """The report folder."""
    rootdir: str
    cwd: str
    args: list[str]
    masked: bool = False
    """A secret in `args` is masked. `folder.real_args` keeps the real arguments."""
    selection: list[str] = field(default_factory=list)
    """The paths, -k and -m. They tell one job's invocations apart."""
    last_failed: bool = False
    """--lf selects its tests, so the user may mean it as a retry of an earlier run."""
    junit: str | None = None
    """Where pytest's own --junitxml goes."""
    junit_stamp: str | None = None
    """Identifies the file that was at that path before the attempt."""
    color: str = "auto"
    quiet: bool = False
    settings: Settings = field(default_factory=Settings)
    quarantine: list[QuarantineEntry] = field(default_factory=list)

    build: Build = field(default_factory=Build)
    job: str | None = None
    """Equal for the invocations of one CI job or one tox command."""
    name: str = ""
    """The suite's name: --sentinel-name, or the tox or nox environment."""
    environment: str = ""
    """The interpreter's prefix."""
    hash_seed: int | None = None
    timezone: str | None = None
    program: str = ""
    """See `Attempt.program`."""

    @property
    def is_managed(self) -> bool:
        """Whether `teardown-sentinel run` started it."""
        return self.role in ("first-attempt", "retry")

    @property
    def may_be_retry(self) -> bool:
        """Whether it may put an earlier attempt's failures to the test."""
        return self.role == "retry" or self.last_failed
