"""Keeps many runs over time, and answers what one run cannot show.

`ingest` turns reports, JUnit files and CI job records into runs, and `store` keeps them in a
database. `identity` decides which runs may be compared, and `timeline` puts them in order. Then
each question has a module:

============== ==================================================================
`flakiness`    Which tests and teardowns fail, how often, and are they flaky?
`priorities`   What has each of those cost, and which should be fixed first?
`suggestions`  Which should enter the quarantine file, and which can leave it?
`precedents`   Are the failures of the run that has just ended new or known?
`alerts`       Which CI jobs keep failing?
`triage`       Is each failure on a commit that commit's doing?
============== ==================================================================

These return data, which `text` and `page` format. The two hardest rules are in `evidence`, which
tells a bug from a flake, and in `writing`, which counts each run once.
"""
