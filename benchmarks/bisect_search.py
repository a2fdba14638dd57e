"""How many runs `bisect` needs on 950 simulated tests, beside plain halving.

    python benchmarks/bisect_search.py [SEEDS]

The runs include reproducing the fault, confirming the answer, and checking the remaining tests.
"""

import random
import statistics
import sys

from pytest_teardown_sentinel.rerun.bisect.stages import Bisection

TESTS = [f"test_{n // 50}.py::test_{n}" for n in range(950)]
FILES = sorted({test.partition("::")[0] for test in TESTS})
#: name: (tests needed together, rate, whether the report suspects the right one)
FAULTS = {
    "one test, always": (1, 1.0, False),
    "one test, always, suspected": (1, 1.0, True),
    "a pair, always": (2, 1.0, False),
    "one test, 40% of runs": (1, 0.4, False),
    "no test, 40% of runs": (0, 0.4, False),
}


def ours(fails, suspects):
    bisection = Bisection(TESTS, suspects, FILES, None)
    while len(bisection.log) < 300 and (selection := bisection.next_selection()):
        bisection.record(selection.stage, selection.items, fails(selection.tests))
    answer = bisection.answer()
    return answer.runs, set(answer.tests) if answer.result != "not-reproduced" else None


def halving(fails, _):
    tests, runs = TESTS, 0
    while len(tests) > 1:
        half, runs = tests[: len(tests) // 2], runs + 1
        tests = half if fails(half) else tests[len(half) :]
    return runs, set(tests)


def simulate(search, seed, needed, rate, suspected):
    chance = random.Random(seed)
    guilty = set(chance.sample(TESTS, needed))
    runs, found = search(
        lambda tests: guilty.issubset(tests) and chance.random() < rate, list(guilty) * suspected
    )
    return runs, found == guilty


if __name__ == "__main__":
    seeds = int(sys.argv[1]) if sys.argv[1:] else 500
    for name, fault in FAULTS.items():
        row = f"{name:30}"
        for search in (ours, halving):
            runs, right = zip(*(simulate(search, s, *fault) for s in range(seeds)), strict=True)
            row += f"  {search.__name__}: median {statistics.median(runs):3.0f}, "
            row += f"most {max(runs):3}, right {sum(right) / seeds:6.1%}"
        print(row, flush=True)
