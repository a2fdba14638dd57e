import signal

import pytest

pytest.register_assert_rewrite("harness", "formats")

import native  # noqa: E402
from harness import Project  # noqa: E402


def pytest_configure():
    """Under nohup or in a background job these are ignored, which every child would inherit."""
    for number in (signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)


@pytest.fixture
def project(tmp_path):
    made = Project(tmp_path / "project")
    yield made
    made.end_processes()


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    return native.build(tmp_path_factory.mktemp("native"))
