"""`teardown-sentinel run`: retries what failed, and replays what has passed only alone.

`loop` starts pytest once for each attempt. After each, `planner` reads the run's open debts and
chooses the next attempt, and `replays` says which tests a debt needs rerun. Whether an attempt has
cleared a debt is decided in the package `verdict`, and never here.
"""
