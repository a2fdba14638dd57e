"""What every finding about the end of a process has in common."""

from __future__ import annotations

from ...identity.fault import digest
from ...journal.events import Hang
from ...journal.facts import Facts, ProcessFacts
from ...model.report import Culprit, Finding, Severity
from ...model.sources import Sources
from ..blame import registrant
from ..progress import (
    current_step,
    phase_of,
    sentence,
    tests_were_done,
    unfinished_test,
    where,
    who,
)
from ..threads import threads_of
from .mechanisms import past_python


class LastMoment:
    """Where a process was when it died or hung."""

    def __init__(self, facts: Facts, process: ProcessFacts, sources: Sources) -> None:
        self.facts = facts
        self.process = process
        self.sources = sources
        self.threads = threads_of(process)
        self.phase = "native-exit" if past_python(process, self.threads) else phase_of(process)
        self.who = who(facts, process)
        self.where = where(process, self.phase)
        self.mid_run = not tests_were_done(process)

    def finding(
        self, kind: str, summary: str, *identity: object, severity: Severity = "error"
    ) -> Finding:
        test = unfinished_test(self.process)
        return Finding(
            kind,
            severity,
            sentence(summary),
            self.process.name,
            self.phase,
            digest(kind, *identity),
            detail=self._detail(),
            mid_run=self.mid_run,
            time=self.process.exit.t if self.process.exit else None,
            tests=[test.nodeid] if test else [],
            victim=test.nodeid if test else None,
        )

    def _detail(self) -> str:
        """The runtime's last words, and what the test had printed."""
        output = next((dump.output for dump in self.process.dumps[::-1] if dump.output), "")
        words = (word for dump in self.process.dumps for word in dump.words if word not in output)
        return "\n".join([*dict.fromkeys(words), *[output.rstrip()] * bool(output)])

    def place(self) -> tuple[object, ...]:
        """Where it was, for a signature that has nothing better to go on."""
        if step := current_step(self.process):
            return step.kind, step.name, self.sources.portable(step.file)
        test = unfinished_test(self.process)
        return self.process.phase, test.nodeid if test else self.process.collecting

    def was_in_own_wait(self) -> bool:
        """Return whether the probe was waiting for leaked threads."""
        return any(step.kind == "grace" for step in self.process.steps)

    def option_for(self, hang: Hang) -> str:
        """Return the option whose limit ended that hang."""
        if self.process.done:
            return "--sentinel-exit-timeout"
        if hang.seconds == self.facts.info.settings.teardown_timeout:
            return "--sentinel-teardown-timeout"
        if self.was_in_own_wait():
            return "--sentinel-exit-timeout"
        return "--sentinel-test-timeout"

    def running_code(
        self, reason: str, *, observed: bool, name_test: bool = False
    ) -> Culprit | None:
        """The fixture, hook, atexit handler, test or import that the main thread was in.

        A test that was only running is the finding's victim, and is not named here, unless
        `name_test` says that there is evidence to suspect it.
        """
        culprit = Culprit(basis="observed" if observed else "suspected", reason=reason)
        step = current_step(self.process)
        if step and step.kind == "atexit":
            return registrant(step, self.sources, may_be_victim=not observed)
        if step and step.module.startswith("_pytest."):
            return None
        if step and step.name.startswith("_") and not self.sources.is_users(step.file):
            return None  # a framework's private fixture only cleans up after the user's code
        if step:
            culprit.fixture = step.name if step.kind in ("fixture", "setup") else None
            culprit.location = self.sources.location(step.file, step.line)
        elif test := unfinished_test(self.process):
            culprit.nodeid = test.nodeid
            # Outside the call, hooks and other tests' finalizers run too.
            if self.process.phase != "call" or not (observed or name_test):
                return None
        elif self.process.collecting:
            culprit.location = self.process.collecting
        else:
            return None
        return culprit
