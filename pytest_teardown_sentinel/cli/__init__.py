"""The `teardown-sentinel` command, with one module for each of its subcommands.

Each has `register`, which declares its arguments, and a handler. The handler calls the package
that does the work, and returns a `CommandResult`. Only the `Console` prints.
"""
