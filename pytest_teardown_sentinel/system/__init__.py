"""The operating system, reached in ways that a test's mocks cannot disturb."""
