import pytest

pytest.register_assert_rewrite("harness", "formats")

from harness import Project  # noqa: E402


@pytest.fixture
def project(tmp_path):
    made = Project(tmp_path / "project")
    yield made
    made.end_processes()
