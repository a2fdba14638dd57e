"""What the search for polluters costs on 950 simulated tests, and how often it is right.

    python benchmarks/polluter_search.py [SEEDS]

The runs include the proof and the look for a second culprit. "Suites" is all the tests that they
ran, in runs of the whole suite. There is no victim, as for a crash at exit.
"""

import random
import statistics
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/support"))
from simulated_trials import TESTS, SimulatedTrials, bisect

#: For each fault: how many particular tests it needs, and its chance in a run that has those.
#: That depends on the run's number of tests, and on a number from 2 to 6 that each search draws.
FAULTS = {
    "one test": (1, lambda count, few: 1.0),
    "a pair": (2, lambda count, few: 1.0),
    "one test, 40% of runs": (1, lambda count, few: 0.4),
    "any 2 to 6 tests": (0, lambda count, few: count >= few),
    "each test adds a chance": (0, lambda count, few: 1 - (1 - few / 200) ** count),
    "no test, 40% of runs": (0, lambda count, few: 0.4),
    "no test, 10% of runs": (0, lambda count, few: 0.1),
}


def simulate(seed, needed, rate, can_fork):
    """Return one search's trials, whether it was right, and whether it named an innocent."""
    chance = random.Random(seed)
    guilty = set(chance.sample(TESTS, needed))
    few = chance.randint(2, 6)

    def outcome(tests, files):
        return guilty.issubset(tests) and chance.random() < rate(len(tests), few)

    trials = SimulatedTrials(outcome, can_fork=can_fork)
    answer = bisect(trials)
    names_an_innocent = not guilty.issuperset(answer.tests) or bool(answer.files)
    if needed:
        is_right = set(answer.tests) == guilty
    elif rate(0, few):
        is_right = answer.result == "import"
    else:
        is_right = answer.grows
    return trials, is_right and not names_an_innocent, names_an_innocent


def main(seeds):
    for can_fork in (True, False):
        print("With forks:" if can_fork else "Without forks:")
        for name, (needed, rate) in FAULTS.items():
            results = [simulate(seed, needed, rate, can_fork) for seed in range(seeds)]
            searches, right, wrong = zip(*results, strict=True)
            runs = statistics.median(trials.runs for trials in searches)
            fresh = statistics.median(trials.fresh_runs for trials in searches)
            suites = statistics.median(trials.tests_run for trials in searches) / len(TESTS)
            print(
                f"  {name:24} median {runs:3.0f} runs, {fresh:3.0f} fresh, {suites:4.1f} suites; "
                f"right {sum(right) / seeds:6.1%}, an innocent {sum(wrong) / seeds:5.1%}",
                flush=True,
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000)
