"""How often `history flaky` is right, on simulated teams whose bugs and flaky tests are known.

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


def simulate(chance, bugs, rate):
    """Return a test's record or None, and the commit of a bug that has lasted two runs or more."""
    bug_at = {}
    for _ in range(bugs):
        start = chance.randrange(5, COMMITS)
        bug_at |= dict.fromkeys(range(start, start + chance.randint(1, 8)), start)
    runs = []

    def add(commit, branch, bug):
        run = HistoryRun(commit, "report", "unit", "success", len(runs), commit, branch)
        run.job = "unit"
        run.test_set = "all"
        if bug or chance.random() < rate:
            signature = f"{bug or 'TimeoutError'} raised"
            run.failures.append(HistoryFailure("test", "t.a", "t.py::a", signature=signature))
        runs.append(run)

    def bug_of(commit):
        return f"Bug{bug_at[commit]}" if commit in bug_at else None

    for commit in range(COMMITS):
        inherited = bug_of(commit - chance.randint(1, 10))
        own_bug = f"Own{commit}" if chance.random() < 0.02 else None
        pushes = chance.randint(1, 3)
        for push in range(pushes):
            is_last = push == pushes - 1
            add(f"p{commit}.{push}", f"pr{commit}", inherited or (None if is_last else own_bug))
        add(f"c{commit}", "main", bug_of(commit))

    records = rank(runs, {"all": StoredSet(pack(["t.a"]))}).tests
    first_red = COMMITS
    while first_red - 1 in bug_at:
        first_red -= 1
    return next(iter(records), None), f"c{first_red}" if first_red < COMMITS - 1 else None


for bugs, rate in [(0, 0), (1, 0), (3, 0), (0, 0.02), (0, 0.1), (0, 0.5), (1, 0.1)]:
    chance = random.Random(0)
    statuses = Counter()
    for _ in range(TEAMS):
        record, culprit = simulate(chance, bugs, rate)
        status = record.status if record else "never failed"
        if status == "broken" and record.since_commit != culprit:
            status = "broken, wrongly"
        if culprit and status != "broken":
            status += " though broken"
        statuses[status] += 1
    print(f"{bugs} bugs, fails {rate:.0%} by chance: {dict(statuses.most_common())}")
