"""Which folders a trial's view covers, and which paths are led into it."""

from pathlib import Path

import pytest

from pytest_teardown_sentinel.experiments.views import scope
from pytest_teardown_sentinel.experiments.views.relocation import Relocation
from pytest_teardown_sentinel.model.plan import Plan


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/app", "/base/app"),
        ("-c/app/pytest.ini", "-c/base/app/pytest.ini"),
        ("/app/src:/application:/srv/app", "/base/app/src:/application:/srv/app"),
        ("file:///app/x", "file:///base/app/x"),
        ("redis://app/0", "redis://app/0"),
        ("postgresql:///app", "postgresql:///app"),
        ("/app/.venv/bin", "/app/.venv/bin"),
        ("/app/.venv2", "/base/app/.venv2"),
    ],
)
def test_only_paths_of_the_checkout_are_moved(text, expected):
    relocation = Relocation([Path("/app")], Path("/base"))
    relocation.installations = {"/app/.venv"}
    assert relocation.inward(text) == expected


def folders_for(cwd):
    return scope.folders_for(Plan(args=[], cwd=str(cwd)))


def test_a_home_folder_under_git_is_not_the_checkout(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".git").mkdir()
    checkout = tmp_path / "project"
    checkout.mkdir()
    (checkout / "pytest.ini").write_text("[pytest]\n")
    assert folders_for(checkout) == (checkout,)
    assert folders_for(tmp_path) == ()
    assert folders_for("/") == ()
