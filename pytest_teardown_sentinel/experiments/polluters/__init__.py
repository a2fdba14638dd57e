"""Finds the tests, or the imports, without which a failure does not happen.

`bisect`, `diagnose` and `run` all ask this one search. It knows nothing of processes: it gets its
answers from a `Trials`, so a simulation can play against it.

- `search` puts the steps in order, and is the place to start reading.
- `shortcuts` finds a candidate in about the time of one run, if the failure always happens.
- `bayes` finds one in any other case: a failure that comes and goes, or takes several tests.
- `accusation` proves a candidate in fresh processes, against other tests in its place.
"""
