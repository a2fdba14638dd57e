"""The pytest plugin of `dev.py test --coverage`: it decides which tests are measured.

Measuring makes a test that starts processes nearly twice as slow. With `--sample`, every test still
runs once, but only a fixed sample is measured, so the figure is lower than the whole suite's.
"""

import os
import zlib
from pathlib import Path

import pytest
import sitecustomize

HERE = Path(__file__).resolve().parent
#: The tests in these folders start no process, so a sample can afford them all.
QUICK_FOLDERS = ("tests/unit/", "tests/replay/", "tests/compat/")
#: A sample has about one in this many of the other tests, which costs CI about half a minute.
SAMPLE_STEP = 12


def pytest_addoption(parser):
    parser.addoption(
        "--sample",
        action="store_true",
        help="run every test, but measure the coverage of only a fixed sample",
    )


def is_in_sample(item):
    """Return whether a test is in the sample. Adding or moving other tests does not change that."""
    if item.get_closest_marker("slow"):
        return False
    if item.nodeid.startswith(QUICK_FOLDERS):
        return True
    return zlib.crc32(item.name.encode()) % SAMPLE_STEP == 0


def is_measured(item):
    """Return whether what a test executes counts towards the figure."""
    if item.get_closest_marker("unmeasured"):
        return False
    if item.config.getoption("sample"):
        return is_in_sample(item)
    return True


@pytest.fixture(autouse=True, scope="session")
def _hide_measuring():
    """Keep the tests' processes from inheriting our sitecustomize.py. xdist's workers have it."""
    os.environ.pop("PYTHONPATH", None)


@pytest.fixture(autouse=True)
def _measure(request):
    """Have the processes of a test's `project` measured, or else measure nothing of the test."""
    if not is_measured(request.node):
        sitecustomize.measurement.stop()
        yield
        sitecustomize.measurement.start()
        return
    if "project" in request.fixturenames:
        project = request.getfixturevalue("project")
        project.env["PYTHONPATH"] += f"{os.pathsep}{HERE}"
    yield
