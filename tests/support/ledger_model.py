"""Random suites with planted faults, played against the ledger: simulated, or in real processes."""

import json
import random
from dataclasses import dataclass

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

FAULTS = ("fail", "die", "arm")  # arm: crash at exit
GATES = (None, None, None, None, "always", "on-green", "lenient")
#: A gate, and whether the tests were green, for which the gate fails the run.
VIOLATIONS = {("always", True), ("always", False), ("on-green", True)}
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
        act = chance.choice([None] * 9 + ["skip"])
        if chance.random() < 0.45:
            act = chance.choice(FAULTS)
        kinds = ["always", "stale", "once", "once", "once", "once", "chance", "chance", "chance"]
        if number:
            kinds += ["after", "after-pass", "after-pass"]
        when = chance.choice(kinds)
        if when == "stale" and act in FAULTS:
            act = "fail"
        other = chance.randrange(number) if when.startswith("after") else None
        return cls(act, when, other)


@dataclass
class Suite:
    tests: list[Planted]
    gate: str | None = None
    exitfirst: bool = False
    workers: int = 0
    rate: float = 0.4
    """Of the tests that act by chance."""

    @classmethod
    def random(cls, chance):
        tests = [Planted.random(chance, number) for number in range(chance.randint(1, 6))]
        if chance.random() < 0.2:  # a long suite, whose faults come late
            padding = chance.randint(10, 40)
            for test in tests:
                if test.other is not None:
                    test.other += padding
            tests = [Planted() for _ in range(padding)] + tests
        return cls(tests, chance.choice(GATES), chance.random() < 0.2, chance.choice([0, 0, 0, 2]))

    @classmethod
    def with_only_chance(cls, chance, size, flaky, rate):
        """A suite of up to `size` tests, up to `flaky` of which go wrong at this rate."""
        tests = [Planted() for _ in range(chance.randint(flaky, size))]
        for number in chance.sample(range(len(tests)), chance.randint(1, flaky)):
            tests[number] = Planted(chance.choice(["fail"] * 4 + ["die", "arm"]), "chance")
        gate = chance.choice([None, None, "lenient"])
        return cls(tests, gate, chance.random() < 0.2, chance.choice([0, 0, 0, 2]), rate)

    def steady_faults(self):
        """Those that make every full run red, each with whether it depends on the order."""
        faults = set()
        if self.gate in ("always", "on-green"):
            faults.add(("gate", self.gate == "on-green"))
        for number, test in enumerate(self.tests):
            if test.act not in FAULTS:
                continue
            if test.when in ("always", "stale"):
                faults.add((test.act, False))
            elif test.other is not None and self._always_follows(number, test):
                faults.add((test.act, True))
        return faults

    def _always_follows(self, number, test):
        if self.workers and test.other % 2 != number % 2:
            return False
        return test.when == "after" or self.tests[test.other].act != "skip"


def name(number):
    return f"test_it.py::test_{number}"


class Simulation:
    """Makes of each plan the report that the analysis would."""

    def __init__(self, suite, chance):
        self.suite = suite
        self.chance = chance
        self.seen = set()
        self.changed_files = []

    def _act_of(self, number, ran, passed):
        test = self.suite.tests[number]
        first = number not in self.seen
        self.seen.add(number)
        if test.when == "stale" and test.act == "fail" and not first:
            self.changed_files = ["client.py"]
        happens = {
            "always": True,
            "once": first,
            "stale": first,
            "chance": self.chance.random() < self.suite.rate,
            "after": test.other in ran,
            "after-pass": test.other in passed,
        }
        return test.act if test.act == "skip" or happens[test.when] else None

    def _run_process(self, process, queue, cases, *, exitfirst):
        """Return the process, its crash if it has one, and whether -x has stopped the run."""
        ran = []
        passed = set()
        armed = died = stopped = False
        for number in queue:
            act = self._act_of(number, ran, passed)
            ran.append(number)
            outcome = {"fail": "failed", "die": "failed", "skip": "skipped"}.get(act, "passed")
            cases[number] = Case(name(number), outcome, SECONDS_PER_TEST)
            if outcome == "passed":
                passed.add(number)
            else:
                cases[number].attempts = [Execution(outcome, process=process)]
            armed = armed or act == "arm"
            died = act == "die"
            stopped = outcome == "failed" and exitfirst
            if died or stopped:
                break
        crash = None
        if died:
            crash = Finding("crash", "error", "", process, "call", mid_run=True)
            crash.signature = crash.signal = str(ran[-1])
            crash.tests = [name(ran[-1])]
        elif armed:
            crash = Finding("crash", "error", "", process, "finalize")
            crash.signature = crash.signal = "exit"
        record = Process(process, phase="call" if died else "", tests=[*map(name, ran)])
        return record, crash, stopped

    def attempt(self, plan):
        suite = self.suite
        order = list(range(len(suite.tests)))
        if plan.tests is not None:
            order = [int(nodeid.rpartition("_")[2]) for nodeid in plan.tests]
        parallel = suite.workers and (plan.distributed or not plan.replay)
        queues = {plan.worker or "main": order}
        if parallel:
            queues = {f"gw{k}": [n for n in order if n % 2 == k] for k in range(2)}
        cases = {n: Case(name(n), "not_run", SECONDS_PER_TEST) for n in order}
        processes = [] if "main" in queues else [Process("main")]
        findings = []
        self.changed_files = []
        stopped = False
        for process, queue in queues.items():
            exitfirst = suite.exitfirst and not plan.to_the_end
            queue = [] if stopped else queue
            record, crash, stops = self._run_process(process, queue, cases, exitfirst=exitfirst)
            stopped = stopped or stops
            processes.append(record)
            findings += [crash] if crash else []
        counts = Counts.of(cases.values())
        main_died = any(one.mid_run and one.process == "main" for one in findings)
        green = not counts.failed and not main_died
        whole = len(order) == len(suite.tests) and not counts.not_run
        if not main_died and whole and (suite.gate, green) in VIOLATIONS:
            gate = Finding("status-changed", "error", "", signature="gate", deliberate=True)
            gate.gate = "hook"
            gate.phase = "session-finish"
            findings.append(gate)
        gates = ["hook"] if suite.gate else []
        attempt = Attempt(
            "passed",
            processes=processes,
            duration=SECONDS_PER_TEST * len(order),
            status=int(bool(counts.failed or findings)),
            planned=plan.previous is not None,
            whole=plan.tests is None,
            distribution="xdist" if parallel or plan.worker else "",
            gates=gates,
            hidden_gates=[] if green else gates,
            changed_files=self.changed_files,
        )
        result = AttemptResult(
            attempt=attempt,
            tests=list(cases.values()),
            findings=merge_alike(findings),
            supervised=True,
        )
        return report_of(result)


