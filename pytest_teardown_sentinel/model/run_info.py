"""What is known about a run before it starts. Stored as runs/ID/run.json."""

from __future__ import annotations

from typing import Literal

from .layout import DEFAULT_FOLDER
from .structs import Struct, field

EXIT_SECONDS = 60.0


class Settings(Struct):
    """The plugin's options, checked. docs/options.md describes each."""

    dir: str = DEFAULT_FOLDER
    supervise: str = "auto"
    exit_code: str = "auto"
    exit_timeout: float | None = None
    """None if the user set none, since xdist's workers then have another default."""
    teardown_timeout: float = 0.0
    native_stacks: str = "auto"
    github: str = "auto"
    reap: bool = False
    harmless: list[str] = field(default_factory=list)
    order: str = ""
    test_timeout: float = 0.0
    slow_after: float = 300.0
    deadline: float = 0.0
    vary: list[str] = field(default_factory=list)
    quarantine: str = ""
    silent: bool = False
    """For a pytest that a test has started without naming us: we only record."""
    name: str = ""
    history: str = ""
    """With its password masked. `runs.real_args` has the real one."""

    def exit_limit(self, default: float = EXIT_SECONDS) -> float:
        return default if self.exit_timeout is None else self.exit_timeout


class Entry(Struct):
    """One [[entry]] of the quarantine file, as it stood on the day of a run."""

    test: str | None
    signature: str
    owner: str
    until: str
    """Its last day, in ISO 8601."""
    reason: str
    state: Literal["active", "expired"] = "active"
    days_left: int = 0


class Build(Struct):
    """Which code ran, and as part of what."""

    ci: str | None = None
    commit: str | None = None
    branch: str | None = None
    job: str | None = None
    run: str | None = None
    attempt: int | None = None
    instance: str | None = None
    fork: str | None = None
    """Whose repository `branch` is in, if not in ours."""
    base: str | None = None
    """The branch that a pull request is for."""
    # With `job`, these make the suite.
    workflow: str | None = None
    name: str | None = None
    python: str | None = None
    platform: str | None = None
    path: str | None = None
    """Of the rootdir within the repository."""


class RunInfo(Struct):
    """All that a run's journals need in order to be read, on this machine or another."""

    journal_version: int
    run_id: str
    started: float
    """Seconds since the epoch."""
    clock: float
    """`real.clock()` at that moment. Times in the journals count from it."""
    folder: str
    rootdir: str
    cwd: str
    args: list[str]
    unsupervised: str | None = None
    """Why no supervisor watched this run."""
    junit: str | None = None
    junit_stamp: str | None = None
    """Identifies the file that was at that path before the run."""
    color: str = "auto"
    quiet: bool = False
    build: Build = field(default_factory=Build)
    last_failed: bool = False
    """It was started with --lf."""
    previous: str | None = None
    """The run that it retries, where `teardown-sentinel run` has said so."""
    trial: bool = False
    """It follows an isolated plan."""
    announce: bool = True
    """False where `teardown-sentinel run` or an outer pytest speaks for this run on the CI page."""
    environment: str = ""
    """The interpreter's prefix."""
    settings: Settings = field(default_factory=Settings)
    hash_seed: int | None = None
    timezone: str | None = None
    quarantine: list[Entry] = field(default_factory=list)
    outer_test: str | None = None
    """For a nested run, the test that started it."""
    merges: bool = False
    """`teardown-sentinel run` started it, which promises merged.xml."""
    masked: bool = False
    """A secret in `args` is masked. `runs.real_args` has the real ones."""
    selection: list[str] = field(default_factory=list)
    """The paths, -k and -m. They tell one job's invocations apart."""
    job: str | None = None
    """Equal for the invocations of one CI job or one tox command."""
    name: str = ""
    """The suite's: --sentinel-name, or the tox or nox environment."""
    beside: bool = False
    """The supervisor is not the parent, since a host that must keep its pid has called pytest."""
