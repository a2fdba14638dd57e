"""Finds the tests that cause a recorded failure: a pure search, and the trials that feed it."""
