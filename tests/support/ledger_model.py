"""Random suites with planted faults, played against the ledger: simulated, or in real processes.

The promise under test is that a run with retries never ends green while the suite has a steady
fault, one that would make every full run red. A `Suite` knows its own steady faults. Playing it
gives a verdict, and `check` compares the two.

Say that test 0 fails once, and test 1 fails whenever test 0 has run before it. Both pass when they
are retried alone, but the second fault is steady. So the run must end red, or else say that it did
not check the order.

`Simulation` stands in for pytest and the analysis, which lets thousands of suites go through the
real planner and ledger in seconds. `check_real` plays the same kind of suite in real processes.
"""

import json
import random
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_teardown_sentinel.identity.fault import merge_alike
from pytest_teardown_sentinel.model.plan import Plan
from pytest_teardown_sentinel.model.report import (
    Attempt,
    AttemptResult,
    Case,
    Counts,
    Execution,
    Finding,
    Process,
)
from pytest_teardown_sentinel.retry.conclusion import conclude
from pytest_teardown_sentinel.retry.planner import Planner
from pytest_teardown_sentinel.verdict.ledger import report_of
from pytest_teardown_sentinel.verdict.retries import combine

#: A test can fail, kill its process, or arm a crash at exit.
FAULTS = ("fail", "die", "arm")
#: A gate fails every whole run, only one whose tests are green, or none. Most suites have no gate.
GATES = (None, None, None, None, "always", "on-green", "lenient")
#: When a test may act. A value that is repeated is drawn more often.
OCCASIONS = ["always", "stale", *["once"] * 4, *["chance"] * 3]
#: The same for occasions that need an earlier test.
ORDER_OCCASIONS = ["after", "after-pass", "after-pass"]
#: The outcome of a test that does this. After any other act it has passed.
OUTCOMES = {"fail": "failed", "die": "failed", "skip": "skipped"}
#: More attempts than this mean that the planner would never stop.
MAX_ATTEMPTS = 80
#: So that a suite of a few tests is a long one.
SECONDS_PER_TEST = 60.0


@dataclass
class Planted:
    """What one test does, and when.

    `when` is always, once or chance; "after" or "after-pass", if the test `other` has run or has
    passed in the same process; or "stale", until it has rewritten a committed file.
    """

    act: str | None = None
    when: str = "always"
    other: int | None = None

    @classmethod
    def random(cls, chance, number):
        """Return a random test for that place in a suite."""
        act = chance.choice([None] * 9 + ["skip"])
        if chance.random() < 0.45:
            act = chance.choice(FAULTS)
        occasions = OCCASIONS if number == 0 else OCCASIONS + ORDER_OCCASIONS
        when = chance.choice(occasions)
        if when == "stale" and act in FAULTS:
            act = "fail"
        other = chance.randrange(number) if when.startswith("after") else None
        return cls(act, when, other)


class SteadyFault(NamedTuple):
    act: str
    depends_on_order: bool


@dataclass
class Suite:
    """The planted tests, and the options with which they are run."""

    tests: list[Planted]
    gate: str | None = None
    exitfirst: bool = False
    workers: int = 0
    #: How often the tests that act by chance do so.
    rate: float = 0.4

    @classmethod
    def random(cls, chance):
        tests = [Planted.random(chance, number) for number in range(chance.randint(1, 6))]
        if chance.random() < 0.2:  # a long suite, whose faults come late
            padding = chance.randint(10, 40)
            for test in tests:
                if test.other is not None:
                    test.other += padding
            tests = [Planted() for _ in range(padding)] + tests
        return cls._with_random_options(chance, tests, gate=chance.choice(GATES))

    @classmethod
    def with_only_chance(cls, chance, size, flaky, rate):
        """Return a suite of up to `size` tests, up to `flaky` of which go wrong at this rate."""
        tests = [Planted() for _ in range(chance.randint(flaky, size))]
        for number in chance.sample(range(len(tests)), chance.randint(1, flaky)):
            tests[number] = Planted(chance.choice(["fail"] * 4 + ["die", "arm"]), "chance")
        gate = chance.choice([None, None, "lenient"])
        return cls._with_random_options(chance, tests, gate=gate, rate=rate)

    @classmethod
    def _with_random_options(cls, chance, tests, **fields):
        exitfirst = chance.random() < 0.2
        workers = chance.choice([0, 0, 0, 2])
        return cls(tests, exitfirst=exitfirst, workers=workers, **fields)

    def gate_fails(self, *, tests_are_green):
        """Return whether the gate fails a run of the whole suite."""
        if self.gate == "on-green":
            return tests_are_green
        return self.gate == "always"

    def steady_faults(self):
        """Return the faults that make every full run red."""
        faults = set()
        if self.gate in ("always", "on-green"):
            faults.add(SteadyFault("gate", depends_on_order=self.gate == "on-green"))
        for number, test in enumerate(self.tests):
            if test.act not in FAULTS:
                continue
            if test.when in ("always", "stale"):
                faults.add(SteadyFault(test.act, depends_on_order=False))
            elif test.other is not None and self._always_follows(number, test):
                faults.add(SteadyFault(test.act, depends_on_order=True))
        return faults

    def _always_follows(self, number, test):
        """Return whether the earlier test that sets this one off does so in every full run."""
        if self.workers and test.other % 2 != number % 2:
            return False
        return test.when == "after" or self.tests[test.other].act != "skip"


