"""The one runner of trials. A `TrialSpec` goes in, and a `Trial` comes out."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..finish.latest import latest_report
from ..identity.fault import digest
from ..model import layout
from ..model.command import RecordedCommand, TrialSpec, vary_options
from ..model.errors import InputError
from ..model.forks import ForkRequest, TrialCollection
from ..model.nodeids import without_group
from ..model.plan import Plan
from ..model.report import Case, Report
from ..render.style import defuse, visible
from ..system import files
from ..system.output import say, warn
from ..system.secrets import MASK
from .budget import Budget
from .forking import CAN_FORK, ForkClient
from .launcher import Launcher, PytestProcess, wait_until
from .locating import as_parsed
from .trial import Trial
from .views.view import FileEdits

#: Set this to "off" to have every trial start afresh.
FORK_VARIABLE = "TEARDOWN_SENTINEL_FORK"
#: Where the project has set no limit for a test: so many times the slowest one, and a margin.
SLOWNESS_FACTOR = 10
FRESH_MARGIN = 120.0
#: With more tests than this, a command reads their ids from a file.
_MOST_NAMED_TESTS = 50
#: These come from the code's own logic, so no lack of a folder or a port explains them.
_ERRORS_OF_LOGIC = {
    *("AssertionError", "Failed", "DocTestFailure", "MultipleDoctestFailures"),
    *("AttributeError", "IndexError", "KeyError", "NameError", "TypeError", "ValueError"),
}


@dataclass
class TimeLimits:
    """What trials add to the project's own time limits. `Plan` explains each."""

    exit_timeout: float | None = None
    teardown_timeout: float | None = None
    test_timeout: float | None = None
    fallback_test_timeout: float | None = None
    longest_exit_timeout: float | None = None

    def allow_for(self, slowest: float) -> None:
        """Set the fallback limit for a test, from the seconds that the slowest one has taken."""
        self.fallback_test_timeout = FRESH_MARGIN + SLOWNESS_FACTOR * slowest


@dataclass(frozen=True)
class Pause:
    """Time that a trial waits, in place of tests that it leaves out."""

    seconds: float = 0.0
    before_last_test: bool = False


NO_PAUSE = Pause()


