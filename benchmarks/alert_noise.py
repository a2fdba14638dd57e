"""How many notices a job that fails 40% of the time makes, against the two-in-a-row rule.

python benchmarks/alert_noise.py
"""

import itertools
import random

from pytest_teardown_sentinel.history.job_states import state_of

JOBS = 1_000
FAILURE_RATE = 0.4
#: A job's state is judged from this many of its latest runs.
WINDOW = 50
# Whether a run has failed, and whether it has flaked.
PASSED = (False, False)
FAILED = (True, False)


def count_changes(states):
    """Return how often a state differs from the one before. Each change makes a notice."""
    return sum(before != after for before, after in itertools.pairwise(states))


def our_states(runs):
    """Yield the job's state after each run."""
    for end in range(1, len(runs) + 1):
        start = max(end - WINDOW, 0)
        yield state_of(runs[start:end]).name


def two_in_a_row_states(runs):
    """Yield, after each run, whether it and the one before have both failed."""
    yield False
    for before, after in itertools.pairwise(runs):
        yield before == FAILED and after == FAILED


def compare(commits):
    """Print how many notices each rule makes for one job, on average."""
    ours = 0
    theirs = 0
    for seed in range(JOBS):
        chance = random.Random(seed)
        runs = [FAILED if chance.random() < FAILURE_RATE else PASSED for _ in range(commits)]
        ours += count_changes(our_states(runs))
        theirs += count_changes(two_in_a_row_states(runs))
    print(
        f"{commits} commits: {ours / JOBS:.1f} notices against {theirs / JOBS:.1f}, "
        f"{theirs / ours:.1f} times fewer"
    )


def failures_until_alert():
    """Return how many failures in a row it takes for a stable job to count as failing."""
    runs = [PASSED] * 30
    for failures in range(1, 9):
        runs.append(FAILED)
        if state_of(runs).name == "failing":
            return failures
    raise AssertionError("a job that has broken makes no alert")


if __name__ == "__main__":
    compare(commits=50)
    compare(commits=200)
    print(f"A stable job that breaks alerts on failure number {failures_until_alert()}.")