def nodeid_of(number):
    return f"test_it.py::test_{number}"


def number_of(nodeid):
    return int(nodeid.rpartition("_")[2])


@dataclass
class SimulatedProcess:
    """What has happened so far in one process of an attempt."""

    name: str
    ran: list[int] = field(default_factory=list)
    passed: set[int] = field(default_factory=set)
    is_armed: bool = False
    has_died: bool = False

    def record(self):
        phase = "call" if self.has_died else ""
        return Process(self.name, phase=phase, tests=[nodeid_of(number) for number in self.ran])

    def crash(self):
        """Return the finding for this process's crash, or None if it ended well."""
        if self.has_died:
            last = self.ran[-1]
            return self._finding(str(last), phase="call", mid_run=True, tests=[nodeid_of(last)])
        if self.is_armed:
            return self._finding("exit", phase="finalize")
        return None

    def _finding(self, identity, **fields):
        return Finding(
            "crash", "error", "", process=self.name, signature=identity, signal=identity, **fields
        )


def gate_finding():
    return Finding(
        "status-changed",
        "error",
        "",
        phase="session-finish",
        signature="gate",
        deliberate=True,
        gate="hook",
    )


class Simulation:
    """Makes of each plan the report that pytest and the analysis would."""

    def __init__(self, suite, chance):
        self.suite = suite
        self.chance = chance
        #: The tests that have run in any attempt.
        self.seen = set()
        #: The files that the current attempt has used and an earlier one had rewritten.
        self.changed_files = []

    def attempt(self, plan):
        """Return the report of one attempt."""
        if plan.tests is None:
            order = list(range(len(self.suite.tests)))
        else:
            order = [number_of(nodeid) for nodeid in plan.tests]
        is_parallel = self.suite.workers and (plan.distributed or not plan.replay)
        if is_parallel:
            queues = {
                "gw0": [number for number in order if number % 2 == 0],
                "gw1": [number for number in order if number % 2 == 1],
            }
        else:
            queues = {plan.worker or "main": order}

        self.changed_files = []
        cases = {number: Case(nodeid_of(number), "not_run", SECONDS_PER_TEST) for number in order}
        exitfirst = self.suite.exitfirst and not plan.to_the_end
        processes = self._run_queues(queues, cases, exitfirst=exitfirst)
        return self._report(plan, list(cases.values()), processes)

    def _run_queues(self, queues, cases, *, exitfirst):
        """Run each queue of tests in a process, and return those. The outcomes go into `cases`."""
        processes = []
        if "main" not in queues:
            processes.append(SimulatedProcess("main"))  # xdist's controller
        has_stopped = False
        for name, queue in queues.items():
            process = SimulatedProcess(name)
            processes.append(process)
            for number in queue:
                if has_stopped or process.has_died:
                    break
                cases[number] = self._run_test(number, process)
                has_stopped = exitfirst and cases[number].outcome == "failed"
        return processes

    def _run_test(self, number, process):
        act = self._act_of(number, process)
        process.ran.append(number)
        if act == "arm":
            process.is_armed = True
        elif act == "die":
            process.has_died = True
        case = Case(nodeid_of(number), OUTCOMES.get(act, "passed"), SECONDS_PER_TEST)
        if case.outcome == "passed":
            process.passed.add(number)
        else:
            case.attempts = [Execution(case.outcome, process=process.name)]
        return case

    def _act_of(self, number, process):
        """Return what a test does this time, or None if it simply passes."""
        test = self.suite.tests[number]
        is_first_time = number not in self.seen
        self.seen.add(number)
        if test.when == "stale" and test.act == "fail" and not is_first_time:
            self.changed_files = ["client.py"]
        happens = {
            "always": True,
            "once": is_first_time,
            "stale": is_first_time,
            "chance": self.chance.random() < self.suite.rate,
            "after": test.other in process.ran,
            "after-pass": test.other in process.passed,
        }
        if test.act == "skip" or happens[test.when]:
            return test.act
        return None

    def _report(self, plan, cases, processes):
        crashes = [process.crash() for process in processes]
        findings = [crash for crash in crashes if crash is not None]
        counts = Counts.of(cases)
        main_died = any(process.name == "main" and process.has_died for process in processes)
        tests_are_green = not counts.failed and not main_died
        ran_everything = len(cases) == len(self.suite.tests) and not counts.not_run
        is_judged_by_gate = ran_everything and not main_died
        if is_judged_by_gate and self.suite.gate_fails(tests_are_green=tests_are_green):
            findings.append(gate_finding())

        gates = ["hook"] if self.suite.gate else []
        has_workers = any(process.name != "main" for process in processes)
        attempt = Attempt(
            "passed",
            processes=[process.record() for process in processes],
            duration=SECONDS_PER_TEST * len(cases),
            status=1 if counts.failed or findings else 0,
            planned=plan.previous is not None,
            whole=plan.tests is None,
            distribution="xdist" if has_workers else "",
            gates=gates,
            hidden_gates=[] if tests_are_green else gates,
            changed_files=self.changed_files,
        )
        result = AttemptResult(
            attempt=attempt, tests=cases, findings=merge_alike(findings), supervised=True
        )
        return report_of(result)


