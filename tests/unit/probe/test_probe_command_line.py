"""A command line is split into options as pytest's own parser would do it."""

import pytest

from pytest_teardown_sentinel.probe import private


@pytest.mark.parametrize(
    ("args", "options"),
    [
        (["tests"], []),
        (["--maxfail", "3", "tests"], [("maxfail", ["--maxfail=3"])]),
        (["-k", "slow", "tests"], [("keyword", ["-k", "slow"])]),
        (["-xv"], [("maxfail", ["-x"]), ("verbose", ["-v"])]),
        (["--", "-x"], []),
    ],
)
def test_each_option_is_found_with_its_values(pytestconfig, args, options):
    assert private.parsed_options(pytestconfig, args) == options


def test_options_are_read_from_an_argument_file(pytestconfig, tmp_path):
    file = tmp_path / "args"
    file.write_text("--tb=short\n")
    assert private.parsed_options(pytestconfig, [f"@{file}"]) == [("tbstyle", ["--tb=short"])]


def test_a_missing_value_raises_and_does_not_exit(pytestconfig):
    with pytest.raises(ValueError, match="expected one argument"):
        private.parsed_options(pytestconfig, ["--maxfail"])
