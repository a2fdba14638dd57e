"""How the marker patch sets `threadleak_exclude` in a configuration file."""

from pytest_teardown_sentinel.markers.edits import set_exclude


def test_it_is_added_to_an_ini_file():
    assert set_exclude("[pytest]", "a|b", toml=False) == "[pytest]\nthreadleak_exclude = a|b\n"


def test_an_old_value_is_replaced_and_line_endings_are_kept():
    edited = set_exclude("[tool:pytest]\r\nthreadleak_exclude: a\r\n", "a|b", toml=False)
    assert edited == "[tool:pytest]\r\nthreadleak_exclude = a|b\r\n"


def test_it_is_added_to_pytests_own_table_in_toml():
    edited = set_exclude("[tool.pytest]\n[other]\n", "a|b", toml=True)
    assert edited == "[tool.pytest]\nthreadleak_exclude = 'a|b'\n[other]\n"


def test_a_file_without_a_table_for_pytest_is_not_edited():
    assert set_exclude("[project]\n", "a|b", toml=True) is None