def play_run(simulation, planner):
    """Return the final report of `run`."""
    report = simulation.attempt(Plan(args=[]))
    while following := planner.after(report):
        assert len(report.attempts) < MAX_ATTEMPTS, "it does not end"
        following.plan.previous = "earlier"
        report = combine(report, simulation.attempt(following.plan))
    conclude(report, planner, "auto", fail_on_flaky=False)
    return report


def play_user(simulation, chance):
    """Return the final report after retries of whatever a user might choose."""
    report = simulation.attempt(Plan(args=[]))
    for _ in range(chance.randint(1, 4)):
        if not report.open_debts:
            break
        failed = [test.nodeid for test in report.tests if test.outcome == "failed"]
        some = [test.nodeid for test in report.tests if chance.random() < 0.5]
        selected = chance.choice([failed, some, []])
        plan = Plan(
            args=[],
            replay=True,
            tests=selected or None,  # with none selected, pytest runs them all
            distributed=chance.random() < 0.5,
        )
        report = combine(report, simulation.attempt(plan))
    return report


def simulate(seed):
    """Return the suite, how it was retried, and the final report."""
    chance = random.Random(seed)
    suite = Suite.random(chance)
    simulation = Simulation(suite, chance)
    how = chance.choice(["run", "run", "run with a budget", "user"])
    if how == "user":
        return suite, how, play_user(simulation, chance)
    budget = None
    if how == "run with a budget":
        budget = chance.choice([0, 3 * SECONDS_PER_TEST])
    retries = chance.randint(0, 3)
    return suite, how, play_run(simulation, Planner(retries, budget))


#: Suites whose only faults are chance: their most tests, their most flaky tests, and the rate.
CHANCE_SUITES = {
    "short, very flaky": (6, 4, 0.4),
    "short, one flaky test": (6, 1, 0.3),
    "long, a few flaky tests": (60, 5, 0.1),
    "long, many flaky tests": (60, 20, 0.02),
}


def chance_suites(kind, count, budget=None):
    """Yield the final reports of `run`, with one retry, for suites of that kind."""
    for seed in range(count):
        chance = random.Random(seed)
        suite = Suite.with_only_chance(chance, *CHANCE_SUITES[kind])
        yield play_run(Simulation(suite, chance), Planner(1, budget))


