"""Decides what a run's attempts add up to: what is forgiven, the verdict and the exit status.

Each attempt leaves *debts*, and a run is green only when none is open. Only a later attempt that
put the same thing to the test, and passed, clears one.

============= =====================================================================================
Kind          What is owed
============= =====================================================================================
failed-test   A pass of that test, after the same tests that ran before it.
later-tests   A run of the tests after it, now that it has passed: it may break them by passing.
never-ran     A run of the tests that a crash or -x left out.
finding       A run of the same tests in which that crash, hang or other fault does not happen.
unseen-exit   A clean exit, since a process that died in mid-run never came to its exit.
hidden-gate   The say of a check, such as a coverage threshold, that a red run kept from judging.
cut-short     A run from start to end.
============= =====================================================================================

Say that `test_b` crashes among `a b c`. That leaves a failed test, a finding, an unseen exit, and
`c`, which never ran. A retry of `c b` in which both pass clears nothing yet, but shows that `b` can
pass. A replay of `a b c` to a clean exit then clears all four, and the verdict is "flaky".

`ledger.report_of` judges one attempt, `retries.combine` adds a retry, and `shards.join` joins runs
of different tests. All three end in `decision.decide`. The package reads no file.
"""
