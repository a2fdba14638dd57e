"""The operating system, reached in ways that a test's mocks cannot disturb.

Paths and process ids go in, and plain values come out. It knows nothing of pytest or reports.
"""
