"""Who owns a test, by CODEOWNERS."""

import subprocess

import pytest

from pytest_teardown_sentinel.readers.codeowners import CodeOwners

RULES = """\
# teams
* @all
api/ @api # ours
/docs/* @docs
"""


@pytest.mark.parametrize(
    ("path", "owner"),
    [("a.py", "@all"), ("x/api/t/a.py", "@api"), ("docs/a.py", "@docs"), ("docs/b/a.py", "@all")],
)
def test_the_last_rule_that_matches_decides(tmp_path, path, owner):
    (tmp_path / "CODEOWNERS").write_text(RULES)
    assert CodeOwners(tmp_path).of(f"{path}::test") == owner


@pytest.fixture(autouse=True)
def outside_ci(monkeypatch):
    monkeypatch.delenv("GITLAB_CI", raising=False)


def owner_by(folder, place, rules, path="src/api/tests/test_a.py"):
    (folder / place).mkdir(exist_ok=True)
    (folder / place / "CODEOWNERS").write_text(rules)
    return CodeOwners(folder).of(f"{path}::test")


@pytest.mark.parametrize(
    ("rules", "on_github", "on_gitlab"),
    [
        ("* @all\napi/tests/ @api", "@all", "@api"),
        ("* @all\n/src @src", "@src", "@all"),
        ("* @all\n/src/** @src", "@src", "@all"),
        ("* @all\n/src/**/*.py @src", "@src", "@src"),
        ("* @all\ntest_[a-c].py @set", "@all", "@set"),
        ("* @all\ntest_[^a].py @set\ntest_[z-a].py @none", "@all", "@all"),
        ("* @all\n!/src/api/", "@all", None),
        ("!*.py\n* @all", "@all", None),
        ("* @all\n/src/", None, None),
        ("* @all\t# and not @them", "@all", "@all"),
    ],
)
def test_each_service_reads_a_rule_in_its_own_way(tmp_path, rules, on_github, on_gitlab):
    assert owner_by(tmp_path, ".github", rules) == on_github
    (tmp_path / ".github/CODEOWNERS").unlink()
    assert owner_by(tmp_path, ".gitlab", rules) == on_gitlab


@pytest.mark.parametrize(
    ("rules", "owner"),
    [
        ("* @all\n[Backend]\n/src/ @back\n^[Style][2] @style @all\n*.py", "@all @back @style"),
        ("[Backend]\n/src/ @old\n[Docs]\n*.md @docs\n[BACKEND]\n*.py @new", "@new"),
        ("* @all\n[Backend]\n/src/ @back\n!tests/", "@all"),
    ],
)
def test_each_of_gitlabs_sections_names_owners(tmp_path, rules, owner):
    assert owner_by(tmp_path, ".", rules) == owner


@pytest.mark.parametrize(
    ("remote", "owner"),
    [
        ("git@gitlab.example.org:shop/github-sync.git", "@api"),
        ("https://github.example.org/shop/gitlab-sync", "@all"),
        ("https://git.example.org/shop", "@api"),
    ],
)
def test_the_remote_and_then_the_files_tell_the_service(tmp_path, remote, owner):
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    subprocess.run(["git", "remote", "add", "origin", remote], cwd=tmp_path, check=True)
    (tmp_path / ".gitlab-ci.yml").touch()
    assert owner_by(tmp_path, ".", "* @all\napi/tests/ @api") == owner
