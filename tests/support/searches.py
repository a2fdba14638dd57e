"""Runs the commands that start many trials: `bisect`, `diagnose`, `stress` and --investigate."""

import sys

#: A search starts pytest up to 60 times, so it needs longer than the harness allows one command.
#: Only a hang comes near this.
SEARCH_PATIENCE = 600


def start_search(project, *args):
    """Start a `teardown-sentinel` command, whose temporary files stay in the test's own folder."""
    command = (sys.executable, "-m", "pytest_teardown_sentinel", *args)
    return project.launch(*command, env={"TMPDIR": str(project.scratch)})


def finish_search(running):
    """Wait for a search, and return its result. Its output must fit into a pipe."""
    running.process.wait(SEARCH_PATIENCE)
    return running.finish()


def run_search(project, *args):
    return finish_search(start_search(project, *args))
