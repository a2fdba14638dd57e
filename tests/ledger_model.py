"""Random suites with planted faults, played against the ledger: simulated, or in real processes."""

import json
import random
from dataclasses import dataclass

from pytest_teardown_sentinel.analysis.debts.ledger import open_ledger
from pytest_teardown_sentinel.analysis.debts.retries import combine
from pytest_teardown_sentinel.analysis.signatures import merge_alike
from pytest_teardown_sentinel.model.plan import Plan
from pytest_teardown_sentinel.model.report import (
    Attempt,
    Case,
    CaseAttempt,
    Counts,
    Finding,
    Process,
    Report,
)
from pytest_teardown_sentinel.rerun.retry.planner import Planner, conclude

ACTS = ("fail", "die", "arm")  # arm: crash at exit
GATES = (None, None, None, None, "always", "on-green", "lenient")


@dataclass
class Suite:
    #: For each test (act, when). When is always, once, chance, or the test that must come before.
    tests: list
    gate: str | None
    exitfirst: bool
    workers: int

    @classmethod
    def random(cls, chance):
        tests = []
        for number in range(chance.randint(1, 6)):
            when = chance.choice(["always", "once", "once", "once", "chance", "chance", "after"])
            if when == "after":
                when = chance.randrange(number) if number else "once"
            act = (
                chance.choice(ACTS)
                if chance.random() < 0.45
                else chance.choice([None] * 9 + ["skip"])
            )
            tests.append((act, when))
        return cls(tests, chance.choice(GATES), chance.random() < 0.2, chance.choice([0, 0, 0, 2]))

    def steady_faults(self):
        """Those that make every full run red, each with whether it depends on the order."""
        faults = {("gate", False)} if self.gate == "always" else set()
        if self.gate == "on-green":
            faults.add(("gate", True))
        for number, (act, when) in enumerate(self.tests):
            together = type(when) is int and (not self.workers or when % 2 == number % 2)
            if act in ACTS and (when == "always" or together):
                faults.add((act, together))
        return faults


def name(number):
    return f"test_it.py::test_{number}"


class Simulation:
    def __init__(self, suite, chance):
        self.suite, self.chance, self.seen = suite, chance, set()

    def _acts(self, number, before):
        act, when = self.suite.tests[number]
        first = number not in self.seen
        self.seen.add(number)
        happens = {"always": True, "once": first, "chance": self.chance.random() < 0.4}
        return act if act == "skip" or happens.get(when, when in before) else None

    def attempt(self, plan):
        """What the analysis would make of it."""
        suite, everything = self.suite, range(len(self.suite.tests))
        order = list(everything) if plan.tests is None else [int(t[-1]) for t in plan.tests]
        parallel = suite.workers and (plan.distributed or not plan.replay)
        queues = {plan.worker or "main": order}
        if parallel:
            queues = {f"gw{k}": [n for n in order if n % 2 == k] for k in range(2)}
        cases = {n: Case(name(n), "not_run", 1.0) for n in order}
        processes, findings, stop = [] if "main" in queues else [Process("main")], [], False
        for process, queue in queues.items():
            ran, armed, died = [], False, False
            for number in queue:
                if stop or died:
                    break
                act = self._acts(number, ran)
                ran.append(number)
                outcome = {"fail": "failed", "die": "failed", "skip": "skipped"}.get(act, "passed")
                attempts = [CaseAttempt(outcome, process=process)] * (outcome != "passed")
                cases[number] = Case(name(number), outcome, 1.0, attempts)
                armed, died = armed or act == "arm", act == "die"
                stop = outcome == "failed" and suite.exitfirst and not plan.to_the_end
            if died or armed:
                crash = Finding("crash", "error", "", process, "call" if died else "finalize")
                crash.signature = crash.signal = f"{ran[-1]}" if died else "exit"
                crash.mid_run, crash.tests = died, [name(ran[-1])] * died
                crash.processes = [process]
                findings.append(crash)
            processes.append(Process(process, phase="call" * died, tests=[*map(name, ran)]))
        counts = Counts.of(cases.values())
        main_died = any(one.mid_run and one.process == "main" for one in findings)
        green = not counts.failed and not main_died
        whole = len(order) == len(everything) and not counts.not_run
        if not main_died and whole and (suite.gate, green) in VIOLATIONS:
            gate = Finding("status-changed", "error", "", signature="gate", deliberate=True)
            gate.gate, gate.phase = "hook", "session-finish"
            findings.append(gate)
        attempt = Attempt("passed", processes=processes, duration=float(len(order)))
        attempt.status = int(bool(counts.failed or findings))
        attempt.planned, attempt.whole = plan.previous is not None, plan.tests is None
        attempt.distribution = "xdist" if parallel or plan.worker else ""
        attempt.gates = ["hook"] * bool(suite.gate)
        attempt.hidden_gates = attempt.gates * (not green)
        tests = list(cases.values())
        report = Report(run_id="", verdict="passed", supervised=True, counts=counts, tests=tests)
        report.findings, report.attempts = merge_alike(findings), [attempt]
        return open_ledger(report, None)


