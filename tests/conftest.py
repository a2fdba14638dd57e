import pytest

pytest.register_assert_rewrite("harness", "formats")

import native  # noqa: E402
from harness import Project  # noqa: E402


@pytest.fixture
def project(tmp_path):
    made = Project(tmp_path / "project")
    yield made
    made.end_processes()


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    return native.build(tmp_path_factory.mktemp("native"))
