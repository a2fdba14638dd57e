"""The finding, if any, for the way that one process ended."""

from __future__ import annotations

import re
from collections import Counter

from ...journal import events
from ...model.layout import MAIN
from ...model.report import Basis, Culprit, Finding, Stack
from ...model.signals import STOP_REQUESTS, is_fault
from ..blame import culprit_for, first_user, may_be_interjected, starter_file
from ..threads import to_stacks
from .crashes import ADVICE_FOR_SUSPECT, crash_finding
from .hangs import hang_finding
from .last_moment import LastMoment
from .stuck import stuck_finding

#: The supervisor polls the cgroup, so it sees a kill a moment before or after the death.
_OOM_SECONDS = 3.0
_EXECNET = r"execnet[/\\]gateway_base\.py$"
_FLUSH_FAILED = 120
_LATE_STATUSES = {
    _FLUSH_FAILED: (
        "Python could not flush sys.stdout or sys.stderr",
        "Look for a test that closes or replaces one of those streams and does not restore it.",
    ),
    23: (
        "that is LeakSanitizer's status for leaked memory",
        "Its report is on standard error, just above.",
    ),
    66: (
        "that is ThreadSanitizer's status for a data race",
        "Its report is on standard error, just above.",
    ),
}


class Death(LastMoment):
    def explain(self) -> Finding | None:
        process, end = self.process, self.process.exit
        if process.hang and process.hang.mid_run:
            return stuck_finding(self.facts, process, process.hang, self.sources)
        if self.facts.deadline and not process.hang and not process.fault:
            return None
        if process.hang or (end and end.overdue):
            return hang_finding(self)
        if end and end.signal and is_fault(end.signal):
            crash = crash_finding(self, end.signal)
            if sent := self._sent(end.signal):
                crash.culprit = self._sender(sent)
                if crash.advice == ADVICE_FOR_SUSPECT:  # no memory was at fault
                    crash.advice = ""
            return crash
        if process.fault:  # another thread exited while this one was held, or dumped its stacks
            return crash_finding(self, process.fault.name)
        if end is None:
            return self._vanished() if process.name == MAIN and process.done is None else None
        if end.signal:
            return self._killed(end, end.signal)
        if process.done and process.start and process.start.hosted:
            return None
        if end.code is None and process.exit_call:
            end.code = process.exit_call.code
        if end.code is None:
            return self._vanished()
        if process.done is None:
            return self._exited_inside_pytest(end.code)
        expected = process.done.status if process.name == MAIN else 0
        if expected is None or end.code == expected % 256:
            return self._harmless_exit() if process.exit_call else None
        if process.exit_call and end.code == process.done.status:
            return self._harmless_exit()
        return self._status_changed(expected, end.code)

    def _vanished(self) -> Finding:
        summary = f"{self.who} ended {self.where}, and nothing recorded how"
        finding = self.finding("killed", summary, "vanished", *self.place())
        finding.advice = (
            "It had no supervisor, or was killed together with it. "
            "Look for a job timeout or a memory limit."
        )
        return finding

    def _killed(self, end: events.Exit, signal: str) -> Finding | None:
        requested = any(received.name == signal for received in self.facts.signals)
        interrupted = signal == "SIGINT" and (requested or self.process.interrupt)
        hang = self.facts.main.hang
        sent = self._sent(signal)
        if interrupted or ((requested or hang) and self.process.name != MAIN and not sent):
            return None
        out_of_memory = signal == "SIGKILL" and any(
            abs(time - end.t) < _OOM_SECONDS for time in self.facts.oom_kills
        )
        summary = f"{signal} ended {self.who} {self.where}"
        if out_of_memory:
            summary += ": out of memory, by the cgroup's count"
        finding = self.finding("killed", summary, signal, out_of_memory, *self.place())
        sender = next((one.sender for one in self.facts.signals if one.name == signal), None)
        if sent:
            self._blame_sender(finding, sent)
        elif sender:
            finding.summary += f": the run's own process '{sender[-70:]}' sent it"
            finding.advice = "Start that process in a session of its own, or mend whom it signals."
        elif out_of_memory:
            self._blame_growth(finding)
            finding.advice = "Raise the memory limit, use fewer workers, or find what grows."
        elif signal in STOP_REQUESTS and requested:
            finding.requested = True
            finding.advice = "The signal came from outside: a time limit or a cancelled job."
        else:
            finding.advice = "Find who sends this signal: a watchdog, the CI runner or a test."
            if signal == "SIGKILL":
                self._blame_growth(finding, suspect=False)
        return finding

    def _sent(self, signal: str) -> events.Sent | None:
        """By the process itself, during the test in which it ended."""
        now = len(self.process.executions)
        own = [sent for sent, count in self.process.sent if count == now and sent.name == signal]
        # That is how execnet stops an xdist worker whose controller has let it go.
        own = [
            one for one in own if not re.search(_EXECNET, starter_file(one.origin, self.sources))
        ]
        return own[-1] if own else None

    def _sender(self, sent: events.Sent) -> Culprit | None:
        """Name who sent the signal. A handler or a finalizer runs in whichever test it finds."""
        running = self.process.running
        is_running = running is not None and running.nodeid == sent.origin.test
        doubtful = is_running and may_be_interjected(self.process, sent.origin.frames)
        return culprit_for(sent.origin, self.sources, "it sent the signal", observed=not doubtful)

    def _blame_sender(self, finding: Finding, sent: events.Sent) -> None:
        target = "its own process group" if sent.to_group else "its own process"
        finding.summary += f": the run sent it to {target}"
        finding.culprit = self._sender(sent)
        finding.stacks = [
            Stack("the sender", "python", self.sources.shortened(sent.origin.frames), True)
        ]
        finding.advice = "Cancel the timer or thread that sends it, before its test ends."
        if sent.to_group:
            finding.advice = (
                "Start the child with start_new_session=True, so that it has a group of its own."
            )

    def own_interrupt(self) -> Finding | None:
        """It looks like Ctrl-C."""
        interrupt, sent = self.process.interrupted, self._sent("SIGINT")
        if not interrupt or not sent or (self.facts.signals and not sent.to_group):
            return None
        victim = self.process.victim
        summary = f"SIGINT stopped {self.who}" + f" in {victim}" * bool(victim)
        finding = self.finding("killed", summary, "SIGINT", sent.origin.test)
        finding.victim, finding.mid_run, finding.phase = victim, True, "call"
        self._blame_sender(finding, sent)
        return finding

    def _blame_growth(self, finding: Finding, *, suspect: bool = True) -> None:
        grown: Counter[str] = Counter()
        for growth in (one for one in self.process.growth if one.unit == "megabytes"):
            grown[growth.test] += growth.amount
        lines = [f"Memory grew by {size:,} MB in {test}" for test, size in grown.most_common(5)]
        finding.detail = "\n".join(filter(None, [finding.detail, *lines]))
        for test, size in grown.most_common(1) if suspect else ():
            if size * 2 > grown.total():
                finding.culprit = Culprit(test, reason=f"memory grew by {size:,} MB in it")

    def _exited_inside_pytest(self, code: int) -> Finding:
        call = self.process.exit_call
        if call and any("pytest_timeout" in (frame.file or "") for frame in call.frames[:1]):
            summary = f"pytest-timeout ended {self.who} {self.where}"
            finding = self.finding("timeout", summary, *self.place())
            finding.culprit = self.running_code("it was running at the time", observed=False)
            finding.advice = "pytest-timeout printed every thread's stack above."
            for _, dump in self.process.timeouts[-1:]:
                focus = {self.process.start.main_thread} if self.process.start else ()
                finding.stacks = to_stacks(self.process, dump.threads, self.sources, focus)
                self.process.timeouts.pop()
            return finding
        if (
            not call
            and code == 1
            and self.facts.arguments.faulthandler_exits
            and self.process.running
        ):
            summary = f"faulthandler_timeout ended {self.who} {self.where}"
            finding = self.finding("timeout", summary, *self.place())
            finding.advice = "faulthandler printed every thread's stack above."
            return finding
        if not self.mid_run:
            expected = self._intended_status()
            if code == expected % 256 or (code == 0 and self.process.name != MAIN):
                return self._harmless_exit()
            return self._status_changed(expected, code)
        how = f"os._exit({code}) ended {self.who}" if call else f"{self.who} exited with {code}"
        finding = self.finding("early-exit", f"{how} {self.where}", code, *self._exit_identity())
        finding.advice = (
            "Raise SystemExit instead, or run that code in a subprocess."
            if call
            else "Native code called exit(), or the process replaced itself through exec."
        )
        self._blame_exit_call(finding)
        return finding

    def _intended_status(self) -> int:
        process = self.process
        if process.tests_status is None:
            failed = any(run.outcome == "failed" and not run.retried for run in process.executions)
            return int(failed)
        changes = [c for c in process.status_changes if c.step.name != "pytest_runtestloop"]
        return changes[-1].new if changes else process.tests_status.status or 0

    def _harmless_exit(self) -> Finding:
        summary = f"{self.who} exited early {self.where}, with its status unchanged"
        finding = self.finding("early-exit", summary, *self._exit_identity(), severity="note")
        finding.advice = "This skips the rest of the shutdown, and hides any crash or hang in it."
        self._blame_exit_call(finding)
        return finding

    def _status_changed(self, expected: int, code: int) -> Finding:
        call = self.process.exit_call
        summary = f"{self.who} exited with status {code} instead of {expected}"
        advice = "Native code or an exit handler set it. Look at standard error, just above."
        if call:
            summary += f": os._exit was called {self.where}"
            advice = "Remove that call, or make it pass on pytest's status."
        elif code in _LATE_STATUSES:
            summary += f": {_LATE_STATUSES[code][0]}"
            advice = _LATE_STATUSES[code][1]
        finding = self.finding("status-changed", summary, code, *self._exit_identity())
        finding.advice = advice
        self._blame_exit_call(finding)
        if code == _FLUSH_FAILED and not call:
            streams = ("sys.stdout", "sys.stderr")
            finding.culprit = first_user(self.process, streams, self.sources, "it replaced {}")
        return finding

    def _exit_identity(self) -> tuple[object, ...]:
        call = self.process.exit_call
        if call and call.frames:
            return self.sources.portable(call.frames[0].file), call.frames[0].function
        return self.place()

    def _blame_exit_call(self, finding: Finding) -> None:
        call, start = self.process.exit_call, self.process.start
        if call is None:
            finding.culprit = self.running_code("it was running at the time", observed=False)
            return
        on_main_thread = start is not None and call.ident == start.ident
        thread = "MainThread" if on_main_thread else "another thread"
        finding.stacks = [Stack(thread, "python", self.sources.shortened(call.frames), focus=True)]
        doubtful = self.mid_run and may_be_interjected(self.process, call.frames)
        if on_main_thread:
            finding.culprit = self.running_code("it called os._exit", observed=not doubtful)
        if location := self.sources.user_location(call.frames):
            if finding.culprit is None:
                basis: Basis = "suspected" if doubtful else "observed"
                finding.culprit = Culprit(basis=basis, reason="os._exit was called here")
            finding.culprit.location = location
