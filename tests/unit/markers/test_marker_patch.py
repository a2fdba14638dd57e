"""The edits that markers.patch is made of."""

import codecs

import pytest

from pytest_teardown_sentinel.journal.events import Gate
from pytest_teardown_sentinel.markers.edits import set_exclude
from pytest_teardown_sentinel.markers.patch import make_patch
from pytest_teardown_sentinel.markers.source import MARK, add_markers
from pytest_teardown_sentinel.model.report import MarkerAdvice

SETTING = r"threadleak_exclude = 'pool-\d+$'"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("[tool.pytest]", f"[tool.pytest]\n{SETTING}\n"),
        ("[pytest]\r\na = 1\r\n", f"[pytest]\r\na = 1\r\n{SETTING}\r\n"),
        (
            "[tool.pytest.ini_options]\na = 1\n\n# linting\n[tool.ruff]\n",
            f"[tool.pytest.ini_options]\na = 1\n{SETTING}\n\n# linting\n[tool.ruff]\n",
        ),
        ("[pytest]\nthreadleak_exclude = '''\nx''' # why\n", f"[pytest]\n{SETTING} # why\n"),
        ("[tool]\npytest.ini_options.a = 1\n", None),
        ("[tool.pytest]\n[tool.pytest.ini_options]\n", None),
    ],
)
def test_the_setting_in_toml(before, after):
    assert set_exclude(before, r"pool-\d+$", toml=True) == after


def test_a_quote_in_the_pattern_needs_a_basic_string():
    edited = set_exclude("[pytest]\n", r"Bob's-\d", toml=True)
    assert edited == '[pytest]\nthreadleak_exclude = "Bob\'s-\\\\d"\n'


def test_a_long_ini_value_is_replaced_whole():
    before = "[pytest]\nthreadleak_exclude =\n  old\nother = 1\n"
    assert set_exclude(before, "a", toml=False) == "[pytest]\nthreadleak_exclude = a\nother = 1\n"


def test_pytest_is_imported_below_the_docstring():
    edited = add_markers('"""Tests."""\ndef test_a(): pass\n', [["test_a"]])
    assert edited == f'"""Tests."""\nimport pytest\n@{MARK}\ndef test_a(): pass\n'


def test_a_marker_goes_below_a_descriptor():
    source = "import pytest\nclass T:\n    @staticmethod\n    def test_a(): pass\n"
    assert f"@staticmethod\n    @{MARK}\n" in add_markers(source, [["T", "test_a"]])


def test_an_inherited_test_has_its_class_marked():
    source = "import pytest\nclass T(Base): pass\n"
    assert f"@{MARK}\nclass T" in add_markers(source, [["T", "test_a"]])


def patch_for(folder, content):
    (folder / "t.py").write_bytes(content)
    advice = MarkerAdvice("marker", "", "", targets=["t.py::test_a"])
    return make_patch([advice], folder, Gate())


def test_a_byte_order_mark_stays_first(tmp_path):
    patch, _ = patch_for(tmp_path, codecs.BOM_UTF8 + b"def test_a(): pass\n")
    assert b"\n+" + codecs.BOM_UTF8 + b"import pytest\n" in patch


def test_a_file_that_cannot_be_parsed_is_left_to_the_user(tmp_path):
    _, by_hand = patch_for(tmp_path, b"def (")
    assert by_hand == ["t.py"]
