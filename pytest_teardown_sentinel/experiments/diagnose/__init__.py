"""`diagnose`: says why a test is flaky.

A `study.Study` pins every source of chance, and runs the test alone. Then each `Cause` in
`steps.steps_for` varies one kind of thing, the cheap and likely first, until one has a `Proof`.
`session` shares the budget among several tests, and words the answers.
"""
