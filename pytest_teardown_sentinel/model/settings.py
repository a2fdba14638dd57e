"""What is known about a run before it starts. Stored as runs/ID/run.json."""

from __future__ import annotations

from .report import Build
from .structs import Struct, field


class Settings(Struct):
    exit_code: str = "auto"
    exit_timeout: float = 60.0
    teardown_timeout: float = 0.0
    native_stacks: str = "auto"
    github: str = "auto"
    reap: bool = False
    harmless: list[str] = field(default_factory=list)


class RunInfo(Struct):
    journal_version: int
    run_id: str
    started: float
    """Seconds since the epoch."""
    clock: float
    """time.monotonic() at that moment. Times in the journals count from it."""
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
    """bisect started it."""
    announce: bool = True
    """False where `teardown-sentinel run` or an outer pytest speaks for this run on the CI page."""
    environment: str = ""
    """The interpreter's prefix."""
    settings: Settings = field(default_factory=Settings)
