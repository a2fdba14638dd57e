"""Starts coverage.py in every Python that has this folder on its PYTHONPATH.

coverage.py's own support for subprocesses does not reach the supervisor, which analyses and
reports every run. The supervisor starts with `-S -I`, so it reads no start-up file, and it ends
by `os._exit` or by a signal, so it runs no atexit handler. This module adds itself to the
supervisor's command line, and saves the data just before either ending. Other processes keep the
real `os._exit`, because tests call it and check how it is reported.

The figure is a lower bound, since these are not measured:

- A process that crashes, is killed or calls `os._exit` before its atexit handlers have run.
- The supervisor's shortcut of staying in pytest's interpreter, which a tracer rules out.
- The helpers that start with `-S` through `subprocess`: the stack reader, and a trial's warden.
"""

import atexit
import os
import posix
import sys

import coverage

HERE = os.path.dirname(os.path.abspath(__file__))
ROOT = os.path.dirname(os.path.dirname(os.path.dirname(HERE)))
DATA_FILE = os.path.join(ROOT, ".coverage_data", "data")
SITE_PACKAGES = os.path.dirname(os.path.dirname(coverage.__file__))
#: Goes in front of the program of `python -S -c`, and leaves sys.path as it found it.
BOOT = (
    f"import sys; sys.path[:0] = [{HERE!r}]; sys.path += [{SITE_PACKAGES!r}]; "
    "import sitecustomize; sys.path[:] = sys.path[1:-1]; "
)

# No configuration file and no COVERAGE_* variable, which would reach the tests of pytest-cov.
measurement = coverage.Coverage(
    data_file=DATA_FILE,
    data_suffix=True,
    config_file=False,
    branch=True,
    include=[os.path.join(ROOT, "pytest_teardown_sentinel", "*")],
)
measurement.set_option("run:disable_warnings", ["no-data-collected", "trace-changed"])


def saving_first(function):
    """Wrap a function that may end the process, so that the data is saved before it is called."""

    def wrapper(*args):
        measurement.save()
        return function(*args)

    return wrapper


def measuring_bare_python(start_program):
    """Wrap `execve` or `posix_spawn`, so that a `python -S -c` that it starts is measured."""

    def wrapper(path, argv, environment, **options):
        argv = list(argv)
        if "-S" in argv and "-c" in argv:
            program = argv.index("-c") + 1
            argv[program] = BOOT + argv[program]
        return start_program(path, argv, environment, **options)

    return wrapper


def finish():
    """Stop measuring, and save the data."""
    measurement.stop()
    measurement.save()


posix.execve = saving_first(measuring_bare_python(posix.execve))
posix.posix_spawn = measuring_bare_python(posix.posix_spawn)
if sys.flags.no_site:
    os._exit = saving_first(os._exit)
    os.kill = saving_first(os.kill)
atexit.register(finish)
measurement.start()
