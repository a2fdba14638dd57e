"""Runs the command line, for `python -m pytest_teardown_sentinel`."""

import sys

from .cli.main import main

sys.exit(main())
