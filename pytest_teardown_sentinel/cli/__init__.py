"""The teardown-sentinel command, one module per subcommand."""
