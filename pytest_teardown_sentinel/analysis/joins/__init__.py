"""Joins what earlier tests have left with what went wrong later.

Whenever a test fails, a fixture raises or a process sticks, we ask what earlier tests have left
that is still in force, and whether the fault touches it. `failures` asks that of an exception, and
`waits` of a hang. `remnants` makes the findings for what does not run, which are notes until
something suffers from them.

A touch is never proof, so the test that it leads to is only suspected of that fault.
"""
