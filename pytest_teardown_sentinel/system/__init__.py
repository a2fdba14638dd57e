"""The operating system, reached in ways that a test's mocks cannot disturb.

Paths and process ids go in, and plain values come out. The package also knows this process's
secrets, since they come from its environment. It knows nothing of pytest or reports.
"""
