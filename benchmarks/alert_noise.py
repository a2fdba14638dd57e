"""How many notices a job that fails 40% of the time makes, against the two-in-a-row rule."""

import itertools
import random

from pytest_teardown_sentinel.history.job_states import state_of

JOBS, WINDOW = 1_000, 50


def changes(states):
    return sum(before != after for before, after in itertools.pairwise(states))


for commits in (50, 200):
    ours = theirs = 0
    for seed in range(JOBS):
        chance = random.Random(seed)
        runs = [(chance.random() < 0.4, False) for _ in range(commits)]
        ours += changes(state_of(runs[max(n - WINDOW, 0) : n]).name for n in range(1, commits + 1))
        theirs += changes([False, *(a[0] and b[0] for a, b in itertools.pairwise(runs))])
    print(
        f"{commits} commits: {ours / JOBS:.1f} notices against {theirs / JOBS:.1f}, "
        f"{theirs / ours:.1f} times fewer"
    )

stable = [(False, False)] * 30
first = next(n for n in range(1, 9) if state_of(stable + [(True, False)] * n).name == "failing")
print(f"A stable job that breaks alerts on failure number {first}.")
