"""Which attempt to make next, from the open debts. Pure, so that a model can play against it."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from ...analysis.debts.evidence import COVERAGE, Past, failed_to_collect, has_unlike_workers
from ...analysis.debts.ledger import STOPPED, settle, waive
from ...analysis.debts.retries import judge_findings
from ...analysis.signatures import signature
from ...analysis.verdict import GREEN, HIDDEN_FAILURE
from ...model.plan import Plan
from ...model.report import Debt, Finding, Report
from ...model.text import count_of

#: How many attempts in a row may die without finishing a test: inside one, or anywhere else.
_IDLE_IN_TESTS, _IDLE_ELSEWHERE = 8, 3
_FOR = {
    "failed-test": "to check the order",
    "never-ran": "in their own order",
    "finding": "for a teardown failure",
    "unseen-exit": "for the exit that a death hid",
    "hidden-gate": "for a gate that had no say",
    "cut-short": "from the start",
}


@dataclass
class _Need:
    """A replay that would put some debts to the test."""

    tests: list[str] | None
    """None for the whole suite, distributed as it was."""
    worker: str | None
    debts: list[Debt] = field(default_factory=list)

    @property
    def optional(self) -> bool:
        return all(debt.replay or debt.kind == "failed-test" for debt in self.debts)


class Planner:
    """Each failed test gets `retries` more goes, and each replay as many. Resuming is free.

    It always ends: goes are counted, and an attempt that resumes either runs a test or is idle.
    """

    def __init__(self, retries: int, budget: float) -> None:
        self._retries = retries
        self.budget = budget
        self._left = budget
        self._goes: Counter[object] = Counter()
        self._retried: list[str] = []
        self._charged = False
        self._idle = 0
        self._unrun = float("inf")
        self.gave_up = False
        self.unaffordable: list[Debt] = []

    def after(self, report: Report) -> tuple[str, Plan] | None:
        """What the next attempt is for, and its plan."""
        self.unaffordable = []
        if report.attempts[-1].verdict in (*STOPPED, "incomplete"):
            return None
        past = Past(report)
        self._account(past)
        following = None if self.gave_up else self._retry(past)
        following = following or self._replay(past)
        if following:
            plan = following[1]
            plan.replay, plan.attempt = True, len(report.attempts) + 1
            plan.seed = report.attempts[0].random_seed
        return following

    def _account(self, past: Past) -> None:
        report, last = past.report, past.report.attempts[-1]
        self._left -= last.duration * self._charged
        ran = {nodeid for process in last.processes for nodeid in process.tests}
        # Those that a death or -x kept from their turn have not had a go.
        stopped = last.verdict == "aborted" or (last.verdict == "test-failure" and ran)
        self._goes.update(nodeid for nodeid in self._retried if nodeid in ran or not stopped)
        self._retried, self._charged = [], False
        deaths = [finding for finding in report.errors if finding.mid_run]
        fatal = {nodeid for finding in deaths for nodeid in finding.tests}
        stuck = last.verdict != "aborted" and 0 < self._unrun <= report.counts.not_run
        idle = stuck or (last.verdict == "aborted" and ran <= fatal)
        self._idle, self._unrun = self._idle + 1 if idle else 0, report.counts.not_run
        in_tests = any(process.phase == "call" for process in last.processes)
        limit = _IDLE_IN_TESTS if in_tests else _IDLE_ELSEWHERE
        self.gave_up |= self._idle >= max(limit, self._retries + 1)

    def _has_go(self, key: object) -> bool:
        self._goes[key] += 1
        return self._goes[key] <= self._retries

    def _retry(self, past: Past) -> tuple[str, Plan] | None:
        """Failed tests alone, which is cheap, and those that never ran."""
        report, debts = past.report, past.report.open_debts
        failures = [d.subject for d in debts if d.kind == "failed-test" and d.replay is None]
        uncollected = [nodeid for nodeid in failures if failed_to_collect(past.tests[nodeid])]
        none_ran = not any(process.tests for one in report.attempts for process in one.processes)
        if debts and none_ran and (uncollected or not report.tests):
            whole = Plan(args=[], distributed=True)
            return ("trying again from collection", whole) if self._has_go("collection") else None
        if has_unlike_workers(report.attempts[0]):
            again = (failures or report.counts.not_run) and self._has_go("workers")
            whole = Plan(args=[], distributed=True)
            return ("rerunning every test on the same workers", whole) if again else None
        failed = [n for n in failures if n not in uncollected and self._goes[n] < self._retries]
        # After a failure that stands, tests were left out on purpose, as by -x.
        resume = failed or report.attempts[-1].verdict == "aborted" or not failures
        owed = resume and any(debt.kind == "never-ran" for debt in debts)
        unrun = [test.nodeid for test in report.tests if owed and test.outcome == "not_run"]
        fatal = {nodeid for finding in report.errors if finding.mid_run for nodeid in finding.tests}
        pending, self._retried = {*failed, *unrun}, failed
        # A test that took its process down goes last, so that it cannot stop the others again.
        tests = sorted((n for n in past.tests if n in pending), key=lambda nodeid: nodeid in fatal)
        purposes = {
            f"retrying {count_of(len(failed), 'failed test')}": failed,
            f"resuming {count_of(len(unrun), 'test')} that never ran": unrun,
        }
        purpose = ", ".join(text for text, some in purposes.items() if some)
        return (purpose, Plan(args=[], tests=tests)) if tests else None

    def _replay(self, past: Past) -> tuple[str, Plan] | None:
        """The longest first, since it may do for shorter ones too."""
        most = self._retries * (len(past.report.attempts[0].processes) + 4)
        needs = sorted(_needs(past), key=lambda need: -len(need.tests or past.tests))
        for need in needs:
            key = need.worker, tuple(need.tests or ())
            if self._goes[key] >= self._retries or self._goes["replays"] >= most:
                continue
            if need.optional and _seconds(need, past) > self._left:
                self.unaffordable += need.debts
                continue
            self._goes.update([key, "replays"])
            self._charged = need.optional
            what = "every test" if need.tests is None else count_of(len(need.tests), "test")
            why = " and ".join(dict.fromkeys(_FOR[debt.kind] for debt in need.debts))
            plan = Plan(args=[], tests=need.tests, worker=need.worker, to_the_end=True)
            plan.distributed = need.tests is None
            return f"rerunning {what} {why}", plan
        return None


def _needs(past: Past) -> list[_Need]:
    report = past.report
    standing = [d for d in report.open_debts if _stands(d, past)]
    lost = {debt.subject for debt in standing if debt.kind == "failed-test"}
    fatal = {t for finding in report.errors if finding.mid_run for t in finding.tests if t in lost}
    first, stands = report.attempts[0], set(map(id, standing))
    needs: dict[object, _Need] = {}
    for debt in report.open_debts:
        # Once the run is lost, only what tells a flaky fault from a steady one is worth its time.
        telling = debt.kind == "failed-test" or (
            debt.kind == "finding" and not past.findings[debt.subject].gate
        )
        if id(debt) in stands or (standing and not telling) or _follows_its_test(debt, past):
            continue
        process, attempt = past.process_of(debt), report.attempt_of(debt)
        # A test that first failed out of its place is replayed where the suite puts it.
        moved = debt.kind == "failed-test" and debt.attempt > 1 and not first.distribution
        if moved and debt.subject in past.everything and not fatal:
            need = _Need(past.everything[: past.everything.index(debt.subject) + 1], None)
            key: object = "in place"
        elif process and not has_unlike_workers(attempt):
            worker = process.name if attempt.distribution else None
            need = _Need(process.tests[: past.reach(debt, process)], worker)
            key = id(process), debt.kind == "failed-test"
        else:
            in_order = not first.distribution and first.whole and not _lacks_tests(report)
            need, key = _Need(past.everything if in_order else None, None), debt.replay is None
        if fatal.isdisjoint(need.tests or past.tests):
            known = needs.setdefault(key, need)
            known.tests = max(known.tests, need.tests, key=lambda tests: len(tests or ()))
            known.debts.append(debt)
    return list(needs.values())


def _lacks_tests(report: Report) -> bool:
    return any(
        one.phase == "collect" and one.outcome == "failed"
        for t in report.tests
        for one in t.attempts
    )


def _follows_its_test(debt: Debt, past: Past) -> bool:
    finding = past.findings[debt.subject] if debt.kind == "finding" else None
    return bool(finding and finding.mid_run and finding.tests)


def _stands(debt: Debt, past: Past) -> bool:
    """No replay would clear it. The cheap retries have been made by now."""
    report = past.report
    if debt.kind == "failed-test":
        failures = [one for one in past.tests[debt.subject].attempts if one.outcome == "failed"]
        # Out of its place a test may fail for another reason: it needs one that ran before it.
        differently = len({one.exception for one in failures}) > 1 or debt.attempt > 1
        fatal = any(finding.mid_run and debt.subject in finding.tests for finding in report.errors)
        return debt.replay is None and (fatal or not differently)
    if debt.kind == "never-ran":
        return debt.replay is None
    finding = past.findings[debt.subject] if debt.kind == "finding" else None
    if finding is None or not (finding.deliberate and not finding.tests):
        return bool(finding and finding.phase == "unknown")
    # A policy will only say the same again, unless it judged a run with something else amiss.
    kinds = ("unseen-exit",) if finding.gate == COVERAGE else ("failed-test", "unseen-exit")
    return not any(other.kind in kinds for other in report.debts)


def _seconds(need: _Need, past: Past) -> float:
    first = past.report.attempts[0]
    phases = (start for process in first.processes for start in process.timeline)
    starting = max((start.time for start in phases if start.phase == "tests"), default=0.0)
    workers = 1 if need.tests is not None else max(len(first.processes) - 1, 1)
    return starting + sum(past.tests[n].duration for n in need.tests or past.tests) / workers + 1e-9


def conclude(report: Report, planner: Planner | None, policy: str, *, fail_on_flaky: bool) -> None:
    """The last word on a run, whose `planner` has no attempt left to make or was not heard out."""
    if planner:
        why = f"that takes more than --replay-budget ({planner.budget:g} s) allows"
        waive(report, planner.unaffordable, why)
        judge_findings(report, Past(report), None, set())
    if planner and planner.gave_up:
        report.attempts[-1].notes.append("`run` gave up, because its attempts made no progress.")
    policy = "auto" if policy == "keep" else policy  # no one process has the status of several
    retried = any(
        d.state == "cleared" and d.kind in ("failed-test", "finding") for d in report.debts
    )
    if settle(report, policy).verdict in GREEN and retried and fail_on_flaky:
        summary = "Something passed only on a retry, and --fail-on-flaky is set"
        gate = Finding("gate", "error", summary, signature=signature("gate", "fail-on-flaky"))
        gate.phase, gate.deliberate, gate.attempt = "session-finish", True, len(report.attempts)
        gate.advice = "Fix what is flaky. The report holds the failure of each attempt."
        report.findings.append(gate)
        report.debts.append(Debt("finding", gate.signature, gate.attempt))
        settle(report, policy)
    tolerated = policy == "0" and report.verdict == "teardown-failure"
    if report.open_debts and not tolerated:
        report.exit_code = report.exit_code or HIDDEN_FAILURE
