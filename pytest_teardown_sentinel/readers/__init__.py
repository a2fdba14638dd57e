"""Readers of what other programs write: stack dumps, JUnit files, job records and logs."""