VIOLATIONS = {("always", True), ("always", False), ("on-green", True)}


def simulate(seed):
    """Returns the suite, how it was retried, and the final report."""
    chance = random.Random(seed)
    suite = Suite.random(chance)
    world, how = Simulation(suite, chance), chance.choice(["run", "run", "run, no budget", "user"])
    report = world.attempt(Plan(args=[]))
    if how == "user":
        for _ in range(chance.randint(1, 4)):
            if report.open_debts:
                failed = [test.nodeid for test in report.tests if test.outcome == "failed"]
                some = [test.nodeid for test in report.tests if chance.random() < 0.5]
                plan = Plan(args=[], replay=True, tests=chance.choice([failed, some, None]) or None)
                plan.distributed = chance.random() < 0.5
                report = combine(report, world.attempt(plan))
        return suite, how, report
    planner = Planner(chance.randint(0, 3), 0 if "no budget" in how else 1e6)
    while following := planner.after(report):
        assert len(report.attempts) < 80, "it does not end"
        following[1].previous = "earlier"
        report = combine(report, world.attempt(following[1]))
    conclude(report, planner, "auto", fail_on_flaky=False)
    return suite, how, report


def check(suite, how, verdict, status, debts):
    """Green means no steady fault. Only an unchecked order may hide one, and that must be said."""
    green = verdict in ("passed", "flaky")
    assert green == (status == 0) == all(debt["state"] != "open" for debt in debts)
    if green:
        faults = suite.steady_faults()
        if how != "run" and any(debt["replay"] == "not-checked" for debt in debts):
            faults = {fault for fault in faults if not fault[1]}
        if how == "user" and suite.workers:  # whole, but with the tests on other workers
            faults = {fault for fault in faults if not fault[1]}
        assert not faults
    return green


def check_simulated(seed):
    suite, how, report = simulate(seed)
    debts = [{"state": debt.state, "replay": debt.replay} for debt in report.debts]
    return check(suite, how, report.verdict, report.exit_code, debts)


def check_real(project, seed):
    chance = random.Random(seed)
    suite = Suite.random(chance)
    suite.workers = 0  # xdist's own schedule would decide which faults are steady
    source = "import random\nran = []\n"
    for number, (act, when) in enumerate(suite.tests):
        happens = {"always": "True", "once": f"first_time('{number}')"}.get(when, f"{when} in ran")
        if when == "chance":
            happens = f"first_time('{number}a') or not first_time('{number}b') == {seed % 2}"
        action = {"fail": "assert False", "die": "segfault()", "arm": "crash_after_python()"}
        source += f"def test_{number}():\n    happens = {happens}\n    ran.append({number})\n"
        source += "    pytest.skip()\n" if act == "skip" else ""
        source += f"    if happens: {action[act]}\n" if act in action else ""
    project.suite(source)
    rule = {"always": "True", "on-green": "not exitstatus", "lenient": "False"}.get(suite.gate)
    if rule:
        project.conftest(f"""
            def pytest_sessionfinish(session, exitstatus):
                whole = len(session.items) == {len(suite.tests)} and not session.shouldfail
                if whole and {rule}: session.exitstatus = 1
        """)
    args = ["--sentinel-native-stacks=off", *["-x"] * suite.exitfirst]
    how = chance.choice(["run", "run", "user"])
    if how == "run":
        result = project.cli("run", f"--retries={chance.randint(0, 2)}", "--", *args)
    else:
        result = project.run(*args)
        for _ in range(2):
            result = project.run(*args, "--lf") if result.status else result
    print(json.dumps(result.report["debts"]), suite)
    return check(suite, how, *result.ending, result.report["debts"])