def check(suite, how, verdict, status, debts):
    """Assert that the run ended as it must, and return whether it was green.

    Green means no steady fault. Only an unchecked order may hide one, and that must be said.
    """
    open_debts = [debt for debt in debts if debt["state"] == "open"]
    if verdict not in ("passed", "flaky"):
        assert status != 0
        assert open_debts
        return False

    assert status == 0
    assert open_debts == []
    faults = suite.steady_faults()
    if _order_may_hide_a_fault(suite, how, debts):
        faults = {fault for fault in faults if not fault.depends_on_order}
    assert faults == set()
    return True


def _order_may_hide_a_fault(suite, how, debts):
    if how == "run":
        return False
    if any(debt["replay"] == "not-checked" for debt in debts):
        return True
    if how == "user":
        # A user's retry may be whole, and yet have the tests on other workers or after a failure.
        return suite.workers > 0 or any(test.when == "after-pass" for test in suite.tests)
    return False


def check_simulated(seed):
    """Check a random suite by simulation, and return whether it ended green."""
    suite, how, report = simulate(seed)
    debts = [{"state": debt.state, "replay": debt.replay} for debt in report.debts]
    return check(suite, how, report.verdict, report.exit_code, debts)


def _source_of(number, test, seed):
    """Return a real test that does what was planted. "Chance" is a series fixed by the seed."""
    conditions = {
        "always": "True",
        "once": f"first_time('{number}')",
        "chance": f"first_time('{number}a') or not first_time('{number}b') == {seed % 2}",
        "after": f"{test.other} in ran",
        "after-pass": f"{test.other} in passed",
        "stale": f"regenerate('client_{number}.py')" if test.act == "fail" else "False",
    }
    actions = {"fail": "assert False", "die": "segfault()", "arm": "crash_after_python()"}
    lines = [f"happens = {conditions[test.when]}", f"ran.append({number})"]
    if test.act == "skip":
        lines.append("pytest.skip()")
    elif test.act:
        lines.append(f"if happens: {actions[test.act]}")
    lines.append(f"passed.append({number})")
    return f"def test_{number}():\n" + "".join(f"    {line}\n" for line in lines)


REAL_PRELUDE = """
ran, passed = [], []
def regenerate(name):
    was_stale = pathlib.Path(name).read_text() != "NEW = 1"
    pathlib.Path(name).write_text("NEW = 1")
    return was_stale
"""
GATE_CONDITIONS = {"always": "True", "on-green": "not exitstatus", "lenient": "False"}


def _write_suite(project, suite, seed):
    sources = [_source_of(number, test, seed) for number, test in enumerate(suite.tests)]
    project.suite(REAL_PRELUDE + "".join(sources))
    for number, test in enumerate(suite.tests):
        if test.when == "stale":
            project.write(f"client_{number}.py", "OLD = 1")
    if suite.gate:
        project.conftest(f"""
            def pytest_sessionfinish(session, exitstatus):
                whole = len(session.items) == {len(suite.tests)} and not session.shouldfail
                if whole and {GATE_CONDITIONS[suite.gate]}: session.exitstatus = 1
        """)


def _retry_with_lf(project, args):
    """Return the last result of `pytest || pytest --lf || pytest --lf`."""
    result = project.run(*args)
    for _ in range(2):
        if result.status == 0:
            break
        result = project.run(*args, "--lf")
    return result


def check_real(project, seed):
    """Check a random suite in real processes, and return whether it ended green."""
    chance = random.Random(seed)
    suite = Suite.random(chance)
    suite.workers = 0  # xdist's own schedule would decide which faults are steady
    _write_suite(project, suite, seed)
    args = ["--sentinel-native-stacks=off"]
    if suite.exitfirst:
        args.append("-x")
    how = chance.choice(["run", "run", "user"])
    if how == "run":
        result = project.cli("run", f"--retries={chance.randint(0, 2)}", "--", *args)
    else:
        result = _retry_with_lf(project, args)
    debts = result.report["debts"]
    print(json.dumps(debts), suite)  # for the report of a test that fails
    return check(suite, how, result.report["verdict"], result.status, debts)
