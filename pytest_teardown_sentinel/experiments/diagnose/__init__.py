"""Says why a test is flaky. A node id goes in, the `causes` are tried, a `Diagnosis` comes out.

The tested process imports this package for its dials, so nothing is imported here.
"""
