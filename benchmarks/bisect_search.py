"""How many runs `bisect` needs on 950 simulated tests, and how often it names an innocent one.

    python benchmarks/bisect_search.py [SEEDS]

The runs include reproducing the fault, the controls, and the command that it prints.
"""

import random
import statistics
import sys

from pytest_teardown_sentinel.experiments.bisect.stages import Bisection

TESTS = [f"test_{n // 50}.py::test_{n}" for n in range(950)]
FILES = sorted({test.partition("::")[0] for test in TESTS})
#: name: (tests needed together, the chance of the fault in a run of n tests that has those)
FAULTS = {
    "one test": (1, lambda n, few: 1.0),
    "a pair": (2, lambda n, few: 1.0),
    "one test, 40% of runs": (1, lambda n, few: 0.4),
    "any 2 to 6 tests": (0, lambda n, few: n >= few),
    "each test adds a chance": (0, lambda n, few: 1 - (1 - few / 200) ** n),
    "no test, 40% of runs": (0, lambda n, few: 0.4),
}


def simulate(seed, needed, rate):
    chance = random.Random(seed)
    guilty, few = set(chance.sample(TESTS, needed)), chance.randint(2, 6)
    bisection, controls = Bisection(TESTS, [], FILES, None), 0
    while len(bisection.log) < 300 and (selection := bisection.next_selection()):
        tests, controls = selection.tests, controls + (selection.stage == "rest")
        failed = guilty.issubset(tests) and chance.random() < rate(len(tests), few)
        bisection.record(selection.stage, selection.items, failed)
    answer = bisection.answer()
    right = set(answer.tests) == guilty and (answer.result != "inconclusive" or answer.grows)
    return answer.runs, controls, right, not guilty.issuperset(answer.tests)


if __name__ == "__main__":
    seeds = int(sys.argv[1]) if sys.argv[1:] else 1_000
    for name, fault in FAULTS.items():
        runs, controls, right, wrong = zip(
            *(simulate(s, *fault) for s in range(seeds)), strict=True
        )
        print(
            f"{name:25} median {statistics.median(runs):3.0f} runs, most {max(runs):3}, "
            f"{statistics.median(controls):2.0f} controls; right {sum(right) / seeds:6.1%}, "
            f"an innocent test {sum(wrong) / seeds:5.1%}",
            flush=True,
        )
