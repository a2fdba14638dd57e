"""What every finding about the end of a process has in common."""

from __future__ import annotations

from collections.abc import Iterable

from ...identity.fault import digest
from ...journal.events import Hang, ThreadDump
from ...journal.facts import Facts
from ...journal.process_facts import ProcessFacts
from ...model.kinds import FindingKind, Phase
from ...model.report import Basis, Culprit, Finding, Severity
from ...model.sources import Sources
from ..blame import registrant
from ..progress import (
    capitalized,
    current_step,
    describe_activity,
    describe_process,
    phase_of,
    tests_were_done,
    unfinished_test,
)
from ..threads import is_main, threads_of
from .mechanisms import has_left_python


class LastMoment:
    """Where a process was when its journal ends, as when it died or hung."""

    def __init__(self, facts: Facts, process: ProcessFacts, sources: Sources) -> None:
        self.facts = facts
        self.process = process
        self.sources = sources
        #: The threads that were dumped, each once.
        self.threads = threads_of(process, sources)
        self.phase: Phase = phase_of(process)
        if has_left_python(process, self.threads):  # no journal can record this phase
            self.phase = "native-exit"
        #: Words for a summary, such as "xdist worker gw0" and "during collection".
        self.who = describe_process(facts, process)
        self.where = describe_activity(process, self.phase)
        self.mid_run = not tests_were_done(process)

    @property
    def main_thread(self) -> ThreadDump:
        """The dump of the thread that runs the tests, or an empty one if there is none."""
        for thread in self.threads:
            if is_main(self.process, thread):
                return thread
        return ThreadDump()

    @property
    def main_thread_id(self) -> int | None:
        """The kernel's id of the thread that runs the tests."""
        return self.process.start.main_thread if self.process.start else None

    def new_finding(
        self,
        kind: FindingKind,
        summary: str,
        *,
        identity: Iterable[object],
        severity: Severity = "error",
        advice: str = "",
    ) -> Finding:
        """Return a finding about this moment, to which the caller adds stacks and a culprit.

        Its signature is the digest of `kind` and `identity`. The running test is its victim.
        """
        test = unfinished_test(self.process)
        return Finding(
            kind=kind,
            severity=severity,
            summary=capitalized(summary),
            process=self.process.name,
            phase=self.phase,
            signature=digest(kind, *identity),
            detail=self.last_output(),
            advice=advice,
            mid_run=self.mid_run,
            time=self.process.exit.t if self.process.exit else None,
            tests=[test.nodeid] if test else [],
            victim=test.nodeid if test else None,
        )

    def last_output(self) -> str:
        """Return the runtime's last words, such as "double free", and what the test had printed."""
        captured = ""
        words = []
        for dump in self.process.dumps:
            captured = dump.output or captured
            words += dump.words
        lines = [line for line in dict.fromkeys(words) if line not in captured]
        if captured:
            lines.append(captured.rstrip())
        return "\n".join(lines)

    def place(self) -> list[object]:
        """Return the step, test or file that it was in, as the identity of last resort."""
        if step := current_step(self.process):
            return [step.kind, step.name, self.sources.portable(step.file)]
        if test := unfinished_test(self.process):
            return [self.process.phase, test.nodeid]
        return [self.process.phase, self.process.collecting]

    def was_waiting_for_leaks(self) -> bool:
        """Return True if the probe was giving leaked threads time to end."""
        return any(step.kind == "grace" for step in self.process.steps)

    def timeout_option(self, hang: Hang) -> str:
        """Return the option whose limit made us end a hang."""
        if hang.limit_name:
            return f"--sentinel-{hang.limit_name}-timeout"
        # An older journal does not say. This guess can be wrong where two limits are equal.
        if self.process.done:
            return "--sentinel-exit-timeout"
        if hang.seconds == self.facts.info.settings.teardown_timeout:
            return "--sentinel-teardown-timeout"
        if self.was_waiting_for_leaks():
            return "--sentinel-exit-timeout"
        return "--sentinel-test-timeout"

    def blame_running_code(
        self, reason: str, *, observed: bool, suspect_test: bool = False
    ) -> Culprit | None:
        """Name the fixture, hook, atexit handler, test or import that the main thread was in.

        A test that was merely running is the finding's victim. It is named here only if it is
        `observed`, or if `suspect_test` says that there is evidence to suspect it.
        """
        basis: Basis = "observed" if observed else "suspected"
        if step := current_step(self.process):
            if step.kind == "atexit":
                return registrant(step, self.sources, may_be_victim=not observed)
            # pytest's own code and a framework's private fixtures only clean up after the user's.
            if step.module.startswith("_pytest."):
                return None
            if step.name.startswith("_") and not self.sources.is_users(step.file):
                return None
            return Culprit(
                fixture=step.name if step.kind in ("fixture", "setup") else None,
                location=self.sources.location(step.file, step.line),
                basis=basis,
                reason=reason,
            )
        if test := unfinished_test(self.process):
            # Outside the call, hooks and other tests' finalizers run too.
            if self.process.phase == "call" and (observed or suspect_test):
                return Culprit(nodeid=test.nodeid, basis=basis, reason=reason)
            return None
        if self.process.collecting:
            return Culprit(location=self.process.collecting, basis=basis, reason=reason)
        return None