class TrialRunner:
    """Runs repeats of one command. As a context, it leaves no process and no file behind.

    `recorded` has the results of the run that is repeated. `pins` are the variations with which the
    fork server starts, and so those under which it imports.
    """

    def __init__(
        self,
        command: RecordedCommand,
        budget: Budget,
        recorded: Mapping[str, Case],
        pins: Mapping[str, str] | None = None,
    ) -> None:
        self.command = command
        self.budget = budget
        self.recorded = recorded
        self.pins = dict(pins or {})
        self.limits = TimeLimits()
        self.edits: FileEdits = {}
        """How the files that trials see differ from the checkout's."""
        self.runs = 0
        self.can_fork = CAN_FORK and os.environ.get(FORK_VARIABLE) != "off"
        self._launcher = Launcher()
        self._server: ForkClient | None = None
        self._server_files: list[str] | None = None
        self._has_checked_own_doing = False

    def __enter__(self) -> TrialRunner:
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            self.close_server()
        finally:
            self._launcher.close()

    @contextlib.contextmanager
    def editing(self, edits: FileEdits) -> Iterator[None]:
        """Give the trials of a block these edits too. Without a view, they raise `Unavailable`."""
        before = self.edits
        self.edits = {**before, **edits}
        try:
            yield
        finally:
            self.edits = before

    # Commands

    def shell_lines(self, spec: TrialSpec) -> tuple[str, str]:
        """Return the command for a spec, and the same with its secrets masked for a report.

        If it has too many tests to name, this writes their ids into the report folder.
        """
        spec = self._runnable(spec)
        order_file = None
        if spec.tests and not _can_name_tests(spec):
            order_file = f"{self.command.folder}-order-{digest('order', spec.tests)[-8:]}.txt"
            with contextlib.suppress(OSError):  # a folder that was downloaded may be read-only
                os.makedirs(os.path.dirname(order_file), exist_ok=True)
                files.write_atomically(order_file, "\n".join(spec.tests) + "\n")
        real = self.command.shell_line(spec, order_file)
        # Whoever reads the report does not know where this search was started.
        for_report = replace(self.command.masked(), here=self.command.cwd)
        return real, for_report.shell_line(spec, order_file)

    def _runnable(self, spec: TrialSpec) -> TrialSpec:
        """Import everything if a file cannot be named, as with tests that --pyargs has found."""
        rootdir = Path(self.command.rootdir)
        if all((rootdir / file).exists() for file in spec.files or ()):
            return spec
        return replace(spec, imports=None)

    def _new_plan(self, args: list[str]) -> Plan:
        command = self.command
        return Plan(
            args=args,
            cwd=command.cwd,
            rootdir=command.rootdir or None,
            replay=True,
            isolated=True,
        )

    # Fresh trials

    def fresh(self, spec: TrialSpec, pause: Pause = NO_PAUSE) -> Trial:
        """Run a spec in a new pytest."""
        return self.all_fresh([(spec, pause)])[0]

    def all_fresh(self, jobs: Sequence[tuple[TrialSpec, Pause]]) -> list[Trial]:
        """Run some specs side by side, each in a new pytest."""
        if not self.command.is_parsed:
            self.collect(jobs[0][0].files)
        trials = self._run_fresh(jobs)
        if not self._has_checked_own_doing and self._may_be_own_doing(trials[0]):
            self._has_checked_own_doing = True
            if self._mend_own_doing(jobs[0]):
                trials = self._run_fresh(jobs)
        self.runs += len(jobs)
        return trials

    def _run_fresh(self, jobs: Sequence[tuple[TrialSpec, Pause]]) -> list[Trial]:
        self.budget.check()
        started = [self._start_fresh(spec, pause) for spec, pause in jobs]
        try:
            wait_until(lambda: all(process.has_ended() for process in started), self.budget)
        except BaseException:
            for process in started:
                process.release()
            raise
        trials = []
        for job, process in zip(jobs, started, strict=True):
            trial = _read_fresh_trial(job[0], process)
            is_spoilt = _overlay_may_have_failed_it(trial, process)
            trial.changes = process.release()
            if is_spoilt and process.views.switch_to_copies():
                self.close_server()
                trial = self._run_fresh([job])[0]
            trials.append(trial)
        return trials

    def _start_fresh(self, spec: TrialSpec, pause: Pause) -> PytestProcess:
        spec = self._runnable(spec)
        if _can_name_tests(spec):
            plan = self._new_plan(self.command.arguments(spec))
        else:
            plan = self._new_plan(self.command.arguments_to_collect(spec))
            plan.tests = list(spec.tests)
        if spec.files == []:
            plan.files = []
        plan.distributed = spec.workers
        plan.pause = pause.seconds
        plan.victim_last = pause.before_last_test
        plan.exit_timeout = self.limits.exit_timeout
        plan.teardown_timeout = self.limits.teardown_timeout
        plan.test_timeout = self.limits.test_timeout
        plan.fallback_test_timeout = self.limits.fallback_test_timeout
        plan.longest_exit_timeout = self.limits.longest_exit_timeout
        process = self._launcher.prepare(plan, self.edits)
        process.start(self.command.program, self.command.environment(spec))
        return process

    def _may_be_own_doing(self, trial: Trial) -> bool:
        """Return True if a trial went wrong in a way that our own arrangements could explain.

        A database may not start in our temporary folder, or the fork server may hold its port.
        """
        if trial.spec.workers or trial.spec.variations.keys() & {"timing", "not-repeatable"}:
            return False
        if trial.thwarted(self.recorded):
            return True
        last_test = trial.spec.tests[-1:]
        for test in trial.tests:
            before = self.recorded.get(without_group(test.nodeid))
            expected = {failure.exception for failure in before.failures} if before else set()
            for failure in test.failures:
                if not failure.exception or failure.exception in expected:
                    continue
                if failure.phase in ("setup", "collect"):
                    return True
                if test.nodeid in last_test and failure.exception not in _ERRORS_OF_LOGIC:
                    return True
        return False

    def _mend_own_doing(self, job: tuple[TrialSpec, Pause]) -> bool:
        """Give up our temporary folder or the fork server, if a job goes wrong only with that.

        Return True if one of them has been given up, so that the job is worth running again.
        """
        had_server = self._server is not None and self._server.is_serving
        self.close_server()
        self._launcher.own_temporary_folders = False
        is_mended = not self._may_be_own_doing(self._run_fresh([job])[0])
        self._launcher.own_temporary_folders = True
        if not is_mended:
            return False
        if self._may_be_own_doing(self._run_fresh([job])[0]):
            self._launcher.own_temporary_folders = False
            warn(
                "The tests do not work in a temporary folder of their own, so they now use "
                "yours. What they leave there stays."
            )
            return True
        if had_server:
            self.can_fork = False
        return had_server

    # Forked trials

    def collect(self, wanted_files: Sequence[str] | None) -> TrialCollection:
        """Return the tests of some files at least, or for None, all that the command selects.

        Raise `InputError` if pytest does not get that far.
        """
        server = self._server_for(wanted_files)
        if server.collected is None:
            say(defuse(visible(server.process.last_output())), error=True)
            raise InputError("pytest cannot collect the tests here; its output is above")
        return server.collected

    def can_fork_for(self, spec: TrialSpec) -> bool:
        """Return True if forks are still of use once a server has imported the files of a spec."""
        if self.can_fork:
            self._server_for(self._runnable(spec).files)
        return self.can_fork

    def forked(self, spec: TrialSpec, request: ForkRequest, silence: float) -> Trial:
        """Run a request in a fork, or where there is none, in a pytest that records less.

        It counts as hung once no test has ended for `silence` seconds. The process may have
        imported more files than the spec asks for, and its hash seed is that of `pins`.
        """
        self.budget.check()
        spec = self._runnable(spec)
        for name, value in spec.variations.items():
            if self.pins.get(name) != value:
                request.vary.append(f"{name}={value}")
        if self.can_fork_for(spec):
            server = self._server_for(spec.files)
            trial = Trial(spec=spec, tests=[])
            if server.is_serving:
                trial = server.fork(spec, request, silence, self.budget)
        else:
            server = self._start_server(spec.files, only_request=request)
            try:
                trial = server.await_only_trial(spec, request, silence, self.budget)
            finally:
                server.close()
        self.runs += 1
        return trial

    def close_server(self) -> None:
        """End the fork server. The next forked trial starts another, with only its own imports."""
        server = self._server
        self._server = None
        if server:
            server.close()

    def _server_for(self, wanted_files: Sequence[str] | None) -> ForkClient:
        """Return a server that has collected these files, which is the last one if possible."""
        if self._server and self._server.process.edits != self.edits:
            self.close_server()
        new_files = None
        if wanted_files is not None:
            rootdir = self.command.rootdir
            new_files = [os.path.abspath(os.path.join(rootdir, file)) for file in wanted_files]
        if self._server and (self._server.is_serving or not self.can_fork):
            if self._server_files is None:
                return self._server
            if new_files is not None:
                if set(new_files) <= set(self._server_files):
                    return self._server
                new_files = list(dict.fromkeys([*self._server_files, *new_files]))
        self.close_server()
        self._server = self._start_server(new_files)
        self._server_files = new_files
        collected = self._server.await_collection(self.budget)
        if collected and not self.command.is_parsed:
            self.command = as_parsed(self.command, collected, self.command.attempt.args)
        if self.can_fork and self._server.shares_a_file_with_forks():
            self.can_fork = False
        if not self.can_fork:
            self._server.stop()  # it has done its job, and must hold no port
        return self._server

    def _start_server(
        self, wanted_files: Sequence[str] | None, only_request: ForkRequest | None = None
    ) -> ForkClient:
        """Start a fork server, with the user's own arguments."""
        command = self.command
        plan = self._new_plan([*vary_options(self.pins), *command.attempt.args])
        plan.is_fork_server = True
        plan.files = None if wanted_files is None else list(wanted_files)
        plan.seed = command.attempt.random_seed
        if "random-seed" in self.pins:
            plan.seed = int(self.pins["random-seed"])
        server = ForkClient(self._launcher.prepare(plan, self.edits), only_request)
        server.process.start(command.program, command.environment(TrialSpec((), (), self.pins)))
        return server


