"""Runs a failed run's tests again in chosen ways, to prove what makes them fail.

Three commands share one engine:

- `recorded` finds the run in which something failed, and `locating` its command line here.
- `runner.TrialRunner` runs a `TrialSpec` as a `Trial`, in a private view (`views`). A *fresh* trial
  is a new pytest, started as the user would. A *forked* one is a child of a pytest that has already
  collected the tests, which is far cheaper but not quite the same.
- `target.Target` says whether a trial has shown the failure in question.
- `proof` weighs two settings against each other, and `polluters` searches for the tests to blame.

`bisect`, `diagnose` and `stress` add only their own questions and answers.
"""
