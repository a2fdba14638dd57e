"""Decides when two failures, or two faults, are the same. Every command asks here.

A *failure* is an exception in a test, and a *fault* is any finding, such as a crash at exit. How
alike two must be depends on the question, so each comparison takes a level:

=========================== ============= ========================================================
Compare with                Level         Used for
=========================== ============= ========================================================
`failure.same_failure`      "exact"       what a quarantine entry covers
                            "broad"       whether the history or `stress` has seen this failure
                            "message"     tests that fail together, in the history's "fix first"
                            "exception"   whether a retry met the same failure
`fault.same_fault`          "digest"      retries, the history, and `bisect --finding`
                            "stack"       whether a crash came back in a retry
                            "race"        whether one of `bisect`'s trials showed the crash
                            "family"      a memory fault that has moved to another stack
=========================== ============= ========================================================

An experiment pursues a failure by `failure.raised_at_the_same_place`.

A fault's digest and a failure's text are stored in users' histories and quarantine files, so
neither may change. Whether two ids name the same *test* is decided by `model.nodeids.same_test`.
"""
