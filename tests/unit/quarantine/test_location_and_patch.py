"""Where the quarantine file is, and the changes that are made to its text."""

import pytest

from pytest_teardown_sentinel.model.attempt import QuarantineEntry
from pytest_teardown_sentinel.quarantine import editing, file
from pytest_teardown_sentinel.quarantine.location import guess_rootdir, locate
from pytest_teardown_sentinel.system.diffs import unified_diff

NAME = "sentinel-quarantine.toml"


def entry(signature):
    return QuarantineEntry(None, signature, "me", "2999-01-01", "races")


def table(signature):
    return editing.edited("", added=[entry(signature)], removed=[])


def test_the_default_file_counts_only_if_it_exists(tmp_path):
    assert locate(None, tmp_path) is None
    (tmp_path / NAME).touch()
    assert locate(None, tmp_path) == str(tmp_path / NAME)


def test_off_overrules_the_default_file(tmp_path):
    (tmp_path / NAME).touch()
    assert locate("off", tmp_path) is None


@pytest.fixture
def inner(tmp_path, monkeypatch):
    """Move into a folder below one that has a quarantine file."""
    (tmp_path / NAME).touch()
    folder = tmp_path / "inner"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


def test_a_recorded_rootdir_around_us_comes_first(inner):
    assert guess_rootdir(inner / "reports", str(inner)) == inner


def test_a_rootdir_from_elsewhere_yields_to_the_nearest_file(inner):
    assert guess_rootdir(inner / "reports", "/elsewhere") == inner.parent


def test_a_removed_entry_leaves_the_comment_on_the_next():
    text = f"{table('a')}\n{table('b')}\n# about c\n{table('c')}"
    edited = editing.edited(text, added=[], removed=[entry("b")])
    assert edited == f"{table('a')}\n# about c\n{table('c')}"


def test_an_inline_entry_can_be_removed():
    text = 'entry = [{signature = "a", owner = "me", until = 2999-01-01, reason = "races"}]\n'
    assert file.parse(editing.edited(text, added=[], removed=[entry("a")]), NAME) == []


def test_a_patch_names_a_new_file_from_the_top_of_the_repository(inner):
    (inner.parent / ".git").mkdir()
    patch = editing.patch(inner / NAME, added=[entry("a")], removed=[])
    assert patch.startswith(f"--- /dev/null\n+++ b/inner/{NAME}\n")


def test_a_diff_marks_a_missing_newline_and_a_name_with_a_space():
    assert unified_diff("a b", b"x", b"y\n").splitlines() == [
        b"--- a/a b\t",
        b"+++ b/a b\t",
        b"@@ -1 +1 @@",
        b"-x",
        b"\\ No newline at end of file",
        b"+y",
    ]