def can_be_forked(spec: TrialSpec, pins: Mapping[str, str]) -> bool:
    """Return True if a fork of a process with these pins can have the spec's conditions."""
    hash_seed = spec.variations.get("hash-seed")
    return not spec.workers and hash_seed in (None, pins.get("hash-seed"))


def _can_name_tests(spec: TrialSpec) -> bool:
    """Return True if a spec's tests can stand on the command line."""
    if spec.imports is None or len(spec.tests) > _MOST_NAMED_TESTS:
        return False
    return not any(MASK in test for test in spec.tests)


def _read_fresh_trial(spec: TrialSpec, process: PytestProcess) -> Trial:
    report = _read_report(process)
    return Trial(
        spec=spec,
        tests=report.tests if report else [],
        report=report,
        output=process.last_output(),
        evidence=process.scratch.evidence(),
    )


def _read_report(process: PytestProcess) -> Report | None:
    """Return a trial's report, with the real paths in place of its view's."""
    folder = process.attempt_folder()
    if folder is None or not (folder / layout.REPORT).exists():
        return None
    path = folder / layout.REPORT
    path.write_bytes(process.view.outward(path.read_bytes()))
    return latest_report(folder)


def _overlay_may_have_failed_it(trial: Trial, process: PytestProcess) -> bool:
    """Look at pytest's output and at the failures' messages, which --tb=no keeps out of that."""
    if trial.report and trial.report.verdict == "passed":
        return False
    messages = [failure.message for test in trial.tests for failure in test.failures]
    text = process.whole_output() + "\n".join(messages).encode(errors="replace")
    return process.view.may_have_caused(text)