def play_run(world, planner):
    """Return the final report of `run`."""
    report = world.attempt(Plan(args=[]))
    while following := planner.after(report):
        assert len(report.attempts) < 80, "it does not end"
        following.plan.previous = "earlier"
        report = combine(report, world.attempt(following.plan))
    conclude(report, planner, "auto", fail_on_flaky=False)
    return report


def play_user(world, chance):
    """Return the final report after retries of whatever a user might choose."""
    report = world.attempt(Plan(args=[]))
    for _ in range(chance.randint(1, 4)):
        if report.open_debts:
            failed = [test.nodeid for test in report.tests if test.outcome == "failed"]
            some = [test.nodeid for test in report.tests if chance.random() < 0.5]
            plan = Plan(args=[], replay=True, tests=chance.choice([failed, some, None]) or None)
            plan.distributed = chance.random() < 0.5
            report = combine(report, world.attempt(plan))
    return report


def simulate(seed):
    """Return the suite, how it was retried, and the final report."""
    chance = random.Random(seed)
    suite = Suite.random(chance)
    world = Simulation(suite, chance)
    how = chance.choice(["run", "run", "run with a budget", "user"])
    if how == "user":
        return suite, how, play_user(world, chance)
    budget = chance.choice([0, 3 * SECONDS_PER_TEST]) if how == "run with a budget" else None
    return suite, how, play_run(world, Planner(chance.randint(0, 3), budget))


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
    """Green means no steady fault. Only an unchecked order may hide one, and that must be said."""
    green = verdict in ("passed", "flaky")
    assert green == (status == 0)
    assert green == all(debt["state"] != "open" for debt in debts)
    if green:
        faults = suite.steady_faults()
        unchecked = how != "run" and any(debt["replay"] == "not-checked" for debt in debts)
        # A user's retry may be whole, and yet have the tests on other workers or after a failure.
        if unchecked or (how == "user" and _order_may_hide(suite)):
            faults = {fault for fault in faults if not fault[1]}
        assert not faults
    return green


def _order_may_hide(suite):
    return suite.workers or any(test.when == "after-pass" for test in suite.tests)


def check_simulated(seed):
    suite, how, report = simulate(seed)
    debts = [{"state": debt.state, "replay": debt.replay} for debt in report.debts]
    return check(suite, how, report.verdict, report.exit_code, debts)


def _source_of(number, test, seed):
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


def check_real(project, seed):
    chance = random.Random(seed)
    suite = Suite.random(chance)
    suite.workers = 0  # xdist's own schedule would decide which faults are steady
    sources = [_source_of(number, test, seed) for number, test in enumerate(suite.tests)]
    project.suite(REAL_PRELUDE + "".join(sources))
    for number, test in enumerate(suite.tests):
        if test.when == "stale":
            project.write(f"client_{number}.py", "OLD = 1")
    rule = {"always": "True", "on-green": "not exitstatus", "lenient": "False"}.get(suite.gate)
    if rule:
        project.conftest(f"""
            def pytest_sessionfinish(session, exitstatus):
                whole = len(session.items) == {len(suite.tests)} and not session.shouldfail
                if whole and {rule}: session.exitstatus = 1
        """)
    args = ["--sentinel-native-stacks=off"]
    if suite.exitfirst:
        args.append("-x")
    how = chance.choice(["run", "run", "user"])
    if how == "run":
        result = project.cli("run", f"--retries={chance.randint(0, 2)}", "--", *args)
    else:
        result = project.run(*args)
        for _ in range(2):
            result = project.run(*args, "--lf") if result.status else result
    print(json.dumps(result.report["debts"]), suite)
    return check(suite, how, *result.ending, result.report["debts"])
