"""How often `history flaky` is right, on simulated teams whose bugs and flaky tests are known.

python benchmarks/history_truth.py

Each team has 200 commits on main, and a pull request of one to three pushes for each. A pull
request is cut up to ten commits before it runs, and takes main's bugs from there. A bug on main
lasts from one to eight commits, and 2% of pull requests have a bug of their own.
"""

import random
from collections import Counter

from pytest_teardown_sentinel.history.flakiness import rank
from pytest_teardown_sentinel.history.test_sets import StoredSet, pack
from pytest_teardown_sentinel.model.history import HistoryFailure, HistoryRun

COMMITS = 200
TEAMS = 200
#: How many bugs get onto main, and how often the test fails by chance.
SCENARIOS = [(0, 0), (1, 0), (3, 0), (0, 0.02), (0, 0.1), (0, 0.5), (1, 0.1)]


def plant_bugs(chance, count):
    """Return the name of main's bug, by the number of each commit that has one."""
    bugs = {}
    for _ in range(count):
        start = chance.randrange(5, COMMITS)
        length = chance.randint(1, 8)
        for commit in range(start, start + length):
            bugs[commit] = f"Bug{start}"
    return bugs


def play_runs(chance, bugs, flake_rate):
    """Return all of a team's runs of its one test, in their order."""
    runs = []

    def add_run(commit, branch, bug):
        run = HistoryRun(commit, "report", "unit", "success", len(runs), commit, branch)
        run.job = "unit"
        run.test_set = "all"
        if bug or chance.random() < flake_rate:
            signature = f"{bug or 'TimeoutError'} raised"
            run.failures.append(HistoryFailure("test", "t.a", "t.py::a", signature=signature))
        runs.append(run)

    for commit in range(COMMITS):
        inherited_bug = bugs.get(commit - chance.randint(1, 10))
        own_bug = f"Own{commit}" if chance.random() < 0.02 else None
        pushes = chance.randint(1, 3)
        for push in range(pushes):
            if push == pushes - 1:  # the last push mends it
                own_bug = None
            add_run(f"p{commit}.{push}", f"pr{commit}", inherited_bug or own_bug)
        add_run(f"c{commit}", "main", bugs.get(commit))
    return runs


def broken_since(bugs):
    """Return the commit that broke main, if it is still broken and has been for two or more."""
    first_red = COMMITS
    while first_red - 1 in bugs:
        first_red -= 1
    if COMMITS - first_red < 2:
        return None
    return f"c{first_red}"


def judge_team(chance, bug_count, flake_rate):
    """Simulate one team. Return the status that its test is given, and what is wrong with that."""
    bugs = plant_bugs(chance, bug_count)
    runs = play_runs(chance, bugs, flake_rate)
    culprit = broken_since(bugs)
    records = rank(runs, {"all": StoredSet(pack(["t.a"]))}).tests
    status = records[0].status if records else "never failed"
    if status == "broken" and records[0].since_commit != culprit:
        status = "broken, wrongly"
    if culprit and status != "broken":
        status += " though broken"
    return status


def main():
    for bug_count, flake_rate in SCENARIOS:
        chance = random.Random(0)
        statuses = Counter(judge_team(chance, bug_count, flake_rate) for _ in range(TEAMS))
        print(f"{bug_count} bugs, fails {flake_rate:.0%} by chance: {dict(statuses.most_common())}")


if __name__ == "__main__":
    main()
