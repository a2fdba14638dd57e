"""`bisect`: finds the tests behind a recorded failure, crash or hang, for the report."""
