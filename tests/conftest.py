"""The fixtures that all tests share. Their helpers are in tests/support."""

import signal

import pytest

pytest.register_assert_rewrite(
    "browser", "faults", "formats", "harness", "history_fixtures", "in_process"
)

import native  # noqa: E402
from browser import browser, visit  # noqa: E402, F401
from harness import Project  # noqa: E402


def pytest_configure():
    """Stop ignoring the signals that nohup or a background job ignores. Children inherit that."""
    for number in (signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)


@pytest.fixture
def project(tmp_path):
    """Yield an empty project, and afterwards end every process that was started in it."""
    empty_project = Project(tmp_path / "project")
    yield empty_project
    empty_project.end_processes()


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    """Return the path of the C++ library that `native` describes."""
    return native.build(tmp_path_factory.mktemp("native"))
